"""The contact sheet: stored samples, turned back into pictures."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from runner_tasks.cv_augment.batches import IMAGES, LABELS, OBJECTS, mask_file
from runner_tasks.cv_augment.transform import Transform
from runner_tasks.datasets.labels import UNLABELLED
from runner_tasks.imaging.overlay import annotated
from runner_tasks.imaging.sheet import PICTURES, save_contact_sheet


def save_preview(
    batches: Sequence[Path],
    mask_count: int,
    transform: Transform,
    classes: dict[str, int],
    path: Path,
) -> None:
    """Draws the first samples, each over its label, from the folders of the batches' units."""
    names, pictures, captions = {label: name for name, label in classes.items()}, [], []
    for sample, label, line, *masks in islice(_samples(batches, mask_count), PICTURES):
        own = names if label == UNLABELLED else {}  # else they are not its objects' classes
        pictures.append(annotated(_picture(sample, transform), json.loads(line), masks, own))
        captions.append("" if label == UNLABELLED else f"{label} {names.get(label, '')}")
    save_contact_sheet(pictures, path, captions)


def _samples(batches: Sequence[Path], count: int) -> Iterator[tuple[Any, ...]]:
    for folder in batches:
        images, *masks = (np.load(folder / n, "r") for n in (IMAGES, *map(mask_file, range(count))))
        labels, lines = np.load(folder / LABELS), (folder / OBJECTS).read_text().splitlines()
        yield from zip(images, labels.tolist(), lines, *masks, strict=True)


def _picture(sample: NDArray[Any], transform: Transform) -> Image.Image:
    mean, std = transform.normalisation
    levels = (sample * std + mean).round().clip(0, 255).astype(np.uint8)
    levels = levels.transpose(np.argsort(transform.transpose))
    if not transform.color:
        return Image.fromarray(levels[..., 0])
    bgr = levels[..., np.argsort(transform.channel_swap or (0, 1, 2))]
    return Image.fromarray(bgr[..., ::-1])
