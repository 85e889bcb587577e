"""Small pictures of circles, crosses and squares. `python shapes.py FOLDER` writes some."""

import io
import sys
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ["circle", "cross", "square"]


def draw(number: int, size: int = 64) -> Image.Image:
    """Returns a picture of the class `number % 3`."""
    random = np.random.default_rng(number)
    picture = Image.fromarray(random.integers(0, 90, (size, size), dtype=np.uint8))
    (x, y), radius = size * random.uniform(0.42, 0.58, 2), size * random.uniform(0.2, 0.35)
    box, pen = (x - radius, y - radius, x + radius, y + radius), ImageDraw.Draw(picture)
    if number % 3 == 1:
        pen.line((box[0], y, box[2], y), fill=255, width=size // 8)
        pen.line((x, box[1], x, box[3]), fill=255, width=size // 8)
    else:
        (pen.rectangle if number % 3 else pen.ellipse)(box, outline=255, width=size // 8)
    return picture


def load(shards: str | Path | None, test: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns pixels and labels from a folder of shards, or drawn anew. A fifth is for testing."""
    pictures, labels = [], []
    for shard in sorted(Path(shards).glob("*.tar")) if shards else []:
        with tarfile.open(shard) as tar:
            for member in tar:
                content = tar.extractfile(member).read()
                if member.name.endswith(".jpg"):
                    pictures.append(Image.open(io.BytesIO(content)))
                elif member.name.endswith(".cls"):
                    labels.append(int(content))
    if not shards:
        pictures, labels = [draw(n).resize((16, 16)) for n in range(600)], np.arange(600) % 3
    pixels = np.array([np.ravel(picture.convert("L")) for picture in pictures]) / 255 - 0.3
    chosen = (np.arange(len(labels)) % 5 == 0) == test
    return pixels[chosen], np.array(labels)[chosen]


if __name__ == "__main__":
    for number in range(600):
        (folder := Path(sys.argv[1], CLASSES[number % 3])).mkdir(parents=True, exist_ok=True)
        draw(number).save(folder / f"{number:03}.png")
