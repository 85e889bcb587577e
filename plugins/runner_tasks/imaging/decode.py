"""Reads an image by its content: upright, opaque, eight bits, first frame.

Plain JPEGs go straight to libjpeg-turbo. Pillow reads the rest, and any JPEG that the strict
decoder refuses.
"""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from runner_tasks.imaging.formats import MAX_PIXELS, PILLOW_FORMATS, WHITE, BadImage, Colour, Size
from runner_tasks.imaging.pixels import Box, Channels, Pixels

# A decoder's scaling is a cruder filter than bicubic: 55 dB at twice the target size, 40 dB at it.
_HEADROOM = 2


class Picture(Protocol):
    """An image whose upright size is known before it is decoded."""

    @property
    def size(self) -> Size: ...

    def decode(self, channels: Channels, target: Size | None = None) -> Pixels:
        """Returns the pixels, perhaps at a smaller scale that is still enough for `target`."""


@dataclass(frozen=True)
class _Jpeg:
    data: bytes
    stored: Size
    orientation: int
    fill: Colour

    @property
    def size(self) -> Size:
        return _upright(self.stored, self.orientation)

    def decode(self, channels: Channels, target: Size | None = None) -> Pixels:
        factor = _reduction(self.size, target) if target else 1
        width, height = (side / factor for side in self.stored)
        least = (math.ceil(height), math.ceil(width)) if factor > 1 else (0, 0)
        try:
            array = simplejpeg.decode_jpeg(
                self.data, channels, min_height=least[0], min_width=least[1]
            )
        except ValueError:
            return _through_pillow(self.data, self.fill, math.inf).decode(channels)
        return Pixels(array, Box(0, 0, width, height)).upright(self.orientation)


@dataclass(frozen=True)
class _Decoded:
    image: Image.Image
    orientation: int

    @property
    def size(self) -> Size:
        return _upright(self.image.size, self.orientation)

    def decode(self, channels: Channels, target: Size | None = None) -> Pixels:
        if channels == "GRAY":
            data = self.image.convert("L").tobytes()
        else:
            data = self.image.tobytes("raw", channels)
        array = np.frombuffer(data, np.uint8).reshape(self.image.height, self.image.width, -1)
        return Pixels.whole(array).upright(self.orientation)


def open_image(data: bytes, fill: Colour = WHITE, max_pixels: int = MAX_PIXELS) -> Picture:
    """Opens encoded bytes. Both this and decoding may raise BadImage."""
    if data.startswith(b"\xff\xd8"):
        try:
            height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        except (ValueError, KeyError):  # KeyError: a subsampling that it has no name for
            colours = None
        if colours in ("YCbCr", "Gray"):
            _limit((width, height), max_pixels)
            return _Jpeg(data, (width, height), _orientation(data), fill)
    return _through_pillow(data, fill, max_pixels)


def from_pillow(image: Image.Image, fill: Colour = WHITE) -> Picture:
    image.load()  # before its tags are read: Pillow turns a TIFF upright as it loads
    return _Decoded(_opaque(_eight_bit(image), fill), _tagged_orientation(image))


def disable_pillow_limits() -> None:
    """Turns off Pillow's size limit and warnings for the whole process; `max_pixels` remains."""
    Image.MAX_IMAGE_PIXELS = None
    warnings.filterwarnings("ignore", module=r"PIL\.")


def _upright(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation in range(5, 9) else size


def _reduction(size: Size, target: Size) -> int:
    room = min(size[0] / target[0], size[1] / target[1]) / _HEADROOM
    # libjpeg-turbo has SIMD for these factors only. Under 8 pixels, several give the same size.
    return next((factor for factor in (8, 4, 2) if factor <= room and max(size) >= 8), 1)


def _orientation(data: bytes) -> int:
    # Parsing metadata costs a twentieth of a small photo's decoding, so look for some first.
    at = 2
    while data[at : at + 1] == b"\xff" and data[at + 1 : at + 2] not in (b"\xe1", b"\xff"):
        if data[at + 1 : at + 2] == b"\xda":
            return 1
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    with _as_bad_image():
        return _tagged_orientation(JpegImagePlugin.JpegImageFile(io.BytesIO(data)))


def _tagged_orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged metadata fails in many ways, and the pixels are still good
        return 1


def _limit(size: Size, max_pixels: float) -> None:
    if size[0] * size[1] > max_pixels:
        raise BadImage("too many pixels", f"{size[0]}×{size[1]} is over {max_pixels:,}")


def _through_pillow(data: bytes, fill: Colour, max_pixels: float) -> Picture:
    if not data:
        raise BadImage("empty file")
    with _as_bad_image(data):
        image = Image.open(io.BytesIO(data), formats=_known_formats())
        _limit(image.size, max_pixels)
        return from_pillow(image, fill)


def _known_formats() -> list[str]:
    Image.init()
    return [name for name in PILLOW_FORMATS if name in Image.OPEN]


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scales deep grey to eight bits. Pillow's own conversion would clip it at 255."""
    if not image.mode.startswith(("I", "F")):
        return image
    # Pillow widens these formats' 16 bits to 32. In any other, white could be 255 or 2**31.
    if not (
        image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM"))
    ):
        raise BadImage("unknown range of levels", "floating-point, signed or 32-bit pixels")
    levels = np.asarray(image)
    grey = Image.fromarray((levels >> 8).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(levels != image.info["transparency"]))
    return grey


def _opaque(image: Image.Image, fill: Colour) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, fill), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


@contextlib.contextmanager
def _as_bad_image(data: bytes = b"") -> Iterator[None]:
    try:
        yield
    except (BadImage, MemoryError):
        raise
    except UnidentifiedImageError:
        if data.startswith((b"\xff\xd8", b"\x89PNG")):
            raise BadImage("damaged image", "its header is unreadable") from None
        raise BadImage("not an image", f"no known format starts {data[:16]!r}") from None
    except Image.DecompressionBombError as error:
        raise BadImage("too many pixels", str(error)) from None
    except Exception as error:  # Pillow's decoders raise many kinds on hostile bytes
        reason = "truncated image" if "truncated" in str(error).lower() else "damaged image"
        raise BadImage(reason, str(error)) from None
