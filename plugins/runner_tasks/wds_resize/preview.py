"""The contact sheets, from the shards as they were stored: labels, masks, objects and pairs."""

import io
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from runner import File
from runner_tasks.datasets.annotations import FORMAT
from runner_tasks.datasets.labels import as_number, json_of
from runner_tasks.imaging.boxes import corners
from runner_tasks.imaging.overlay import annotated
from runner_tasks.imaging.sheet import PICTURES, save_contact_sheet
from runner_tasks.shards.samples import Sample
from runner_tasks.wds_resize.duplicates import Duplicates
from runner_tasks.wds_resize.recipe import Recipe
from runner_tasks.wds_resize.repack import stored_samples


def save_preview(
    shards: Iterable[File], recipe: Recipe, classes: Mapping[str, int], path: Path
) -> None:
    samples = (sample for shard in shards for sample in stored_samples(shard))
    names, captions, pictures = {label: name for name, label in classes.items()}, [], []
    for sample in islice(samples, PICTURES):
        pictures.append(_picture(sample, recipe, {} if sample.get("cls") else names))
        captions.append(_caption(sample, names))
    save_contact_sheet(pictures, path, captions)


def save_pairs(duplicates: Duplicates, recipe: Recipe, path: Path) -> None:
    """Shows each of the first repeats to the right of the copy that would be kept."""
    pictures, captions = [], []
    for pair in duplicates.pairs[: PICTURES // 2]:
        for sign, copy in (("", pair.kept), ("= ", pair.repeat)):
            pictures.append(_image(sample := duplicates.sample(copy), recipe))
            split = f"{copy.tag.split}: " if copy.tag.split else ""
            captions.append(f"{sign}{split}{sample.key.rpartition('/')[2]}")
    save_contact_sheet(pictures, path, captions)


def _caption(sample: Sample, names: Mapping[int, str]) -> str:
    if not sample.get("cls") and FORMAT in (json_of(sample) or ()):
        return sample.key[-32:]
    field = sample.get("cls") or sample.get("txt")
    text = field.data.decode("utf-8-sig", "replace").strip() if field else ""
    label = as_number(text) if sample.get("cls") else None
    return f"{label} {names[label]}" if label is not None and label in names else text


def _image(sample: Sample, recipe: Recipe) -> Image.Image:
    masks = [mask.name for mask in recipe.masks_of(sample).values() if mask]
    prefix = "".join(recipe.fields[0].rpartition(".")[:2]) if recipe.fields else None
    named = recipe.fields and (
        sample.find(recipe.fields[0]) or sample.get(f"{prefix}{recipe.format}")
    )
    return Image.open(io.BytesIO((named or sample.image(masks=masks)).data))


def _picture(sample: Sample, recipe: Recipe, names: Mapping[int, str]) -> Image.Image:
    picture, known = _image(sample, recipe), json_of(sample) or {}
    stored = dict.fromkeys(mask.data for mask in recipe.masks_of(sample).values() if mask)
    masks = [np.asarray(Image.open(io.BytesIO(data))) for data in stored]
    objects = known.get("objects") if known.get(FORMAT) == "xyxy" else None
    if not isinstance(objects, dict):
        boxes = _boxes(recipe.boxes_in(known) if recipe.boxes else [])
        objects = {"bbox": [corners(box, recipe.box_format, picture.size) for box in boxes]}
    return annotated(picture, objects, masks, names, recipe.mask_fill)


def _boxes(value: Any) -> Iterator[list[float]]:
    if value and isinstance(value[0], int | float):
        yield value
    else:
        for each in value or ():
            yield from _boxes(each)
