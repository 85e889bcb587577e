"""Reads an image by its content: upright, opaque, eight bits, first frame.

Plain JPEGs go straight to libjpeg-turbo. Pillow reads the rest, and any JPEG that the strict
decoder refuses.
"""

import io
import math
import warnings
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, JpegImagePlugin

from runner_tasks.imaging.colour import to_rgb
from runner_tasks.imaging.formats import MAX_PIXELS, WHITE, Colour, Size
from runner_tasks.imaging.pillow import as_bad_image, check_pixels, jpeg_segments, load
from runner_tasks.imaging.pixels import Box, Channels, Pixels

# A decoder's scaling is a cruder filter than bicubic: 55 dB at twice the target size, 40 dB at it.
_HEADROOM = 2


class Picture(Protocol):
    """An image whose upright size is known before it is decoded."""

    @property
    def size(self) -> Size: ...

    @property
    def orientation(self) -> int: ...

    def decode(self, channels: Channels, target: Size | None = None, draft: bool = False) -> Pixels:
        """Returns the pixels, perhaps at a smaller scale that is still enough for `target`.

        A `draft` may be as small as `target` itself, which is faster and a little less exact.
        """


@dataclass(frozen=True)
class _Jpeg:
    data: bytes
    stored: Size
    orientation: int
    fill: Colour
    profile_applied = False

    @property
    def size(self) -> Size:
        return _upright(self.stored, self.orientation)

    def decode(self, channels: Channels, target: Size | None = None, draft: bool = False) -> Pixels:
        factor = _reduction(self.size, target, 1 if draft else _HEADROOM) if target else 1
        width, height = (side / factor for side in self.stored)
        least = (math.ceil(height), math.ceil(width)) if factor > 1 else (0, 0)
        try:
            array = simplejpeg.decode_jpeg(
                self.data, channels, min_height=least[0], min_width=least[1]
            )
        except ValueError:
            return _through_pillow(self.data, self.fill, math.inf, srgb=False).decode(channels)
        return Pixels(array, Box(0, 0, width, height)).upright(self.orientation)


@dataclass(frozen=True)
class _Decoded:
    image: Image.Image
    orientation: int
    profile_applied: bool = False

    @property
    def size(self) -> Size:
        return _upright(self.image.size, self.orientation)

    def decode(self, channels: Channels, target: Size | None = None, draft: bool = False) -> Pixels:
        if channels == "GRAY":
            data = self.image.convert("L").tobytes()
        else:
            data = self.image.tobytes("raw", channels)
        array = np.frombuffer(data, np.uint8).reshape(self.image.height, self.image.width, -1)
        return Pixels.whole(array).upright(self.orientation)


def open_image(
    data: bytes, fill: Colour = WHITE, max_pixels: int = MAX_PIXELS, srgb: bool = False
) -> _Jpeg | _Decoded:
    """Opens encoded bytes. Both this and decoding may raise BadImage or MemoryError."""
    if data.startswith(b"\xff\xd8") and not (srgb and b"ICC_PROFILE\0" in data):
        try:
            height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        except (ValueError, KeyError):  # KeyError: a subsampling that it has no name for
            colours = None
        if colours in ("YCbCr", "Gray"):
            check_pixels((width, height), max_pixels)
            return _Jpeg(data, (width, height), _jpeg_orientation(data), fill)
    return _through_pillow(data, fill, max_pixels, srgb)


def from_pillow(image: Image.Image, fill: Colour = WHITE) -> Picture:
    image.load()  # before its tags are read: Pillow turns a TIFF upright as it loads
    return _Decoded(to_rgb(image, fill), exif_orientation(image))


def exif_orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except MemoryError:
        raise
    except Exception:  # damaged metadata fails in many ways, and the pixels are still good
        return 1


def disable_pillow_limits() -> None:
    """Turns off Pillow's size limit and warnings for the whole process; `max_pixels` remains."""
    Image.MAX_IMAGE_PIXELS = None
    warnings.filterwarnings("ignore", module=r"PIL\.")


def _upright(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation in range(5, 9) else size


def _reduction(size: Size, target: Size, headroom: int) -> int:
    room = min(size[0] / target[0], size[1] / target[1]) / headroom
    # libjpeg-turbo has SIMD for these factors only. Under 8 pixels, several give the same size.
    return next((factor for factor in (8, 4, 2) if factor <= room and max(size) >= 8), 1)


def _jpeg_orientation(data: bytes) -> int:
    # Parsing metadata costs a twentieth of a small photo's decoding, so look for some first.
    markers = {marker for marker, _ in jpeg_segments(data)}
    if b"\xda" in markers and b"\xe1" not in markers:
        return 1
    with as_bad_image(data):
        return exif_orientation(JpegImagePlugin.JpegImageFile(io.BytesIO(data)))


def _through_pillow(data: bytes, fill: Colour, max_pixels: float, srgb: bool) -> _Decoded:
    image = load(data, max_pixels)
    with as_bad_image(data, image.size):
        profile = image.info.get("icc_profile") if srgb else None
        return _Decoded(to_rgb(image, fill, profile), exif_orientation(image), bool(profile))
