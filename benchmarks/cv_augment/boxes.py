"""Our RandomResizedCrop beside torchvision's: python -m benchmarks.cv_augment.boxes PHOTOS"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision.transforms import RandomResizedCrop

from runner_tasks.cv_augment import Transform
from runner_tasks.cv_augment.crops import random_resized_crop
from runner_tasks.cv_augment.transform import render

DRAWS = 20_000
OURS = Transform.preset("inception", mean=None, std=None, transpose=(0, 1, 2))


def largest_gap(one: np.ndarray, other: np.ndarray) -> float:
    """Returns the Kolmogorov–Smirnov distance between two samples of equal size."""
    points = np.concatenate([one, other])
    below = [np.searchsorted(np.sort(each), points, "right") for each in (one, other)]
    return np.abs(below[0] - below[1]).max() / len(one)


def compare_boxes(size: tuple[int, int]) -> None:
    image, bounds = Image.new("L", size), (OURS.scale, (3 / 4, 4 / 3))
    theirs = np.array([RandomResizedCrop.get_params(image, *bounds) for _ in range(DRAWS)])
    ours = np.array([random_resized_crop(size, *bounds, 0, 0, n)[:4] for n in range(DRAWS)])
    measures = [(w * h, w / h, x, y) for x, y, w, h in (ours.T, theirs.T[[1, 0, 3, 2]])]
    area, ratio, x, y = map(largest_gap, *measures)
    print(f"{size[0]}×{size[1]}: area {area:.3f}, ratio {ratio:.3f}, x {x:.3f}, y {y:.3f}")


def compare_pixels(paths: list[Path]) -> None:
    gaps = []
    for index, path in enumerate(paths):
        sample, (x, y, width, height, flip) = render(OURS, path.read_bytes(), index, 0)
        image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        resized = image.resize((224, 224), box=(x, y, x + width, y + height))
        gaps.append(np.abs(sample - np.asarray(resized)[:, :: -1 if flip else 1]).mean())
    print(f"Levels from Pillow's resize: median {np.median(gaps):.3f}, worst {max(gaps):.2f}")


if __name__ == "__main__":
    torch.manual_seed(0)
    print(
        f"\nDistance from torchvision's boxes; chance stays under {1.63 * (2 / DRAWS) ** 0.5:.3f}"
    )
    for size in ((500, 375), (333, 500), (900, 100)):
        compare_boxes(size)
    compare_pixels(sorted(Path(sys.argv[1]).glob("*/*"))[:250])
