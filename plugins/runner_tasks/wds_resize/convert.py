"""One sample in, one resized sample out."""

import io
import json
from contextlib import suppress
from typing import Any

import numpy as np
import simplejpeg
import xxhash
from PIL import Image

from runner_tasks.datasets.labels import json_of
from runner_tasks.imaging.decode import open_image
from runner_tasks.imaging.formats import BadImage, Colour, Size
from runner_tasks.imaging.geometry import Geometry
from runner_tasks.imaging.masks import encode_mask, move_mask
from runner_tasks.imaging.perceptual import perceptual_hash
from runner_tasks.imaging.pillow import size_of
from runner_tasks.imaging.pixels import Array
from runner_tasks.imaging.resample import resample, resample_exactly
from runner_tasks.shards.samples import Field, Sample, is_image
from runner_tasks.wds_resize.annotations import move_annotations
from runner_tasks.wds_resize.recipe import TOO_SMALL, Recipe

_LONGEST_SIDE = {"jpg": 65_500, "webp": 16_383, "png": 2**31 - 1}


def convert(sample: Sample, recipe: Recipe) -> Sample:
    """Returns the resized sample, or one whose `fault` says why there is none."""
    try:
        return _convert(sample, recipe)
    except BadImage as fault:
        # A fresh error, since the traceback of the one raised holds the decoded image.
        return Sample(sample.key, [], BadImage(fault.reason, fault.detail), sample.progress)


def render(data: bytes, recipe: Recipe) -> tuple[Array, Geometry]:
    """Returns the RGBX pixels to store, and how they lie to the original's."""
    image = open_image(data, recipe.fill, recipe.max_pixels, recipe.srgb)
    if min(image.size) < recipe.drop_below:
        size = "×".join(map(str, image.size))
        raise BadImage(TOO_SMALL, f"{size} is under image.drop_below={recipe.drop_below}")
    geometry = recipe.geometry(image.size, image.orientation)
    scaled, window = geometry.scaled, geometry.window
    # A conversion leaves sharp, clipped edges, where SIMD can be three levels from Pillow.
    exact = recipe.exact or image.profile_applied
    _check_storable(geometry, recipe, scales_whole=exact)
    if exact:
        content = resample_exactly(image.decode("RGBX"), scaled, window)
    else:
        content = resample(image.decode("RGBX", scaled, recipe.draft), scaled, window)
    return _padded(content, geometry, recipe.fill), geometry


def _convert(sample: Sample, recipe: Recipe) -> Sample:
    changed: dict[str, Field] = {}
    rendered, digest = [], xxhash.xxh3_128()
    for source in recipe.images_of(sample):
        rendered.append(render(source.data, recipe))
        data = _encode(rendered[-1][0], recipe)
        changed[source.name] = Field(_renamed(source.name, recipe.format), data)
        digest.update(source.data)
    pixels, geometry = rendered[0]
    result = Sample(sample.key, progress=sample.progress, hashes=digest.digest())
    if recipe.near:
        (left, top), (width, height) = geometry.corner, geometry.window[2:]
        result.hashes += perceptual_hash(pixels[top : top + height, left : left + width])
    for name, mask in recipe.masks_of(sample).items():
        if mask:
            moved = move_mask(mask.data, geometry, recipe.mask_fill, recipe.max_pixels)
            data, ending = encode_mask(*moved)
            changed[mask.name] = Field(_renamed(mask.name, ending), data)
        else:
            result.warnings.append(f"have no {name}, which image.masks names")
    for field in sample.fields:
        new = changed.get(field.name, field)
        if result.get(new.name.lower()):
            advice = "choose another image.field or image.format"
            raise BadImage(f"{new.name} field is taken", f"resizing would overwrite it; {advice}")
        result.fields.append(new)
        if new is field and is_image(field.name) and _has_size(field.data, geometry.size):
            result.warnings.append(
                f"have a {field.name} of the original's size, which was left as it is; "
                "to resize it too, add it to image.masks or image.field"
            )
    _describe(result, geometry, recipe)
    return result


def _renamed(name: str, ending: str) -> str:
    """Returns `jpg` for `png`, and `photo.jpg` for `photo.png`."""
    return "".join(name.rpartition(".")[:2]) + ending


def _has_size(data: bytes, size: Size) -> bool:
    return sorted(size_of(data) or ()) == sorted(size)


def _check_storable(geometry: Geometry, recipe: Recipe, scales_whole: bool) -> None:
    width, height = geometry.scaled if scales_whole else geometry.window[2:]
    if width * height > recipe.max_pixels:
        raise BadImage("too many pixels", f"it would become {width}×{height}")
    if max(geometry.canvas) > _LONGEST_SIDE[recipe.format]:
        raise BadImage(f"too long for {recipe.format}", f"it would become {width}×{height}")


def _padded(content: Array, geometry: Geometry, fill: Colour) -> Array:
    height, width, _ = content.shape
    if (width, height) == geometry.canvas:
        return content
    padded = np.empty((geometry.canvas[1], geometry.canvas[0], 4), np.uint8)
    padded.view("<u4").fill(int.from_bytes(bytes(fill), "little"))
    left, top = geometry.corner
    padded[top : top + height, left : left + width] = content
    return padded


def _encode(pixels: Array, recipe: Recipe) -> bytes:
    if recipe.format == "jpg" and not recipe.exact:  # its DCT rounds a little unlike Pillow's
        return bytes(simplejpeg.encode_jpeg(pixels, recipe.quality, "RGBX", "420"))
    size = (pixels.shape[1], pixels.shape[0])
    stream = io.BytesIO()
    image = Image.frombytes("RGB", size, pixels.tobytes(), "raw", "RGBX")
    image.save(stream, recipe.format.replace("jpg", "jpeg"), quality=recipe.quality)
    return stream.getvalue()


def _describe(sample: Sample, geometry: Geometry, recipe: Recipe) -> None:
    """Merges the sizes into the sample's JSON, unless that is no object, and moves its boxes."""
    known: Any = json_of(sample)
    known = move_annotations(sample, known, geometry, recipe)
    if known is not None:
        known.update(width=geometry.canvas[0], height=geometry.canvas[1])
        known.setdefault("original_width", geometry.size[0])
        known.setdefault("original_height", geometry.size[1])
        with suppress(RecursionError):
            sample.put(Field("json", json.dumps(known).encode()))
