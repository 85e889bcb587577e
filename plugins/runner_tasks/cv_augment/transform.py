"""What is done to each image: the one description that the task and the library share."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runner_tasks.cv_augment.crops import (
    Crop,
    ResizedCrop,
    central_crop,
    random_crop,
    random_resized_crop,
    scaled_size,
)
from runner_tasks.imaging.geometry import Geometry

if TYPE_CHECKING:
    from PIL.Image import Image

    from runner_tasks.imaging.decode import Picture

MAX_SIZE = 8192
_MAX_RATIO = 10_000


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
    scale: Sequence[float] | None = None
    ratio: Sequence[float] = (0.75, 1.3333)
    seed: int = 0

    @classmethod
    def preset(cls, name: str, **keys: Any) -> Self:
        """Returns the transform of the task's `imagenet=name`, with `keys` changed."""
        import yaml

        folder = resources.files("runner_conf") / "imagenet"
        presets = {file.name.removesuffix(".yaml"): file for file in folder.iterdir()}
        if name not in presets:
            raise ValueError(f"there is no preset {name!r}; choose {', '.join(sorted(presets))}")
        return cls(**yaml.safe_load(presets[name].read_bytes()) | keys)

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
        if not 1 <= self.min_size <= MAX_SIZE or not 1 <= self.crop_size <= MAX_SIZE:
            raise ValueError(f"min_size and crop_size must be from 1 to {MAX_SIZE}")
        if self.scale is not None:
            _check_range("scale", self.scale, 1, "[0.08,1]")
        _check_range("ratio", self.ratio, _MAX_RATIO, "[0.75,1.3333]")
        if self.crop_size > self.min_size and (self.scale is None or not self.train):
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


def render(
    transform: Transform, image: "bytes | NDArray[np.uint8] | Image", index: int, epoch: int
) -> tuple[NDArray[Any], Crop | ResizedCrop]:
    """Returns the sample of this index and epoch, and the crop that it was made with."""
    # Only processes that make samples should pay for loading OpenCV.
    from runner_tasks.cv_augment.steps import as_picture

    return render_picture(transform, as_picture(image), index, epoch)


def render_picture(
    transform: Transform, picture: "Picture", index: int, epoch: int
) -> tuple[NDArray[Any], Crop | ResizedCrop]:
    """Does as `render`, for an image that has been opened."""
    from runner_tasks.cv_augment import steps

    side, draw = transform.crop_size, (transform.seed, epoch, index)
    crop: Crop | ResizedCrop
    if transform.train and transform.scale is not None:
        crop = random_resized_crop(picture.size, transform.scale, transform.ratio, *draw)
        square = steps.resize_box(picture, transform.color, crop[:4], side)
    else:
        scaled = scaled_size(picture.size, transform.min_size)
        crop = random_crop(scaled, side, *draw) if transform.train else central_crop(scaled, side)
        window = (crop.x, crop.y, side, side)
        square = steps.cut_window(picture, transform.color, scaled, window, transform.antialias)
    planes = steps.split_channels(square, crop.flip, transform.channel_swap)
    sample = steps.normalise(planes, transform.transpose, *transform.normalisation, transform.dtype)
    return sample, crop


def geometry_of(transform: Transform, picture: "Picture", crop: Crop | ResizedCrop) -> Geometry:
    """Returns where `render_picture` took the picture's pixels."""
    size, square = picture.size, (transform.crop_size, transform.crop_size)
    if isinstance(crop, ResizedCrop):
        return Geometry(
            size, picture.orientation, crop[:4], square, (0, 0, *square), square, crop.flip
        )
    scaled, window = scaled_size(size, transform.min_size), (crop.x, crop.y, *square)
    return Geometry(size, picture.orientation, (0, 0, *size), scaled, window, square, crop.flip)


def _check_range(name: str, bounds: Sequence[float], most: float, example: str) -> None:
    if np.shape(bounds) != (2,) or not 1 / _MAX_RATIO <= bounds[0] <= bounds[1] <= most:
        raise ValueError(
            f"{name}={bounds} must be a lower and an upper bound from {1 / _MAX_RATIO:g} "
            f"to {most:g}, such as {example}"
        )


def _check_permutation(name: str, order: Sequence[int], length: int) -> None:
    if sorted(order) != list(range(length)):
        raise ValueError(f"{name}={list(order)} must hold each of {list(range(length))} once")
