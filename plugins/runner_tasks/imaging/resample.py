"""Antialiased bicubic resampling: Pillow's own, and the same filter with SIMD."""

import numpy as np
from PIL import Image

from runner_tasks.imaging.formats import Size, Window
from runner_tasks.imaging.pixels import Array, Pixels

try:
    import cykooz_resizer as simd
except ImportError:  # it has no wheel for Linux on Arm
    simd = None


def resample(pixels: Pixels, scaled: Size, window: Window) -> Array:
    """Computes only `window` of the picture as it would be at the size `scaled`."""
    left, top, width, height = window
    box = pixels.box
    x0, x1 = _span(box.left, box.width / scaled[0], left, left + width)
    y0, y1 = _span(box.top, box.height / scaled[1], top, top + height)
    source = _as_image(pixels.array)
    if simd is None:
        return _as_array(source.resize((width, height), Image.Resampling.BICUBIC, (x0, y0, x1, y1)))
    result = np.empty((height, width, pixels.array.shape[2]), np.uint8)
    target = _as_image(result)
    target.readonly = False  # or the resizer would be given a copy to fill
    bicubic = simd.ResizeAlg.convolution(simd.FilterType.catmull_rom)
    options = simd.ResizeOptions(bicubic, crop_box=simd.CropBox(x0, y0, x1 - x0, y1 - y0))
    simd.Resizer().resize_pil(source, target, options)
    return result


def resample_exactly(pixels: Pixels, scaled: Size, window: Window) -> Array:
    """Returns Pillow's `resize` and then its `crop`, to the bit, of full-size pixels."""
    left, top, width, height = window
    image = _as_image(pixels.array).resize(scaled, Image.Resampling.BICUBIC)
    return _as_array(image.crop((left, top, left + width, top + height)))


def _span(start: float, step: float, first: int, last: int) -> tuple[float, float]:
    # On a binary grid, sums are exact, and so can't push the box over the edge of the picture.
    grid = 1 << 20
    return round((start + step * first) * grid) / grid, round((start + step * last) * grid) / grid


def _as_image(array: Array) -> Image.Image:
    """Wraps the array without a copy. In CMYK, both resamplers treat all four bytes alike."""
    mode = "L" if array.shape[2] == 1 else "CMYK"
    size = (array.shape[1], array.shape[0])
    return Image.frombuffer(mode, size, np.ascontiguousarray(array), "raw", mode, 0, 1)


def _as_array(image: Image.Image) -> Array:
    return np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, -1)
