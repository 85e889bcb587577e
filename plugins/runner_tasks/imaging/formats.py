"""What counts as an image, and the error for one that can't be used. Imports nothing heavy."""

from importlib.util import find_spec

EXTENSIONS = frozenset(
    # JPEG XL can't be decoded, but should be listed as rejected rather than overlooked.
    "jpg jpeg jpe jfif mpo png webp gif bmp tif tiff avif jp2 ppm pgm pbm heic heif jxl".split()  # noqa: SIM905
)

PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM")
"""Only these decoders see users' bytes; others, such as EPS, would start outside programs."""

MAX_PIXELS = 200_000_000

BAD_ANNOTATION, UNKNOWN_CLASS = "bad annotation", "unknown class"

Size = tuple[int, int]
"""Width and height."""

Window = tuple[int, int, int, int]
"""Left, top, width and height of the part to keep of a scaled picture."""

Colour = tuple[int, int, int]

WHITE: Colour = (255, 255, 255)


_SIGNATURES = {
    b"\xff\xd8": "jpg",
    b"\x89PNG": "png",
    b"GIF8": "gif",
    b"II*\0": "tif",
    b"MM\0*": "tif",
}


def extension_by_content(data: bytes) -> str | None:
    """Returns the extension of the commonest formats."""
    known = (ending for start, ending in _SIGNATURES.items() if data.startswith(start))
    return next(known, "webp" if data[8:12] == b"WEBP" else None)


def optional_decoders() -> tuple[str, ...]:
    """Returns those that are installed. A unit that is given this is redone when they change."""
    return ("heif",) if find_spec("pillow_heif") else ()


class BadImage(ValueError):
    """An image that can't be used: a `reason` that many share, and this one's `detail`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})" if self.detail else self.reason
