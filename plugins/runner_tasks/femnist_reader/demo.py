"""LEAF files of generated characters: a font, bent a little differently for each "writer"."""

import json
import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .store import CLASSES, SIDE

_TRAINERS, _WRITERS = 3, 4
_CANVAS = 2 * SIDE


def samples(folder: Path) -> dict[str, object]:
    root = folder / "generated_femnist"
    rng = random.Random(0)
    for trainer in range(_TRAINERS):
        hands = {f"generated_{trainer}_{n}": _handwriting(rng) for n in range(_WRITERS)}
        for split, rows in (("train", slice(4, None)), ("test", slice(4))):
            data = {name: {"x": x[rows], "y": y[rows]} for name, (x, y) in hands.items()}
            counts = [len(y[rows]) for _, y in hands.values()]
            path = root / split / f"all_data_{trainer}_niid_0_keep_0_{split}_9.json"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(
                json.dumps({"users": [*data], "num_samples": counts, "user_data": data})
            )
    return {"data.in": root, "trainer_id": 1, "count_by_step": True, "rounds": 3}


def _handwriting(rng: random.Random) -> tuple[list[list[float]], list[int]]:
    font = ImageFont.load_default(rng.randint(30, 44))
    slant, weight = rng.uniform(-0.35, 0.35), rng.randint(0, 1)
    # As in FEMNIST, digits are about half of the samples.
    odds = [5 if character.isdigit() else 1 for character in CLASSES]
    labels = rng.choices(range(len(CLASSES)), odds, k=rng.randint(18, 70))
    images = []
    for label in labels:
        canvas = Image.new("L", (_CANVAS, _CANVAS), 255)
        ImageDraw.Draw(canvas).text(
            (SIDE, SIDE), CLASSES[label], 0, font, anchor="mm", stroke_width=weight
        )
        shear = (1, slant, -slant * SIDE, rng.uniform(-0.1, 0.1), 1, 0)
        bent = canvas.transform(canvas.size, Image.Transform.AFFINE, shear, fillcolor=255)
        images.append((np.asarray(bent.reduce(2)).ravel() / 255).tolist())
    return images, labels
