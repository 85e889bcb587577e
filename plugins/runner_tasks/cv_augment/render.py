"""One image in, one sample out."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from runner_tasks.cv_augment.geometry import Crop, central_crop, random_crop, scaled_size
from runner_tasks.cv_augment.stored import Stored, read
from runner_tasks.cv_augment.transform import Transform
from runner_tasks.imaging.decode import Picture, from_pillow, open_image, trust_our_limits
from runner_tasks.imaging.formats import BadImage, Size, Window
from runner_tasks.imaging.pixels import Array, Channels, Pixels
from runner_tasks.imaging.resample import resample

Rendered = tuple[NDArray[Any], Crop]

# A warp computes only the window, but costs about this many times as much for each pixel.
_WARP_COST = 8


def render(
    transform: Transform, image: bytes | Array | Image.Image, index: int, epoch: int
) -> Rendered:
    picture, side = _picture(image), transform.crop_size
    scaled = scaled_size(picture.size, transform.min_size)
    if transform.train:
        crop = random_crop(scaled, side, transform.seed, epoch, index)
    else:
        crop = central_crop(scaled, side)
    channels: Channels = "BGRX" if transform.color else "GRAY"
    window = (crop.x, crop.y, side, side)
    square: NDArray[Any]
    if transform.antialias:
        square = resample(picture.decode(channels, scaled), scaled, window)
    else:
        square = _cubic(picture.decode(channels).array, scaled, window)
    return _normalised(cv2.flip(square, 1) if crop.flip else square, transform), crop


def render_stored(
    transform: Transform, image: Stored, index: int, epoch: int
) -> Rendered | BadImage:
    try:
        return render(transform, read(image), index, epoch)
    except BadImage as fault:
        # A fresh error, since the traceback of the one raised holds the decoded image.
        return BadImage(fault.reason, fault.detail)


def take_over_process() -> None:
    """For a worker of our own: it is one of several, and answers for its images itself."""
    cv2.setNumThreads(1)
    trust_our_limits()


def _picture(image: bytes | Array | Image.Image) -> Picture:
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
    return _Given(np.atleast_3d(image))


class _Given:
    """An array as OpenCV reads one."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.size = (array.shape[1], array.shape[0])

    def decode(self, channels: Channels, target: Size | None = None) -> Pixels:
        array: NDArray[Any] = self._array
        if array.shape[2] == 3:
            code = cv2.COLOR_BGR2GRAY if channels == "GRAY" else cv2.COLOR_BGR2BGRA
            array = cv2.cvtColor(array, code)
        elif channels != "GRAY":
            array = cv2.cvtColor(array, cv2.COLOR_GRAY2BGRA)
        return Pixels.whole(np.atleast_3d(array))


def _cubic(array: Array, scaled: Size, window: Window) -> NDArray[Any]:
    """`window` of what OpenCV's `resize` gives, in bounded memory however long the picture is."""
    left, top, width, height = window
    if scaled[0] * scaled[1] <= _WARP_COST * width * height:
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
    """On one axis: the pixels that the filter reaches, its step, and its first place in them."""
    step = length / scaled
    first = (start + 0.5) * step - 0.5
    reached = slice(max(0, math.floor(first) - 2), math.ceil(first + count * step) + 3)
    return reached, step, first - reached.start


def _normalised(square: NDArray[Any], transform: Transform) -> NDArray[Any]:
    planes = list(cv2.split(square)[:3])
    if transform.channel_swap is not None:
        planes = [planes[channel] for channel in transform.channel_swap]
    mean, std = transform.normalisation
    if transform.dtype == "float16" and max(mean.size, std.size) <= len(planes):
        # numpy is slow to make float16, and a channel has only 256 levels.
        levels = np.tile(np.arange(256, dtype=np.float32), (len(planes), 1))
        tables = ((levels - mean.reshape(-1, 1)) / std.reshape(-1, 1)).astype(np.float16)
        halves = map(cv2.LUT, planes, tables.view(np.uint16))
        return _arranged(list(halves), transform, "uint16").view(np.float16)
    sample = _arranged(planes, transform, "uint8" if transform.dtype == "uint8" else "float32")
    if transform.mean is not None:
        sample -= mean
    if transform.std is not None:
        sample /= std
    return sample.astype(transform.dtype, copy=False)


def _arranged(planes: list[NDArray[Any]], transform: Transform, dtype: str) -> NDArray[Any]:
    sample = np.empty(transform.shape, dtype)
    untransposed = sample.transpose([list(transform.transpose).index(axis) for axis in range(3)])
    for channel, plane in enumerate(planes):
        untransposed[..., channel] = plane
    return sample
