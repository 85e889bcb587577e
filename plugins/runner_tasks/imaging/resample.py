"""Antialiased bicubic resampling: Pillow's own, and the same filter with SIMD."""

import numpy as np
from PIL import Image

from runner_tasks.imaging.formats import Size
from runner_tasks.imaging.pixels import Array, Box, Pixels

try:
    import cykooz_resizer as simd
except ImportError:  # it has no wheel for Linux on Arm
    simd = None

Window = tuple[int, int, int, int]
"""Left, top, width and height of the part to keep of a scaled picture."""


def resample(pixels: Pixels, scaled: Size, window: Window) -> Array:
    """Compute only `window` of the picture as it would be at the size `scaled`."""
    array, size = pixels.array, window[2:]
    box = _source_box(pixels, scaled, window)
    if simd is None:
        corners = (box.left, box.top, box.left + box.width, box.top + box.height)
        data = _as_image(array).resize(size, Image.Resampling.BICUBIC, corners).tobytes()
    else:
        kind = simd.PixelType.U8 if array.shape[2] == 1 else simd.PixelType.U8x4
        source = simd.ImageData(array.shape[1], array.shape[0], kind, array.tobytes())
        result = simd.ImageData(*size, kind)
        bicubic = simd.ResizeAlg.convolution(simd.FilterType.catmull_rom)
        options = simd.ResizeOptions(bicubic, use_alpha=False, crop_box=simd.CropBox(*box))
        simd.Resizer().resize(source, result, options)
        data = result.get_buffer()
    return np.frombuffer(data, np.uint8).reshape(size[1], size[0], -1)


def resample_exactly(pixels: Pixels, scaled: Size, window: Window) -> Array:
    """Pillow's `resize` and then its `crop`, to the bit, of pixels decoded at full size."""
    left, top, width, height = window
    image = _as_image(pixels.array).resize(scaled, Image.Resampling.BICUBIC)
    data = image.crop((left, top, left + width, top + height)).tobytes()
    return np.frombuffer(data, np.uint8).reshape(height, width, -1)


def _source_box(pixels: Pixels, scaled: Size, window: Window) -> Box:
    def span(start: float, length: float, axis: int) -> tuple[float, float]:
        # On a binary grid sums are exact, so rounding can't push the box over the edge.
        low, high = (
            round((start + length * edge / scaled[axis]) * 65536) / 65536
            for edge in (window[axis], window[axis] + window[axis + 2])
        )
        return low, high - low

    left, width = span(pixels.box.left, pixels.box.width, 0)
    top, height = span(pixels.box.top, pixels.box.height, 1)
    return Box(left, top, width, height)


def _as_image(array: Array) -> Image.Image:
    mode = "L" if array.shape[2] == 1 else "RGBX"
    size = (array.shape[1], array.shape[0])
    return Image.frombuffer(mode, size, np.ascontiguousarray(array), "raw", mode, 0, 1)
