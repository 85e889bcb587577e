"""Paints objects, moves them in every way, and finds them under their boxes, polygons and masks."""

import json
import random

import numpy as np
import pytest
from pycocotools import mask as coco_masks

from runner_tasks.cv_augment import Transform
from runner_tasks.cv_augment.annotations import move
from runner_tasks.cv_augment.steps import as_picture
from runner_tasks.cv_augment.transform import geometry_of, render_picture
from runner_tasks.datasets.refs import Annotations
from runner_tasks.imaging.geometry import Geometry
from runner_tasks.imaging.masks import decode_rle, encode_rle
from runner_tasks.imaging.objects import Objects
from tests.support.detection import Scene, agree, extent, painted, rasterised
from tests.support.pictures import opened
from tests.support.resized_samples import MODES, converted


def notes(scene, rng):
    labels = list(scene.polygons)
    centres = [np.reshape(scene.polygons[n], (4, 2)).mean(axis=0).tolist() for n in labels]
    objects = {
        "bbox": list(map(scene.box, labels)),
        "category": labels,
        "segmentation": [rng.choice([[scene.polygons[n]], scene.rle(n)]) for n in labels],
        "keypoints": [[*centre, 2, 0, 0, 0] for centre in centres],
        "area": [int(coco_masks.area(scene.rle(n))) for n in labels],
    }
    return json.dumps({"objects": objects, "objects_format": "xyxy"}).encode()


def assert_found(rgb, objects, ids, slack):
    height, width = ids.shape
    for label in range(3):
        paint = painted(rgb, label)
        assert agree(paint, ids == label + 1, slack)
        if label not in objects["category"]:
            assert agree(paint, np.zeros_like(paint), slack)
            continue
        one = {key: values[objects["category"].index(label)] for key, values in objects.items()}
        assert agree(paint, rasterised(one["segmentation"], height, width), slack)
        assert one["area"] == pytest.approx(paint.sum(), abs=slack * 60)
        x0, y0, x1, y1 = one["bbox"]
        assert 0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height
        if paint.any():
            margins = np.subtract(extent(paint), one["bbox"]) * [1, 1, -1, -1]
            is_cut = min(x0, y0) == 0 or x1 == width or y1 == height
            assert margins.min() >= -slack and (is_cut or margins.max() <= 2 * slack + 1)
        x, y, seen, *unlabelled = one["keypoints"]
        assert unlabelled == [0, 0, 0]
        assert paint[min(int(y), height - 1), min(int(x), width - 1)] if seen else x == y == 0


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_resizing_leaves_each_object_under_its_annotations(mode, orientation):
    rng = random.Random(f"{mode}{orientation}")
    for size, slack in ((rng.randint(70, 140), 1), (rng.randint(270, 300), 2)):
        scene = Scene.drawn(rng)
        fields = {
            "png": scene.image(orientation),
            "seg.png": scene.mask(),
            "json": notes(scene, rng),
        }
        keys = {"fill": (0, 0, 0), "format": "png", "enlarge": rng.random() < 0.5, "mode": mode}
        sample = converted(fields, size=size, masks=["seg.png"], **keys)
        ids, objects = (
            opened(sample.get("seg.png").data),
            json.loads(sample.get("json").data)["objects"],
        )
        assert mode == "crop" or len(objects["bbox"]) == 3
        assert_found(opened(sample.get("png").data), objects, np.asarray(ids), slack)


@pytest.mark.parametrize("scale", [None, (0.15, 1)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_cropping_and_mirroring_leave_each_object_under_its_annotations(scale, orientation):
    rng, flips, counts = random.Random(f"{scale}{orientation}"), set(), set()
    keys = {"dtype": "uint8", "transpose": (0, 1, 2), "channel_swap": (2, 1, 0), "scale": scale}
    transform = Transform(min_size=200, crop_size=80, seed=orientation, **keys)
    for index in range(12):
        scene = Scene.drawn(rng)
        picture = as_picture(scene.image(orientation))
        rgb, crop = render_picture(transform, picture, index, 0)
        annotations = Annotations(notes(scene, rng), masks=(scene.mask(),))
        objects, [ids], _ = move(annotations, geometry_of(transform, picture, crop))
        assert_found(rgb, objects, ids, slack=2)
        flips.add(crop.flip)
        counts.add(len(objects["bbox"]))
    assert flips == {False, True} and min(counts) < 3


def test_run_lengths_are_pycocotools_to_the_letter():
    rng = np.random.default_rng(0)
    for density in (0, 0.001, 0.1, 0.5, 0.999, 1) * 5:
        mask = (rng.random(rng.integers(1, 200, 2)) < density).astype(np.uint8)
        theirs = coco_masks.encode(np.asfortranarray(mask))
        theirs["counts"] = theirs["counts"].decode()
        assert encode_rle(mask) == theirs and np.array_equal(decode_rle(theirs), mask)
    assert decode_rle({"size": [2, 2], "counts": [1, 2, 1]}).tolist() == [[0, 1], [1, 0]]


def test_a_mirror_exchanges_left_and_right_keypoints():
    mirror = Geometry((100, 50), 1, (0, 0, 100, 50), (100, 50), (0, 0, 100, 50), (100, 50), True)
    nose, left, right = [20, 5, 2], [30, 6, 1], [10, 7, 2]
    columns = {"bbox": [[5, 0, 40, 9]], "keypoints": [nose + left + right], "flip_idx": [[0, 2, 1]]}
    moved = Objects(columns, "xyxy").moved(mirror)
    assert moved["keypoints"] == [[80, 5, 2, 90, 7, 2, 70, 6, 1]] and moved["bbox"] == [
        [60, 0, 95, 9]
    ]
