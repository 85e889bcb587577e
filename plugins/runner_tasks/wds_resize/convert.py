"""One sample in, one resized sample out."""

import io
import json
from contextlib import suppress
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image

from runner_tasks.datasets.labels import json_of
from runner_tasks.imaging.decode import open_image
from runner_tasks.imaging.formats import BadImage, Colour, Size
from runner_tasks.imaging.pillow import size_of
from runner_tasks.imaging.pixels import Array
from runner_tasks.imaging.resample import resample, resample_exactly
from runner_tasks.shards.samples import Field, Sample, is_image
from runner_tasks.wds_resize.annotations import Geometry, move_boxes, resize_mask
from runner_tasks.wds_resize.recipe import TOO_SMALL, Layout, Recipe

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
    scaled, window, _ = layout = recipe.layout(image.size)
    # A conversion leaves sharp, clipped edges, where SIMD can be three levels from Pillow.
    exact = recipe.exact or image.profile_applied
    _check_storable(layout, recipe, scales_whole=exact or bool(recipe.masks))
    if exact:
        content = resample_exactly(image.decode("RGBX"), scaled, window)
    else:
        content = resample(image.decode("RGBX", scaled, recipe.draft), scaled, window)
    return _padded(content, layout, recipe.fill), Geometry(image.size, image.orientation, layout)


def _convert(sample: Sample, recipe: Recipe) -> Sample:
    changed: dict[str, Field] = {}
    geometries = []
    for source in recipe.images_of(sample):
        pixels, geometry = render(source.data, recipe)
        changed[source.name] = Field(_renamed(source.name, recipe.format), _encode(pixels, recipe))
        geometries.append(geometry)
    result, geometry = Sample(sample.key, progress=sample.progress), geometries[0]
    for name, mask in recipe.masks_of(sample).items():
        if mask:
            data, ending = resize_mask(mask.data, geometry, recipe)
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


def _check_storable(layout: Layout, recipe: Recipe, scales_whole: bool) -> None:
    width, height = layout.scaled if scales_whole else layout.window[2:]
    if width * height > recipe.max_pixels:
        raise BadImage("too many pixels", f"it would become {width}×{height}")
    if max(layout.canvas) > _LONGEST_SIDE[recipe.format]:
        raise BadImage(f"too long for {recipe.format}", f"it would become {width}×{height}")


def _padded(content: Array, layout: Layout, fill: Colour) -> Array:
    height, width, _ = content.shape
    if (width, height) == layout.canvas:
        return content
    padded = np.empty((layout.canvas[1], layout.canvas[0], 4), np.uint8)
    padded.view("<u4").fill(int.from_bytes(bytes(fill), "little"))
    left, top = layout.corner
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
    """Merges the sizes into the sample's JSON, and moves its boxes. Other JSON is left as it is."""
    known: Any = json_of(sample)
    if recipe.boxes:
        if not recipe.boxes_in(known):
            sample.warnings.append(f"have no boxes at {recipe.boxes}, which image.boxes names")
        # Boxes lie in the stored pixels, unless the sizes beside them are those of the upright.
        if (
            known
            and geometry.is_on_its_side
            and (known.get("width"), known.get("height")) == geometry.size
        ):
            geometry = Geometry(geometry.size, 1, geometry.layout)
        known = move_boxes(known, recipe.box_path, geometry, recipe.box_format)
    if known is not None:
        known.update(width=geometry.layout.canvas[0], height=geometry.layout.canvas[1])
        known.setdefault("original_width", geometry.size[0])
        known.setdefault("original_height", geometry.size[1])
        with suppress(RecursionError):
            sample.put(Field("json", json.dumps(known).encode()))
