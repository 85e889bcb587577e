"""One sample in, one resized sample out."""

import io
import json

import numpy as np
import simplejpeg
from PIL import Image

from runner_tasks.imaging.decode import open_image
from runner_tasks.imaging.formats import BadImage, Colour, Size
from runner_tasks.imaging.pixels import Array
from runner_tasks.imaging.resample import resample, resample_exactly
from runner_tasks.shards.samples import Field, Sample
from runner_tasks.wds_resize.recipe import TOO_SMALL, Layout, Recipe

_LONGEST_SIDE = {"jpg": 65_500, "webp": 16_383, "png": 2**31 - 1}


def convert(sample: Sample, recipe: Recipe) -> Sample:
    """The resized sample, or one whose `fault` says why there is none."""
    try:
        source = sample.image(recipe.field)
        _check_free(sample, source, recipe.stored_field)
        pixels, original = render(source.data, recipe)
    except BadImage as fault:
        # A fresh error, since the traceback of the one raised holds the decoded image.
        return Sample(sample.key, [], BadImage(fault.reason, fault.detail), sample.progress)
    notes = sample.get("json")
    described = _described(notes.data if notes else b"{}", pixels, original)
    fields = [
        Field(recipe.stored_field, _encoded(pixels, recipe))
        if field is source
        else (Field(field.name, described) if field is notes else field)
        for field in sample.fields
    ]
    added = [] if notes else [Field("json", described)]
    return Sample(sample.key, fields + added, progress=sample.progress)


def render(data: bytes, recipe: Recipe) -> tuple[Array, Size]:
    """The RGBX pixels to store, and the image's original size."""
    image = open_image(data, recipe.fill, recipe.max_pixels)
    if min(image.size) < recipe.drop_below:
        size = "×".join(map(str, image.size))
        raise BadImage(TOO_SMALL, f"{size} is under image.drop_below={recipe.drop_below}")
    scaled, window, canvas = layout = recipe.layout(image.size)
    _check_storable(layout, recipe)
    if recipe.exact:
        content = resample_exactly(image.decode("RGBX"), scaled, window)
    else:
        content = resample(image.decode("RGBX", scaled), scaled, window)
    return _centred(content, canvas, recipe.fill), image.size


def _check_free(sample: Sample, source: Field, name: str) -> None:
    if sample.get(name.lower()) not in (None, source):
        advice = "choose another image.field or image.format"
        raise BadImage(f"{name} field is taken", f"{source.name} would overwrite it; {advice}")


def _check_storable(layout: Layout, recipe: Recipe) -> None:
    width, height = layout.scaled if recipe.exact else layout.window[2:]
    if width * height > recipe.max_pixels:
        raise BadImage("too many pixels", f"it would become {width}×{height}")
    if max(layout.canvas) > _LONGEST_SIDE[recipe.format]:
        raise BadImage(f"too long for {recipe.format}", f"it would become {width}×{height}")


def _centred(content: Array, canvas: Size, fill: Colour) -> Array:
    height, width, _ = content.shape
    if (width, height) == canvas:
        return content
    padded = np.empty((canvas[1], canvas[0], 4), np.uint8)
    padded.view("<u4").fill(int.from_bytes(bytes(fill), "little"))
    left, top = (canvas[0] - width) // 2, (canvas[1] - height) // 2
    padded[top : top + height, left : left + width] = content
    return padded


def _encoded(pixels: Array, recipe: Recipe) -> bytes:
    if recipe.format == "jpg" and not recipe.exact:  # its DCT rounds a little unlike Pillow's
        return bytes(simplejpeg.encode_jpeg(pixels, recipe.quality, "RGBX", "420"))
    size = (pixels.shape[1], pixels.shape[0])
    stream = io.BytesIO()
    image = Image.frombytes("RGB", size, pixels.tobytes(), "raw", "RGBX")
    image.save(stream, recipe.format.replace("jpg", "jpeg"), quality=recipe.quality)
    return stream.getvalue()


def _described(notes: bytes, pixels: Array, original: Size) -> bytes:
    """The sample's JSON with the sizes merged in. What isn't an object is left as it is."""
    try:
        known = json.loads(notes)
        if not isinstance(known, dict):
            return notes
        known.update(width=pixels.shape[1], height=pixels.shape[0])
        known.setdefault("original_width", original[0])
        known.setdefault("original_height", original[1])
        return json.dumps(known).encode()
    except (ValueError, RecursionError):
        return notes
