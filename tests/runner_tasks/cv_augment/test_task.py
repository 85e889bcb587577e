"""Whole runs, read back with numpy."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from runner import Refused
from runner.testing import check_task
from runner_tasks.cv_augment import Loader, Transform
from tests.support.opencv_transform import cropped, distance, resized
from tests.support.pictures import encoded, jpeg, opened, write_files, write_tar

pytestmark = pytest.mark.slow

SMALL = {"min_size": 40, "crop_size": 32}
SIZES = [(90, 70), (70, 90), (80, 80)]
FILES = {f"{'dog' if n > 3 else 'cat'}/{n}.jpg": jpeg(*SIZES[n % 3], n) for n in range(7)}
LABELS = [0, 0, 0, 0, 1, 1, 1]


@pytest.fixture
def photos(tmp_path):
    return write_files(tmp_path / "photos", FILES)


@pytest.fixture
def augment(run_task):
    return lambda source, **keys: run_task("cv_augment", {"data.in": source, **SMALL, **keys})


def batches(record, kind="images"):
    return [np.load(p, mmap_mode="r") for p in sorted(record.path.glob(f"batches/{kind}-*.npy"))]


def arrays(record):
    assert record.status == "succeeded", record.error
    return np.concatenate(batches(record)), np.concatenate(batches(record, "labels"))


def rows(record, name="samples"):
    return [json.loads(line) for line in (record.path / f"{name}.jsonl").read_text().splitlines()]


def shard(path, numbers, mode="w"):
    images = list(FILES.values())
    fields = [((f"{n}.cls", b"%d\n" % LABELS[n]), (f"{n}.jpg", images[n])) for n in numbers]
    return write_tar(path, [field for sample in fields for field in sample], mode)


def test_it_conforms():
    check_task("cv_augment")


def test_the_recorded_crops_reproduce_the_batches_with_opencv(augment, photos):
    record = augment(photos, mean=[104, 117, 124], batch_size=3, epochs=2)
    assert [len(batch) for batch in batches(record)] == [3, 3, 1] * 2
    images, labels = arrays(record)
    assert labels.dtype == np.int64 and labels.tolist() == LABELS * 2
    noted = rows(record)
    places = [(str(photos / name), epoch) for epoch in (0, 1) for name in FILES]
    assert [(row["source"], row["epoch"]) for row in noted] == places
    for sample, row, data in zip(images, noted, [*FILES.values()] * 2, strict=True):
        expected = cropped(resized(data, 40), 32, row["x"], row["y"], row["flip"]) - [104, 117, 124]
        assert distance(sample, expected.transpose(2, 0, 1)) < 0.1
    assert not np.array_equal(images[:7], images[7:])
    assert json.loads((record.path / "classes.json").read_text()) == {"cat": 0, "dog": 1}
    assert [record.metrics[name] for name in ("read", "written", "unreadable")] == [14, 14, 0]


def test_workers_and_batch_size_change_no_sample_and_the_seed_does(augment, photos):
    one, other = augment(photos, workers=1, batch_size=2), augment(photos, workers=3, batch_size=9)
    assert np.array_equal(arrays(one)[0], arrays(other)[0]) and rows(one) == rows(other)
    assert not np.array_equal(arrays(one)[0], arrays(augment(photos, seed=1))[0])


@pytest.mark.filterwarnings("ignore:skipped")
def test_every_input_gives_the_librarys_arrays_in_the_task_and_the_loader(augment, photos):
    transform = Transform(**SMALL, seed=5)
    expected = [transform(data, index) for index, data in enumerate(FILES.values())]
    lines = "".join(f"{name} {label}\n" for name, label in zip(FILES, LABELS, strict=True))
    listing = write_files(photos.parent, {"lists/train.txt": lines.encode()}) / "lists/train.txt"
    shard(photos.parent / "tars/0.tar", range(3))
    shard(photos.parent / "tars/1.tar", range(3, 7), "w:gz")
    tars = photos.parent / "tars"
    for source in (photos, listing, tars, f"pipe:cat {tars}/{{0,1}}.tar"):
        record = augment(source, seed=5, batch_size=4, workers=1, **{"data.root": photos})
        assert [len(batch) for batch in batches(record)] == [4, 3]
        with Loader(source, root=photos, transform=transform, workers=1) as loader:
            for images, labels in (arrays(record), *loader):
                assert np.array_equal(images, expected) and labels.tolist() == LABELS


def test_a_wds_resize_run_brings_its_labels_and_classes(augment, run_task, photos):
    record = augment(run_task("wds_resize", {"data.in": photos}).path)
    assert arrays(record)[1].tolist() == LABELS
    assert json.loads((record.path / "classes.json").read_text()) == {"cat": 0, "dog": 1}


def test_a_bad_image_is_listed_and_moves_no_label_and_no_crop(augment, photos):
    images, labels = arrays(augment(photos, batch_size=2))
    bad = {"cat/0.jpg": b"", "cat/1.jpg": b"<html>", "dog/4.jpg": FILES["dog/4.jpg"][:900]}
    record = augment(write_files(photos, bad), batch_size=2)
    assert record.units == {"computed": 2, "reused": 2, "failed": 0}
    assert [len(batch) for batch in batches(record)] == [2, 1, 1]
    for found, clean in zip(arrays(record), (images, labels), strict=True):
        assert np.array_equal(found, clean[[2, 3, 5, 6]])
    assert [(row["source"], row["reason"]) for row in rows(record, "rejected")] == [
        (str(photos / "cat/0.jpg"), "empty file"),
        (str(photos / "cat/1.jpg"), "not an image"),
        (str(photos / "dog/4.jpg"), "truncated image"),
    ]
    assert [record.metrics[name] for name in ("read", "written", "unreadable")] == [7, 4, 3]
    failed = augment(photos, batch_size=2, on_bad="fail")
    assert failed.status == "failed" and "cat/0.jpg: empty file" in failed.error


def test_shard_samples_may_lack_a_label_but_not_have_a_bad_one(augment, tmp_path):
    image = jpeg(50, 50)
    members = {"a.jpg": image, "b.jpg": image, "b.cls": b"dog", "c.txt": b""}
    record = augment(write_tar(tmp_path / "a.tar", members))
    assert arrays(record)[1].tolist() == [-1]
    assert [row["reason"] for row in rows(record, "rejected")] == ["bad label", "no image field"]


def test_a_listed_file_that_is_missing_is_rejected_by_name(augment, photos):
    (photos / "list.txt").write_text("gone.jpg 4\ncat/0.jpg 9\n")
    record = augment(photos / "list.txt")
    assert arrays(record)[1].tolist() == [9]
    assert [(r["key"], r["reason"]) for r in rows(record, "rejected")] == [
        ("gone.jpg", "missing file")
    ]


def test_a_missing_label_among_others_and_an_unread_list_are_warned_of(augment, photos):
    (listing := photos / "list.txt").write_text("cat/0.jpg 9\ncat/1.jpg\n")
    assert "for 1 of 2 images: cat/1.jpg" in (augment(listing).path / "run.log").read_text()
    log = (augment([listing, photos / "dog"]).path / "run.log").read_text()
    assert "1 file is left out" in log and "the label is -1" not in log


def test_nothing_written_is_a_failure(augment, tmp_path):
    record = augment(write_files(tmp_path / "in", {"a.jpg": b""}))
    assert record.status == "failed" and "'empty file'" in record.error


def test_a_cut_shard_stops_the_job_by_name(augment, tmp_path):
    for name, mode in (("a.tar", "w"), ("a.tgz", "w:gz")):
        path = shard(tmp_path / name, range(7), mode)
        path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(Refused, match=r"a\.tar is cut short"):
        augment(tmp_path / "a.tar")
    assert "a.tgz" in augment(tmp_path / "a.tgz").error


def test_more_epochs_reuse_the_first_and_an_edited_mean_does_not(augment, photos, tmp_path):
    np.save(file := tmp_path / "mean.npy", np.zeros((3, 32, 32)))
    plain = arrays(augment(photos, mean=file))[0]
    assert augment(photos, mean=file, epochs=2).units == {"computed": 1, "reused": 1, "failed": 0}
    np.save(file, mean := np.arange(3 * 32 * 32).reshape(3, 32, 32))
    assert np.array_equal(arrays(augment(photos, mean=file))[0], plain - mean)


@pytest.mark.parametrize(
    "keys",
    [
        {"imagenet": "caffe"},
        {"imagenet": "torchvision", "dtype": "float16"},
        {"transpose": [1, 2, 0], "channel_swap": [1, 2, 0], "mean": 99},
    ],
)
def test_the_preview_shows_what_a_person_would_see(augment, tmp_path, keys):
    image = Image.new("RGB", (40, 40), (200, 120, 30))
    image.paste((20, 60, 220), (0, 20, 40, 40))
    record = augment(write_files(tmp_path / "in", {"a.png": encoded(image, "PNG")}), **keys)
    sheet = np.asarray(opened((record.path / "preview.jpg").read_bytes()))
    assert np.abs(sheet[[10, 33], 22] - np.array([[200, 120, 30], [20, 60, 220]])).max() < 25


def test_the_torchvision_preset_is_near_torchvisions_steps(run_task, tmp_path):
    keys = {"imagenet": "torchvision", "train": False}
    record = run_task("cv_augment", {"data.in": write_files(tmp_path / "in", FILES), **keys})
    image = opened(FILES["cat/2.jpg"]).resize((256, 256), Image.BILINEAR).crop((16, 16, 240, 240))
    expected = (np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert distance(arrays(record)[0][2], expected.transpose(2, 0, 1)) < 0.03


def test_a_typed_command_takes_each_form_of_mean_and_refuses_with_exit_2(cli, photos, tmp_path):
    np.save(tmp_path / "my mean [1].npy", np.zeros((3, 256, 256)))
    result = cli("task=cv_augment", "data.in=photos", "mean=my mean [1].npy")
    assert result.returncode == 2 and "(3, 256, 256)" in result.stderr
    assert not (tmp_path / "outputs").exists()
    assert cli("task=cv_augment", "data.in=photos", "mean=[104,117,124]").returncode == 0
    assert cli("task=cv_augment", "data.in=photos", "mean=127.5", "color=false").returncode == 0


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"crop_size": 41}, "crop_size=41 is larger than min_size=40"),
        ({"transpose": [0, 1]}, "transpose"),
        ({"channel_swap": [0, 0, 1]}, "channel_swap"),
        ({"mean": [1, 2]}, "mean has the shape"),
        ({"mean": __file__}, "not one .npy file"),
        ({"dtype": "uint8", "std": 2}, "uint8"),
        ({"min_size": 8192, "crop_size": 8192, "epochs": 100_000}, "GB free"),
    ],
)
def test_what_cannot_work_is_refused_before_starting(augment, photos, tmp_path, keys, complaint):
    with pytest.raises(Refused, match=complaint):
        augment(photos, **keys)
    assert not (tmp_path / "outputs").exists()


def test_batches_that_will_be_reused_need_no_room(augment, photos, monkeypatch):
    augment(photos, mean=[1, 2, 3])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert augment(photos, mean=[1, 2, 3]).units["reused"] == 1
    for keys in ({"seed": 1}, {"reuse": False}, {"epochs": 2}):
        with pytest.raises(Refused, match="GB free"):
            augment(photos, mean=[1, 2, 3], **keys)


def test_the_recorded_boxes_reproduce_the_batches_with_pillow(run_task, photos):
    record = run_task("cv_augment", {"data.in": photos, "imagenet": "inception", "crop_size": 32})
    for sample, row, data in zip(arrays(record)[0], rows(record), FILES.values(), strict=True):
        box = (row["x"], row["y"], row["x"] + row["width"], row["y"] + row["height"])
        image = np.asarray(opened(data).resize((32, 32), Image.BICUBIC, box)) / 255
        expected = (image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        mirrored = expected[:, :: -1 if row["flip"] else 1]
        assert distance(sample, mirrored.transpose(2, 0, 1)) < 0.01
    assert {type(row["flip"]) for row in rows(record)} == {bool}


def test_the_data_keys_reach_the_task_and_the_loader_alike(augment, tmp_path):
    table = b"id,breed,split\n0,pug,train\n1,pug,val\n2,akita,val\n3,pug,val\n"
    images = {f"images/{n}.jpg": jpeg(50, 50, n) for n in range(4)}
    source = write_files(tmp_path, {"lists/dogs.csv": table, **images}) / "lists/dogs.csv"
    keys = {"split": "val", "classes": ["pug", "chow", "akita"], "root": tmp_path / "images"}
    keys |= {"image": "{id}.jpg", "label": "breed"}
    record = augment(source, **{f"data.{key}": value for key, value in keys.items()})
    loader = Loader(source, transform=Transform(**SMALL), workers=1, **keys)
    [(samples, labels)] = loader
    assert labels.tolist() == arrays(record)[1].tolist() == [0, 2, 0]
    assert np.array_equal(samples, arrays(record)[0])
    assert "3 classes" in loader.summary and loader.summary in (record.path / "run.log").read_text()
    counts = {(row["split"], row["class"]): row["samples"] for row in rows(record, "counts")}
    assert (counts["val", "pug"], counts["val", "akita"]) == (2, 1)
    sheet = np.asarray(opened((record.path / "preview.jpg").read_bytes()).convert("L"), float)
    pug, akita, pug_again = (sheet[40:56, left : left + 90] for left in (6, 108, 210))
    assert distance(pug, pug_again) < 3 < distance(pug, akita)
