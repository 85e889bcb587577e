"""COCO, YOLO and VOC: the same scenes in each, read by both tasks and by the loader."""

import json
import random

import numpy as np
import pytest
from pycocotools.coco import COCO

from runner import Refused
from runner_tasks.cv_augment import Loader, Transform
from runner_tasks.datasets.refs import Unusable, read
from runner_tasks.imaging.boxes import corners
from tests.support.datasets import indexed, json_lines
from tests.support.detection import (
    NAMES,
    Scene,
    agree,
    coco,
    extent,
    painted,
    rasterised,
    voc,
    write_detection_layouts,
    yolo,
)
from tests.support.pictures import opened, write_files
from tests.support.resized_shards import log, rejected, rows, shards, stored

RNG = random.Random(0)
SCENES = {"a": Scene.drawn(RNG), "b": Scene.drawn(RNG, []), "c": Scene.drawn(RNG, [2, 0])}
SPLITS = {"train": {name: SCENES[name] for name in "ab"}, "val": {"c": SCENES["c"]}}
A = SCENES["a"]
RGB = {"dtype": "uint8", "transpose": (0, 1, 2), "channel_swap": (2, 1, 0)}


@pytest.fixture
def layouts(tmp_path):
    return write_detection_layouts(tmp_path / "in", SPLITS)


def boxes(source, **keys):
    """Each sample's split and the box of each class, by the last letter of its key."""
    index, found = indexed(source, **keys), {}
    names = {label: name for name, label in index.classes.items()}
    for number, item in enumerate(index):
        objects, size = index.annotations(number).objects(), opened(read(item.image)).size
        own = [[*map(round, corners(b, objects.box_format, size))] for b in objects.columns["bbox"]]
        classes = map(names.get, objects.columns["category"])
        split = item.split and item.split.replace("valid", "val")
        found[item.key[-1]] = split, dict(zip(classes, own, strict=True))
    return found


def expected(*splits):
    return {
        name: (split, {NAMES[label]: scene.box(label) for label in scene.polygons})
        for split in splits
        for name, scene in SPLITS[split].items()
    }


def faults(source, **keys):
    items = indexed(source, **keys)
    return {item.source.name: item.image for item in items if isinstance(item.image, Unusable)}


@pytest.mark.parametrize(
    "resave", [bytes, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n\r\n"]
)
def test_every_layout_gives_the_same_objects_splits_and_classes(tmp_path, resave):
    sources = write_detection_layouts(tmp_path, SPLITS, resave)
    assert len(sources) == 6
    for name, source in {**sources, "yaml": sources["exported"] / "data.yaml"}.items():
        assert boxes(source) == expected("train", "val"), name
        assert boxes(source, split="val", classes=NAMES[::-1]) == expected("val"), name
        index = indexed(source, split="val")
        assert (index.classes, index.warnings) == ({"blue": 0, "green": 1, "red": 2}, []), name
        assert index.summary.endswith("of which val is read; objects of 3 classes"), name
        with pytest.raises(Refused, match=r"'green' is not in data\.classes"):
            indexed(source, classes=["blue", "red"])
        with pytest.raises(Refused, match="split=test is not there"):
            indexed(source, split="test")


def test_one_split_can_be_given_by_its_annotations_or_its_images(layouts):
    for part in (
        "coco/annotations/instances_val2017.json",
        "roboflow/valid/_annotations.coco.json",
        "roboflow/valid",
        "exported/valid/images",
        "ultralytics/images/val",
        "voc/ImageSets/Main/val.txt",
    ):
        assert boxes(layouts["coco"].parent / part) == expected("val"), part


def test_cocos_faults_are_listed_by_name(tmp_path):
    document = coco(dict.fromkeys(["a.png", "gone.png", "odd.png"], A))
    document["annotations"][-1]["category_id"] = 5
    document["annotations"].append(document["annotations"][0] | {"image_id": 7})
    images = dict.fromkeys(["a.png", "odd.png", "extra.png"], A.image())
    write_files(tmp_path, images | {"all.json": json.dumps(document).encode()})
    assert {name: fault.reason for name, fault in faults(tmp_path).items()} == {
        "gone.png": "missing file",
        "odd.png": "unknown class",
        "image_id 7": "missing image",
    }
    index = indexed(tmp_path)
    assert index.warnings == [f"the annotations leave out 1 image: {tmp_path}/extra.png"]
    assert index.annotations(0).objects().columns["category_id"] == [3, 17, 90]
    write_files(tmp_path, {"copy.json": json.dumps(document).encode()})
    with pytest.raises(Refused, match=r"all\.json and .*copy\.json both have a\.png"):
        indexed(tmp_path)


@pytest.mark.parametrize(("name", "kept"), [("all.json", 400), ("instances_val.json", 0)])
def test_cocos_json_that_is_cut_short_is_refused(tmp_path, name, kept):
    write_files(
        tmp_path, {"a.png": A.image(), name: json.dumps(coco({"a.png": A})).encode()[:kept]}
    )
    with pytest.raises(Refused, match=f"{name} is not COCO's JSON"):
        indexed(tmp_path)


def test_yolos_faults_are_listed_by_name(tmp_path):
    labels = {"a": yolo(A), "gone": yolo(A), "class": b"3 .5 .5 .1 .1", "px": b"0 50 50 10 10"}
    labels["cut"] = yolo(A) + b"1 0.5"
    files = {f"images/{name}.png": A.image() for name in [*labels, "bare"] if name != "gone"}
    files |= {f"labels/{name}.txt": text for name, text in labels.items()}
    write_files(tmp_path, files | {"data.yaml": b"names: {0: no, 1: 010, 2: c}"})
    found = faults(tmp_path)
    assert {name: fault.reason for name, fault in found.items()} == {
        "images/class.png": "unknown class",
        "images/cut.png": "bad annotation",
        "images/px.png": "bad annotation",
        "gone.txt": "missing image",
    }
    assert "labels/cut.txt: line 4" in found["images/cut.png"].detail
    index = indexed(tmp_path)
    assert list(index.classes) == ["no", "010", "c"] and "images/bare.png" in index.warnings[0]


def test_yolos_lists_give_splits_and_name_what_is_missing(tmp_path):
    files = {f"images/{name}.png": A.image() for name in "ab"}
    files |= {f"labels/{name}.txt": yolo(A) for name in "ab"}
    files |= {"one.txt": b"./images/a.png\nimages/gone.png\n", "two.txt": b"/old/images/b.png"}
    files |= {"d.yaml": b"train: one.txt\nval: [two.txt]\nnames: [a, b, c]", "m.yaml": b"nc: 80"}
    for source in (write_files(tmp_path, files), tmp_path / "d.yaml"):
        found = {item.key.rpartition("/")[2]: item.split for item in indexed(source)}
        assert found == {"a": "train", "gone": "train", "b": "val"} and len(faults(source)) == 1


def test_poses_keep_their_keypoints_and_the_order_of_a_mirror(tmp_path):
    document = coco({"a.png": A})
    for one in document["annotations"]:
        one["keypoints"] = [9, 9, 2] * 3
    for one in document["categories"]:
        one["keypoints"] = ["nose", "left_eye", "right_eye"]
    files = {"coco/a.png": A.image(), "coco/person.json": json.dumps(document).encode()}
    files |= {"yolo/images/a.png": A.image(), "yolo/labels/a.txt": b"0 .5 .5 1 1 .1 .2 0 0 .3 .4"}
    files["yolo/d.yaml"] = b"names: [p]\nkpt_shape: [3, 2]\nflip_idx: [0, 2, 1]"
    write_files(tmp_path, files)
    for name, points in (("coco", [9, 9, 2] * 3), ("yolo", [0.1, 0.2, 2, 0, 0, 0, 0.3, 0.4, 2])):
        columns = indexed(tmp_path / name).annotations(0).objects().columns
        assert (columns["keypoints"][0], columns["flip_idx"][0]) == (points, [0, 2, 1])


def test_vocs_faults_are_listed_by_name_and_no_entity_is_read(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hidden")
    entity = f'<!DOCTYPE a [<!ENTITY e SYSTEM "file://{secret}">]>\n<annotation>'.encode()
    documents = {"a": voc(A), "gone": voc(A), "cut": voc(A)[:90]}
    documents["entity"] = voc(A).replace(b"<annotation>", entity).replace(b"red", b"&e;")
    files = {f"JPEGImages/{name}.jpg": A.image() for name in documents if name != "gone"}
    files |= {f"Annotations/{name}.xml": text for name, text in documents.items()}
    root = write_files(tmp_path / "voc", files | {"ImageSets/Main/train.txt": b"a\nlost\n"})
    found = faults(root)
    assert {name: fault.reason for name, fault in found.items()} == {
        "JPEGImages/cut.jpg": "bad annotation",
        "JPEGImages/entity.jpg": "bad annotation",
        "gone.xml": "missing image",
        "lost.jpg": "missing image",
    }
    assert (
        "entity" in found["JPEGImages/entity.jpg"].detail and list(indexed(root).classes) == NAMES
    )


def test_class_folders_keep_their_labels_beside_annotations(tmp_path):
    files = {"cat/a.png": A.image(), "cat/a.txt": yolo(A), "dog/b.png": b"", "dog/b.xml": voc(A)}
    index = indexed(write_files(tmp_path, files))
    assert list(index.labels) == [0, 1]
    assert index.annotations(0).objects().columns["category"] == [0, 1, 2]


def assert_under_boxes(rgb, objects, labels=(0, 1, 2)):
    """`labels` has each colour's label."""
    found = {labels[n]: extent(painted(rgb, n)) for n in range(3) if painted(rgb, n).any()}
    assert sorted(objects["category"]) == sorted(found)
    for label, box in zip(objects["category"], objects["bbox"], strict=True):
        assert box == pytest.approx(found[label], abs=2)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["coco", "exported", "voc"])
def test_shards_have_the_objects_and_so_has_a_run_of_them_with_other_classes(
    run_task, layouts, layout
):
    keys = {"image.fill": [0, 0, 0], "image.format": "png", "workers": 1, "shards.by_split": True}
    first = run_task("wds_resize", {"data.in": layouts[layout], "image.size": 140, **keys})
    keys |= {"data.in": first.path, "image.size": 100, "data.classes": NAMES[::-1]}
    second = run_task("wds_resize", keys)
    for record, labels in ((first, (0, 1, 2)), (second, (2, 1, 0))):
        assert record.metrics["objects"] == 5 and "WARNING" not in log(record)
        samples = stored(*sorted(record.path.glob("shards/*/*.tar"))).values()
        assert len(samples) == 3
        for sample in samples:
            rgb, objects = opened(sample["png"]), json.loads(sample["json"])["objects"]
            assert_under_boxes(rgb, objects, labels)
            if layout == "voc":
                assert agree(np.asarray(opened(sample["seg.png"])) == 3, painted(rgb, 2))
            for line in sample["txt"].decode().splitlines() if layout == "exported" else ():
                label, *shares = map(float, line.split())
                polygon = rasterised([[share * rgb.width for share in shares]], *rgb.size)
                assert agree(polygon, painted(rgb, labels.index(label)))
    index = indexed(first.path, classes=NAMES[::-1])
    assert index.annotations(0).objects().columns["category"] == [2, 1, 0]


@pytest.mark.slow
def test_a_changed_annotation_computes_only_its_unit_and_pycocotools_agrees(run_task, layouts):
    path = layouts["coco"] / "annotations/instances_train2017.json"
    keys = {"data.in": path, "shards.max_samples": 1, "image.mode": "fit", "image.size": 300}
    [sample, _] = stored(*shards(run_task("wds_resize", keys))).values()
    objects, theirs = json.loads(sample["json"])["objects"], COCO(path)
    for number, annotation in enumerate(theirs.loadAnns(theirs.getAnnIds(100))):
        ours = rasterised(objects["segmentation"][number], *A.size[::-1])
        assert np.array_equal(ours, theirs.annToMask(annotation))
        assert objects["area"][number] == annotation["area"]
    document = json.loads(path.read_text())
    document["images"][1]["width"] += 1
    path.write_text(json.dumps(document))
    again = run_task("wds_resize", keys)
    assert (again.units["computed"], again.units["reused"]) == (1, 1)
    assert [(r["key"], r["reason"]) for r in rejected(again)] == [
        ("b", "annotation of another size")
    ]


@pytest.mark.slow
def test_the_task_and_the_loader_move_objects_and_masks_alike(run_task, layouts):
    keys = {"min_size": 120, "crop_size": 70, **RGB}
    settings = {"data.in": layouts["voc"], "masks": ["seg.png"], "epochs": 3, "workers": 1}
    record = run_task("cv_augment", keys | settings)
    written = iter(rows(record, "samples.jsonl"))
    options = {"fields": ["objects"], "masks": ["seg.png"], "workers": 1, "cache": True}
    with Loader(layouts["voc"], transform=Transform(**keys), **options) as loader:
        for epoch in range(3):
            [(images, _, fields)] = list(loader)
            masks = np.load(record.path / f"batches/masks-seg.png-{epoch:05}.npy")
            assert np.array_equal(masks, fields["seg.png"])
            for rgb, objects, ids in zip(images, fields["objects"], masks, strict=True):
                assert objects == next(written)["objects"]
                assert all(agree(painted(rgb, n), ids == n + 1) for n in range(3))
                assert {*np.unique(ids[ids > 0]) - 1} <= {*objects["category"]}


@pytest.mark.slow
def test_hugging_faces_objects_need_their_format_and_a_wrong_one_fails(run_task, tmp_path):
    xywh = [one["bbox"] for one in coco({"a.png": A})["annotations"]]
    row = {"file_name": "a.png", "objects": {"bbox": xywh, "category": [0, 1, 2]}}
    root = write_files(tmp_path / "in", {"a.png": A.image(), "metadata.jsonl": json_lines([row])})
    with pytest.raises(ValueError, match="give box_format"):
        Loader(root, fields=["objects"])
    with pytest.raises(ValueError, match=r"box_format=xyxy: .* ends before it starts"):
        Loader(root, fields=["objects"], box_format="xyxy")
    square = Transform(
        min_size=99, crop_size=99, scale=(1, 1), ratio=(A.size[0] / A.size[1],) * 2, **RGB
    )
    for source in (root, [{"image": A.image(), **row}]):
        with Loader(
            source, fields=["objects"], box_format="xywh", transform=square, workers=1
        ) as loader:
            [([rgb], _, fields)] = list(loader)
            assert_under_boxes(rgb, fields["objects"][0])
    row["objects"]["bbox"] = [[5, 5, 50, 50]]
    write_files(root, {"b.png": A.image(), "b.json": json.dumps(row).encode()})
    record = run_task("wds_resize", {"data.in": root, "image.boxes": "objects.bbox"})
    assert (
        record.status == "failed"
        and "1 of 2 samples don't fit image.box_format=xyxy" in record.error
    )


def test_asking_the_loader_for_what_is_not_moved_is_a_warning(layouts):
    for layout, field in (("coco", "json"), ("darknet", "txt"), ("voc", "seg.png")):
        with pytest.warns(UserWarning, match=f"'{field}' .*not moved with the pixels"):
            Loader(layouts[layout], fields=[field])
    with pytest.raises(ValueError, match="can follow only a Transform"):
        Loader(layouts["coco"], fields=["objects"], transform=np.asarray)


def test_an_image_id_in_quotes_is_the_same_id(layouts):
    file = layouts["coco"] / "annotations/instances_train2017.json"
    document = json.loads(file.read_text())
    for annotation in document["annotations"][1:]:
        annotation["image_id"] = str(annotation["image_id"])
    file.write_text(json.dumps(document))
    assert boxes(layouts["coco"]) == expected("train", "val")


def test_an_image_that_data_yaml_leaves_out_is_not_trained_on(layouts):
    root = layouts["ultralytics"]
    write_files(root, {"images/train_old/d.png": A.image(), "images/test/e.png": A.image()})
    assert boxes(root) == expected("train", "val") | {"d": (None, {}), "e": ("test", {})}


def test_masks_and_coordinates_that_are_left_alone_are_named(layouts, run_task, tmp_path):
    write_files(layouts["voc"], {"SegmentationClassAug/a.png": A.mask()})
    assert "ClassAug are left out" in log(run_task("wds_resize", {"data.in": layouts["voc"]}))
    notes = {"a.json": b'{"shapes": [{"points": [[1, 2]]}]}', "b.json": b'{"xmin": 0, "ymin": 1}'}
    write_files(tmp_path / "loose", notes | dict.fromkeys(["a.png", "b.png"], A.image()))
    said = log(run_task("wds_resize", {"data.in": tmp_path / "loose"}))
    assert ["have points in json" in said, "have xmin in json" in said] == [True, True]
