"""Crops painted scenes, for `objects.py` to do the same with torchvision."""

import json
import random

from runner_tasks.cv_augment import Transform
from runner_tasks.cv_augment.steps import as_picture
from runner_tasks.cv_augment.transform import geometry_of, render_picture
from runner_tasks.imaging.masks import move_ids
from runner_tasks.imaging.objects import Objects
from tests.support.detection import Scene


def as_json(count: int = 200) -> str:
    rng, cases = random.Random(0), []
    for index in range(count):
        transform = Transform(min_size=128, crop_size=64, scale=(0.08, 1) if index % 2 else None)
        picture = as_picture((scene := Scene.drawn(rng)).image())
        crop = render_picture(transform, picture, index, 0)[1]
        geometry = geometry_of(transform, picture, crop)
        boxes = [[float(at) for at in scene.box(label)] for label in scene.polygons]
        before = {"boxes": boxes, "mask": scene.ids().tolist()}
        after = {
            "moved_boxes": Objects({"bbox": boxes}, "xyxy").moved(geometry)["bbox"],
            "moved_mask": move_ids(scene.ids(), geometry).tolist(),
        }
        cases.append(
            before | after | {"crop": crop._asdict(), "scaled": geometry.scaled, "side": 64}
        )
    return json.dumps(cases)
