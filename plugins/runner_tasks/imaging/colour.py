"""Brings any of Pillow's modes to opaque 8-bit RGB."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from runner_tasks.imaging.formats import BadImage, Colour

_WHITE_IS_ZERO = 0


def to_rgb(image: Image.Image, fill: Colour, profile: bytes | None = None) -> Image.Image:
    """Returns the image on a background of `fill`. With an ICC `profile`, it is made sRGB."""
    image = _eight_bit(image)
    if profile:
        image = _in_srgb(image, profile)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, fill), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scales deep grey to eight bits. Pillow's own conversion would clip it at 255."""
    if not image.mode.startswith(("I", "F")):
        return image
    # Pillow widens these formats' 16 bits to 32. In any other, white could be 255 or 2**31.
    if not (
        image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM"))
    ):
        raise BadImage("unknown range of levels", "floating-point, signed or 32-bit pixels")
    tiff_tags = getattr(image, "tag_v2", {})
    depth = tiff_tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
    levels = np.asarray(image)
    scaled = (levels >> (depth - 8)).astype(np.uint8)
    inverted = tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    grey = Image.fromarray(~scaled if inverted else scaled)
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(levels != image.info["transparency"]))
    return grey


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not (transform := _transform(profile, mode)):
        return image
    converted: Image.Image = transform.apply(image.convert(mode))
    if image.has_transparency_data:
        converted.putalpha(image.convert("RGBA").getchannel("A"))
    return converted


@lru_cache(16)  # building one takes longer than applying it to a photo
def _transform(profile: bytes, mode: str) -> Any:
    """Returns None for a profile that is damaged or for another mode, which viewers ignore too."""
    from PIL import ImageCms

    try:
        source, target = (
            ImageCms.getOpenProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
        )
        # Its cache of the last pixel would be shared by all threads.
        return ImageCms.buildTransform(source, target, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except ImageCms.PyCMSError:
        return None
