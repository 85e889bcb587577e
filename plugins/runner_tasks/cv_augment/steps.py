"""The steps from an image to a sample: open it, cut out a square, arrange and normalise that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from runner_tasks.imaging.decode import Picture, disable_pillow_limits, from_pillow, open_image
from runner_tasks.imaging.formats import Size, Window
from runner_tasks.imaging.pixels import Array, Box, Channels, Pixels
from runner_tasks.imaging.resample import resample

# A warp computes only the window, but costs about this many times as much for each pixel.
_WARP_COST = 8
# OpenCV 4's warp rounds positions to 1/32 of a pixel, so there it serves only to bound memory.
_LEAST_WARPED_PIXELS = 1 << 24 if cv2.__version__.startswith("4.") else 0


def set_up_worker() -> None:
    """Limits OpenCV to one thread, and replaces Pillow's limit on pixels with ours."""
    cv2.setNumThreads(1)
    disable_pillow_limits()


def as_picture(image: bytes | Array | Image.Image) -> Picture:
    """Opens encoded bytes, an array as OpenCV reads one, or a Pillow image."""
    if isinstance(image, bytes | bytearray | memoryview):
        return open_image(bytes(image))
    if isinstance(image, Image.Image):
        return from_pillow(image)
    if not isinstance(image, np.ndarray):
        raise TypeError(f"give encoded bytes, an array or a Pillow image, not {type(image)}")
    layers = image.shape[2:] or (1,)
    if image.dtype != np.uint8 or image.ndim < 2 or not image.size or layers not in ((1,), (3,)):
        raise ValueError(
            f"an array must be uint8, height × width × BGR or grey, not {image.dtype} {image.shape}"
        )
    return ArrayPicture(np.atleast_3d(image), (image.shape[1], image.shape[0]))


@dataclass(frozen=True)
class ArrayPicture:
    """A BGR or grey array as a `Picture`. It may be a reduced copy of an image of `size`."""

    array: Array
    size: Size
    orientation: int = 1
    """That of the stored original. The array is upright."""

    def decode(self, channels: Channels, target: Size | None = None, draft: bool = False) -> Pixels:
        array: NDArray[Any] = self.array
        if array.shape[2] == 3:
            code = cv2.COLOR_BGR2GRAY if channels == "GRAY" else cv2.COLOR_BGR2BGRA
            array = cv2.cvtColor(array, code)
        elif channels != "GRAY":
            array = cv2.cvtColor(array, cv2.COLOR_GRAY2BGRA)
        return Pixels.whole(np.atleast_3d(array))


def to_pillow(picture: Picture) -> Image.Image:
    """Returns the picture as an RGB image."""
    array = picture.decode("BGRX").array
    return Image.frombytes("RGB", (array.shape[1], array.shape[0]), array, "raw", "BGRX")


def shrink(picture: Picture, color: bool, size: Size, antialias: bool) -> NDArray[Any]:
    """Returns the whole picture at `size`, as a BGR or grey array."""
    array = cut_window(picture, color, size, (0, 0, *size), antialias)
    return cv2.cvtColor(array, cv2.COLOR_BGRA2BGR) if color else np.atleast_3d(array)


def cut_window(
    picture: Picture, color: bool, scaled: Size, window: Window, antialias: bool
) -> NDArray[Any]:
    """Returns `window` of the picture as it would be at the size `scaled`."""
    channels: Channels = "BGRX" if color else "GRAY"
    if antialias:
        return resample(picture.decode(channels, scaled), scaled, window)
    return _cubic(picture.decode(channels).array, scaled, window)


def resize_box(picture: Picture, color: bool, box: Window, side: int) -> NDArray[Any]:
    """Returns a box of the picture as a square, decoding only as finely as that needs."""
    (left, top, width, height), size = box, picture.size
    target = math.ceil(size[0] * side / width), math.ceil(size[1] * side / height)
    pixels = picture.decode("BGRX" if color else "GRAY", target)
    whole = pixels.box
    x, y = whole.width / size[0], whole.height / size[1]
    part = Box(whole.left + left * x, whole.top + top * y, width * x, height * y)
    return resample(Pixels(pixels.array, part), (side, side), (0, 0, side, side))


def _cubic(array: Array, scaled: Size, window: Window) -> NDArray[Any]:
    """Returns `window` of what OpenCV's `resize` gives, in bounded memory for any shape."""
    left, top, width, height = window
    if scaled[0] * scaled[1] <= max(_WARP_COST * width * height, _LEAST_WARPED_PIXELS):
        resized = cv2.resize(array, scaled, interpolation=cv2.INTER_CUBIC)
        return resized[top : top + height, left : left + width]
    columns, x_step, x = _source_span(array.shape[1], scaled[0], left, width)
    rows, y_step, y = _source_span(array.shape[0], scaled[1], top, height)
    return cv2.warpAffine(
        array[rows, columns],
        np.array([[x_step, 0, x], [0, y_step, y]]),
        (width, height),
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def _source_span(length: int, scaled: int, start: int, count: int) -> tuple[slice, float, float]:
    """Returns the pixels on one axis that the filter reads, its step, and where it starts."""
    step = length / scaled
    first = (start + 0.5) * step - 0.5
    reached = slice(max(0, math.floor(first) - 2), math.ceil(first + count * step) + 3)
    return reached, step, first - reached.start


def split_channels(
    square: NDArray[Any], flip: bool, order: Sequence[int] | None
) -> Sequence[NDArray[Any]]:
    """Returns the colour channels, in `order` if that is given, and mirrored if `flip`."""
    planes = cv2.split(cv2.flip(square, 1) if flip else square)[:3]
    return planes if order is None else [planes[channel] for channel in order]


def normalise(
    planes: Sequence[NDArray[Any]],
    transpose: Sequence[int],
    mean: NDArray[np.float32],
    std: NDArray[np.float32],
    dtype: str,
) -> NDArray[Any]:
    """Returns `(planes - mean) / std` as one array, with its axes in the order of `transpose`."""
    if dtype == "uint8":
        return _stack(planes, transpose, dtype)
    if dtype == "float16" and max(mean.size, std.size) <= len(planes):
        # numpy is slow to make float16, and a channel has only 256 levels.
        levels = np.tile(np.arange(256, dtype=np.float32), (len(planes), 1))
        tables = ((levels - mean.reshape(-1, 1)) / std.reshape(-1, 1)).astype(np.float16)
        halves = map(cv2.LUT, planes, tables.view(np.uint16))
        return _stack(list(halves), transpose, "uint16").view(np.float16)
    sample = _stack(planes, transpose, "float32")
    if mean.any():
        sample -= mean
    if (std != 1).any():
        sample /= std
    return sample.astype(dtype, copy=False)


def _stack(planes: Sequence[NDArray[Any]], transpose: Sequence[int], dtype: str) -> NDArray[Any]:
    sides = (*planes[0].shape, len(planes))
    sample = np.empty([sides[axis] for axis in transpose], dtype)
    untransposed = sample.transpose([list(transpose).index(axis) for axis in range(3)])
    for channel, plane in enumerate(planes):
        untransposed[..., channel] = plane
    return sample
