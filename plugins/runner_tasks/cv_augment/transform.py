"""What is done to each image: the one description that the task and the library share."""

import hashlib
import math
import random
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runner_tasks.imaging.formats import Size

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SIZE = 8192


@dataclass(frozen=True, kw_only=True, eq=False)
class Transform:
    """Resizes, crops, mirrors, rearranges and normalises an image. The fields are the task's keys.

    Values that can't work together raise ValueError.
    """

    min_size: int = 256
    crop_size: int = 224
    train: bool = True
    color: bool = True
    transpose: Sequence[int] = (2, 0, 1)
    channel_swap: Sequence[int] | None = None
    mean: ArrayLike | None = None
    std: ArrayLike | None = None
    dtype: Literal["float32", "float16", "uint8"] = "float32"
    antialias: bool = False
    seed: int = 0

    def __call__(
        self, image: "bytes | NDArray[np.uint8] | Image", index: int | None = None, epoch: int = 0
    ) -> NDArray[Any]:
        """Returns the sample for encoded bytes, a BGR or grey array, or a Pillow image.

        With `index`, it is the task's sample of that index and epoch. Without, the crop is drawn
        from Python's `random`, which PyTorch seeds afresh for each worker and epoch.
        """
        return render(self, image, random.getrandbits(64) if index is None else index, epoch)[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        sides = (self.crop_size, self.crop_size, 3 if self.color else 1)
        return tuple(sides[axis] for axis in self.transpose)

    @property
    def nbytes(self) -> int:
        """The size of one sample in bytes."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def __post_init__(self) -> None:
        if not 1 <= self.min_size <= MAX_SIZE or self.crop_size < 1:
            raise ValueError(f"min_size and crop_size must be from 1 to {MAX_SIZE}")
        if self.crop_size > self.min_size:
            raise ValueError(
                f"crop_size={self.crop_size} is larger than min_size={self.min_size}; "
                "lower crop_size or raise min_size"
            )
        _check_permutation("transpose", self.transpose, 3)
        if self.channel_swap is not None:
            _check_permutation("channel_swap", self.channel_swap, 3 if self.color else 1)
        if self.dtype not in ("float32", "float16", "uint8"):
            raise ValueError(f"dtype={self.dtype!r} must be 'float32', 'float16' or 'uint8'")
        if self.dtype == "uint8" and not (self.mean is None and self.std is None):
            raise ValueError("dtype=uint8 can't hold what mean or std give; use a float dtype")
        if not (self.normalisation[1] > 0).all():
            raise ValueError("std must be above 0")

    @cached_property
    def normalisation(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """`mean` and `std` with a sample's three axes: `sample * std + mean` gives its levels."""
        mean = self._broadcastable("mean", 0 if self.mean is None else self.mean)
        return mean, self._broadcastable("std", 1 if self.std is None else self.std)

    def _broadcastable(self, name: str, given: ArrayLike) -> NDArray[np.float32]:
        values, channels = np.asarray(given, np.float32), 3 if self.color else 1
        if not np.isfinite(values).all():
            raise ValueError(f"{name} must be finite")
        if values.size in (1, channels):
            return values.reshape(1, 1, -1).transpose(self.transpose)
        if values.squeeze().shape == tuple(side for side in self.shape if side > 1):
            return values.reshape(self.shape)
        raise ValueError(
            f"{name} has the shape {values.shape}; give one value, one for each channel "
            f"({channels}), or an image of a sample's shape, {self.shape}"
        )


class Crop(NamedTuple):
    """The square's top left corner in the resized picture, and whether it is then mirrored."""

    x: int
    y: int
    flip: bool


def render(
    transform: Transform, image: "bytes | NDArray[np.uint8] | Image", index: int, epoch: int
) -> tuple[NDArray[Any], Crop]:
    """Returns the sample of this index and epoch, and the crop that it was made with."""
    # Only processes that make samples should pay for loading OpenCV.
    from runner_tasks.cv_augment import steps

    picture, side = steps.as_picture(image), transform.crop_size
    width, height = (round(each * transform.min_size / min(picture.size)) for each in picture.size)
    if transform.train:
        crop = random_crop((width, height), side, transform.seed, epoch, index)
    else:
        crop = Crop((width - side) // 2, (height - side) // 2, flip=False)
    square = steps.cut_window(
        picture,
        "BGRX" if transform.color else "GRAY",
        (width, height),
        (crop.x, crop.y, side, side),
        transform.antialias,
    )
    planes = steps.split_channels(square, crop.flip, transform.channel_swap)
    sample = steps.normalise(planes, transform.transpose, *transform.normalisation, transform.dtype)
    return sample, crop


def random_crop(scaled: Size, crop_size: int, seed: int, epoch: int, index: int) -> Crop:
    """Returns a uniform offset and a coin's toss that depend only on the arguments."""
    # A hash, since a library's generator may give other numbers in its next version.
    digest = hashlib.blake2b(b"%d %d %d" % (seed, epoch, index), digest_size=24).digest()
    x, y, coin = struct.unpack("<3Q", digest)
    return Crop(x % (scaled[0] - crop_size + 1), y % (scaled[1] - crop_size + 1), coin % 2 == 1)


def _check_permutation(name: str, order: Sequence[int], length: int) -> None:
    if sorted(order) != list(range(length)):
        raise ValueError(f"{name}={list(order)} must hold each of {list(range(length))} once")
