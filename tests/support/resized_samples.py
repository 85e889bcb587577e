"""One sample as wds_resize makes it, and as Pillow does."""

import numpy as np
from PIL import Image, ImageOps

from runner_tasks.shards.samples import Field, Sample
from runner_tasks.wds_resize.convert import convert, render
from runner_tasks.wds_resize.recipe import Recipe
from runner_tasks.wds_resize.settings import ImageSettings

MODES = ("pad", "fit", "short_side", "crop")


def recipe(near=False, **keys):
    return Recipe(**ImageSettings(**keys).model_dump(), near=near)


def pixels(data, **keys):
    return render(data, recipe(**keys))[0][..., :3]


def converted(fields, **keys):
    return convert(Sample("key", [Field(*each) for each in fields.items()]), recipe(**keys))


def reference(image, mode="pad", size=224, enlarge=False):
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image.convert("RGB")
    side = max(image.size) if mode in ("pad", "fit") else min(image.size)
    if side > size or enlarge:
        scaled = [max(1, size * length // side) for length in image.size]
        image = image.resize(scaled, Image.Resampling.BICUBIC)
    if mode in ("fit", "short_side"):
        return np.asarray(image)
    square = Image.new("RGB", (size, size), "white")
    square.paste(image, [int((size - n) / 2) for n in image.size])
    return np.asarray(square)
