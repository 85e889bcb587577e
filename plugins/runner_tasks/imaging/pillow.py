"""Loads an image with Pillow, and tells a fault of the data from a failure of the machine."""

import contextlib
import io
import mmap
import re
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from runner_tasks.imaging.formats import PILLOW_FORMATS, BadImage, Size, optional_decoders

_JPEG, _PNG = b"\xff\xd8", b"\x89PNG"
_JPEG_XL = (b"\xff\x0a", b"\0\0\0\x0cJXL ")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_MAX_PROFILE_BYTES = 64 << 20
# More than any decoder takes: JPEG 2000 holds each channel twice, in 32 bits.
_DECODER_BYTES, _DECODER_BYTES_PER_PIXEL = 32 << 20, 32


def load(data: bytes, max_pixels: float) -> Image.Image:
    """Returns the first frame, decoded. Raises BadImage, or MemoryError if that may be to blame."""
    if not data:
        raise BadImage("empty file")
    with as_bad_image(data):
        image = _open(data)
    check_pixels(image.size, max_pixels)
    with as_bad_image(data, image.size):
        try:
            image.load()
        except ValueError as error:  # text may also follow the pixels
            image = _png_without_text(data, error)
            image.load()
    return image


def size_of(data: bytes) -> Size | None:
    """Returns the stored size in an image's header, or None if that can't be read."""
    with contextlib.suppress(BadImage), as_bad_image(data):
        return _open(data).size
    return None


def check_pixels(size: Size, max_pixels: float) -> None:
    if size[0] * size[1] > max_pixels:
        raise BadImage("too many pixels", f"{size[0]}×{size[1]} is over {max_pixels:,}")


@contextlib.contextmanager
def as_bad_image(data: bytes, size: Size | None = None) -> Iterator[None]:
    """Turns whatever Pillow raises about `data` into BadImage."""
    try:
        yield
    except (BadImage, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise BadImage("too many pixels", str(error)) from None
    except Exception as error:  # Pillow's decoders raise many kinds on hostile bytes
        _require_memory(size or _webp_size(data))
        raise _fault(data, error) from None


def jpeg_segments(data: bytes) -> Iterator[tuple[bytes, int]]:
    """Yields the marker and offset of each segment, up to the first scan or the first oddity."""
    at = 2
    while data[at : at + 1] == b"\xff":
        yield (marker := data[at + 1 : at + 2]), at
        if marker in (b"\xda", b"\xff"):
            return
        at += 2 + int.from_bytes(data[at + 2 : at + 4])


def _open(data: bytes) -> Image.Image:
    Image.init()
    formats = [name for name in PILLOW_FORMATS if name in Image.OPEN]
    try:
        return Image.open(io.BytesIO(data), formats=formats)
    except ValueError as error:
        return _png_without_text(data, error)
    except UnidentifiedImageError:
        if data[4:8] != b"ftyp" or data[8:12] not in _HEIC_BRANDS:
            raise
    if not optional_decoders():
        raise BadImage("HEIC image", "install the extra `heif` to read it")
    from pillow_heif import HeifImageFile

    open_heif: Callable[[io.BytesIO], Image.Image] = HeifImageFile
    return open_heif(io.BytesIO(data))


def _png_without_text(data: bytes, error: ValueError) -> Image.Image:
    """Opens a PNG whose text or profile is over Pillow's limits, which are process-wide."""
    if not data.startswith(_PNG) or "MAX_TEXT" not in str(error):
        raise error
    kept, profile, at = [data[:8]], b"", 8
    while at < len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        chunk, at = data[at : at + length + 12], at + length + 12
        if kind == b"iCCP":
            packed = chunk[8:-4].partition(b"\0")[2][1:]
            profile = zlib.decompressobj().decompress(packed, _MAX_PROFILE_BYTES)
        elif kind not in (b"tEXt", b"zTXt", b"iTXt"):
            kept.append(chunk)
        if kind == b"IEND":
            break
    image = Image.open(io.BytesIO(b"".join(kept)), formats=["PNG"])
    image.info["icc_profile"] = profile
    return image


def _fault(data: bytes, error: Exception) -> BadImage:
    if data.startswith(_JPEG_XL):
        return BadImage("JPEG XL image", "it can't be decoded; convert it with djxl")
    frames = (b"\xc0", b"\xc1", b"\xc2")
    segments = jpeg_segments(data) if data.startswith(_JPEG) else ()
    if any(marker in frames and data[at + 4 : at + 5] == b"\x0c" for marker, at in segments):
        return BadImage("12-bit JPEG", "it can't be decoded; convert it to 8 bits")
    if not isinstance(error, UnidentifiedImageError):
        truncated = "truncated" in str(error).lower()
        return BadImage("truncated image" if truncated else "damaged image", str(error))
    if data.startswith((_JPEG, _PNG)):
        return BadImage("damaged image", "its header is unreadable")
    return BadImage("not an image", f"no known format starts {data[:16]!r}")


def _require_memory(size: Size) -> None:
    """Raises MemoryError unless there was room to decode an image of this size.

    Most decoders report a failed allocation in the same words as damage, and a verdict of damage
    is stored and reused.
    """
    needed = _DECODER_BYTES + size[0] * size[1] * _DECODER_BYTES_PER_PIXEL
    if sys.platform == "linux":  # another thread may have freed memory since
        status = Path("/proc/self/status").read_text()
        sizes = {name: int(kb) << 10 for name, kb in re.findall(r"Vm(\w+):\s*(\d+)", status)}
        needed += sizes.get("Peak", sizes["Size"]) - sizes["Size"]
    try:
        mmap.mmap(-1, needed, mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError(f"no room to decode {size[0]}×{size[1]} pixels") from None


def _webp_size(data: bytes) -> Size:
    """Returns a WebP's size, or zeros. Pillow allocates its pixels before it tells their number."""

    def bits(byte: int, skipped: int, count: int) -> int:
        return int.from_bytes(data[byte : byte + 6], "little") >> skipped & (1 << count) - 1

    match data[8:16]:
        case b"WEBPVP8 ":
            return bits(26, 0, 14), bits(26, 16, 14)
        case b"WEBPVP8L":
            return bits(21, 0, 14) + 1, bits(21, 14, 14) + 1
        case b"WEBPVP8X":
            return min(bits(24, 0, 24) + 1, 1 << 14), min(bits(24, 24, 24) + 1, 1 << 14)
    return 0, 0
