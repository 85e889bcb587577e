"""How near each preset comes to its namesake's own steps, when evaluating."""

from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import cv2
import numpy as np
import yaml
from PIL import Image, ImageOps

from runner_tasks.cv_augment import Transform


def caffe(path: Path) -> np.ndarray:
    """`convert_imageset` squeezes to 256×256, and the data layer takes the centre."""
    return cv2.resize(cv2.imread(str(path)), (256, 256))[16:240, 16:240]


def torchvision(path: Path) -> np.ndarray:
    """`Resize(256)` and `CenterCrop(224)`, which are these calls to Pillow."""
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    size = [int(256 * side / min(image.size)) for side in image.size]
    left, top = (round((side - 224) / 2) for side in size)
    resized = image.resize(size, Image.Resampling.BILINEAR)
    return np.asarray(resized.crop((left, top, left + 224, top + 224)))


def print_distances(paths: Sequence[Path]) -> None:
    print("\nEach preset's distance from its namesake, in levels of 0 to 255")
    for namesake in (caffe, torchvision):
        preset = resources.files("runner_conf") / f"imagenet/{namesake.__name__}.yaml"
        keys = yaml.safe_load(preset.read_text()) | {"mean": None, "std": None}
        ours = Transform(**keys, train=False, transpose=(0, 1, 2))
        gaps = [np.abs(ours(path.read_bytes()) - namesake(path)).mean() for path in paths]
        print(f"{namesake.__name__:12} median {np.median(gaps):.1f}, worst {max(gaps):.1f}")
