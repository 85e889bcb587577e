"""Opens a COCO file of train2017's size, beside pycocotools."""

import json
import random
import sys
from pathlib import Path

from benchmarks import photos
from benchmarks.timing import Command, in_turns, print_ratios

_OBJECTS_PER_IMAGE = 860 / 118
_OURS = (
    "import sys; from runner import Input; from runner_tasks.datasets.layouts import open_dataset;"
    "assert open_dataset(Input(sys.argv[1])).counts.total() == int(sys.argv[2])"
)
_THEIRS = "import sys; from pycocotools.coco import COCO; COCO(sys.argv[1])"


def write(folder: Path, count: int) -> Path:
    """Writes empty images, and objects whose polygons give the file about train2017's 470 MB."""
    rng, names = random.Random(0), [f"{number:012}.jpg" for number in range(count)]
    (folder / "train2017").mkdir(parents=True)
    (folder / "annotations").mkdir()
    for name in names:
        (folder / "train2017" / name).touch()
    shapes = [
        [round(rng.uniform(0, 480), 2) for _ in range(2 * rng.randint(8, 48))] for _ in range(1000)
    ]
    annotations = [
        {
            "segmentation": [shape := rng.choice(shapes)],
            "area": rng.uniform(0, 9999),
            "iscrowd": 0,
            "image_id": rng.randrange(count),
            "bbox": shape[:4],
            "category_id": rng.randint(1, 80),
            "id": number,
        }
        for number in range(round(count * _OBJECTS_PER_IMAGE))
    ]
    document = {
        "images": [
            {"file_name": name, "height": 480, "width": 640, "id": number}
            for number, name in enumerate(names)
        ],
        "annotations": annotations,
        "categories": [{"id": number, "name": f"class {number}"} for number in range(1, 81)],
    }
    path = folder / "annotations" / "instances_train2017.json"
    path.write_text(json.dumps(document, separators=(",", ": ")))
    return path


def compare(folder: Path, count: int, rounds: int) -> None:
    path = write(folder, count)
    commands: dict[str, Command] = {
        "the JSON": [sys.executable, "-c", _OURS, path, str(count)],
        "the root, with its listing": [sys.executable, "-c", _OURS, folder, str(count)],
    }
    if photos.has_peer(sys.executable, "pycocotools"):
        commands = {"pycocotools": [sys.executable, "-c", _THEIRS, path], **commands}
    title = f"Opening {count:,} images in {path.stat().st_size / 1e6:,.0f} MB of COCO's JSON"
    print_ratios(title, in_turns(commands, rounds=rounds), baseline=next(iter(commands)))
