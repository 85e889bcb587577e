"""The contact sheet: stored samples, turned back into pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from runner_tasks.cv_augment.transform import Transform
from runner_tasks.datasets.labels import UNLABELLED
from runner_tasks.imaging.sheet import save_contact_sheet


def save_preview(
    batches: Sequence[tuple[Path, Path]], transform: Transform, classes: dict[str, int], path: Path
) -> None:
    """Draws the first samples of these files of images and labels, each over its label."""
    samples = (sample for images, _ in batches for sample in np.load(images, mmap_mode="r"))
    labels = (label for _, file in batches for label in np.load(file).tolist())
    names = {label: f"{label} {name}" for name, label in classes.items()} | {UNLABELLED: ""}
    captions = (names.get(label, str(label)) for label in labels)
    save_contact_sheet((_picture(sample, transform) for sample in samples), path, captions)


def _picture(sample: NDArray[Any], transform: Transform) -> Image.Image:
    mean, std = transform.normalisation
    levels = (sample * std + mean).round().clip(0, 255).astype(np.uint8)
    levels = levels.transpose(np.argsort(transform.transpose))
    if not transform.color:
        return Image.fromarray(levels[..., 0])
    bgr = levels[..., np.argsort(transform.channel_swap or (0, 1, 2))]
    return Image.fromarray(bgr[..., ::-1])
