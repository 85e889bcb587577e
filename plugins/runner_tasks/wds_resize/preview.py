"""The contact sheet, from the shards as they were stored: labels, masks and boxes."""

import io
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from runner import File
from runner_tasks.datasets.labels import as_number, json_of
from runner_tasks.imaging.sheet import CELL, PICTURES, save_contact_sheet
from runner_tasks.shards.samples import Sample
from runner_tasks.wds_resize.recipe import Recipe
from runner_tasks.wds_resize.repack import stored_samples

_COLOURS = (
    (230, 25, 75),
    (60, 180, 75),
    (0, 130, 200),
    (245, 130, 48),
    (145, 30, 180),
    (70, 240, 240),
    (240, 50, 230),
)


def save_preview(
    shards: Iterable[File], recipe: Recipe, classes: Mapping[str, int], path: Path
) -> None:
    samples = (sample for shard in shards for sample in stored_samples(shard))
    names, captions, pictures = {label: name for name, label in classes.items()}, [], []
    for sample in islice(samples, PICTURES):
        pictures.append(_picture(sample, recipe))
        captions.append(_caption(sample, names))
    save_contact_sheet(pictures, path, captions)


def _caption(sample: Sample, names: Mapping[int, str]) -> str:
    field = sample.get("cls") or sample.get("txt")
    text = field.data.decode("utf-8-sig", "replace").strip() if field else ""
    label = as_number(text) if sample.get("cls") else None
    return f"{label} {names[label]}" if label is not None and label in names else text


def _picture(sample: Sample, recipe: Recipe) -> Image.Image:
    masks = [mask for mask in recipe.masks_of(sample).values() if mask]
    prefix = "".join(recipe.fields[0].rpartition(".")[:2]) if recipe.fields else None
    named = recipe.fields and (
        sample.find(recipe.fields[0]) or sample.get(f"{prefix}{recipe.format}")
    )
    field = named or sample.image(masks=[mask.name for mask in masks])
    picture = Image.open(io.BytesIO(field.data)).convert("RGB")
    width = picture.width
    picture.thumbnail((CELL, CELL))
    for mask in masks:
        ids = Image.open(io.BytesIO(mask.data)).resize(picture.size, Image.Resampling.NEAREST)
        _tint(picture, ids, recipe.mask_fill)
    for box in _boxes(recipe.boxes_in(json_of(sample)) if recipe.boxes else []):
        x0, y0, x1, y1 = (number * picture.width / width for number in box[:4])
        corners = (x0, y0, x0 + x1, y0 + y1) if recipe.box_format == "xywh" else (x0, y0, x1, y1)
        ImageDraw.Draw(picture).rectangle(corners, outline="yellow", width=2)
    return picture


def _tint(picture: Image.Image, mask: Image.Image, fill: int) -> None:
    """Gives each id a colour, but for 0 and the padding."""
    ids = Image.frombytes("L", mask.size, mask.tobytes()) if mask.mode == "P" else mask.convert("L")
    opacity = ids.point(lambda level: 0 if level in (0, min(fill, 255)) else 128)
    ids.putpalette([part for level in range(256) for part in _COLOURS[level % len(_COLOURS)]])
    picture.paste(ids.convert("RGB"), mask=opacity)


def _boxes(value: Any) -> Iterator[list[float]]:
    if value and isinstance(value[0], int | float):
        yield value
    else:
        for each in value or ():
            yield from _boxes(each)
