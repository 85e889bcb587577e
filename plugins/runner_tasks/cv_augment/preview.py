"""The contact sheet: stored samples, turned back into pictures."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from runner_tasks.cv_augment.transform import Transform
from runner_tasks.imaging.sheet import save_contact_sheet


def save_preview(batches: Iterable[Path], transform: Transform, path: Path) -> None:
    samples = (sample for batch in batches for sample in np.load(batch, mmap_mode="r"))
    save_contact_sheet((_picture(sample, transform) for sample in samples), path)


def _picture(sample: NDArray[Any], transform: Transform) -> Image.Image:
    mean, std = transform.normalisation
    levels = (sample * std + mean).round().clip(0, 255).astype(np.uint8)
    levels = levels.transpose(np.argsort(transform.transpose))
    if not transform.color:
        return Image.fromarray(levels[..., 0])
    bgr = levels[..., np.argsort(transform.channel_swap or (0, 1, 2))]
    return Image.fromarray(bgr[..., ::-1])
