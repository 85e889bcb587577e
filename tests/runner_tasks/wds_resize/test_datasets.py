"""Whole runs on each layout, read back with webdataset and wids."""

import importlib
import json
import sys
from types import ModuleType

import numpy as np
import pytest
from PIL import Image

from runner_tasks.cv_augment import Loader, Transform
from runner_tasks.wds_resize.repack import permuted
from tests.support.datasets import indexed, write_layouts, write_parquet
from tests.support.pictures import encoded, jpeg, opened, write_files, write_tar
from tests.support.resized_shards import log, rejected, shards, stored

PHOTO = jpeg(90, 70)
SAMPLES = [("train", "cat"), ("train", "dog"), ("train", "train"), ("val", "dog"), ("val", "train")]


@pytest.fixture
def resize(run_task):
    return lambda source, keys={}: run_task("wds_resize", {"data.in": source, "workers": 1, **keys})


def labels_and_splits(record):
    assert record.status == "succeeded", record.error
    samples = stored(*shards(record)).values()
    return [(int(sample["cls"]), json.loads(sample["json"])["split"]) for sample in samples]


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["folders", "plain.tar", "shards", "table.csv", "hub"])
def test_all_three_consumers_give_a_split_the_same_labels(resize, run_task, tmp_path, layout):
    source = write_layouts(tmp_path / "in", [(*sample, PHOTO) for sample in SAMPLES])[layout]
    record = resize(source, {"data.split": "val"})
    assert labels_and_splits(record) == [(1, "val"), (2, "val")]
    assert "splits train, val, of which val is read; 3 classes" in log(record)
    counts = map(json.loads, (record.path / "counts.jsonl").read_text().splitlines())
    assert [(row["class"], row["samples"]) for row in counts] == [("dog", 1), ("train", 1)]
    keys = {"data.in": source, "data.split": "val", "workers": 1}
    batches = run_task("cv_augment", keys).path
    assert np.load(batches / "batches/labels-00000.npy").tolist() == [1, 2]
    with Loader(source, split="val", transform=Transform(), workers=1) as loader:
        assert [labels.tolist() for _, labels in loader] == [[1, 2]]
    for run in (record.path, batches):
        assert json.loads((run / "classes.json").read_text()) == loader.classes


@pytest.mark.slow
def test_a_run_keeps_its_splits_and_can_take_other_classes_without_resizing_again(resize, tmp_path):
    source = write_layouts(tmp_path / "in", [(*sample, PHOTO) for sample in SAMPLES])["plain.tar"]
    whole = resize(source)
    assert list(indexed(whole.path, split="val").labels) == [1, 2]
    assert list(indexed(whole.path, classes=["train", "dog", "cat"]).labels) == [2, 1, 0, 1, 0]
    again = resize(source, {"data.classes": ["train", "dog", "cat"]})
    assert [label for label, _ in labels_and_splits(again)] == [2, 1, 0, 1, 0]
    assert again.units == {"computed": 1, "reused": 1, "failed": 0}
    assert (
        "'train' is not in data.classes" in resize(source, {"data.classes": ["dog", "cat"]}).error
    )
    # `val/train/` might have been the split `train` until the whole tar was seen.
    only = resize(source, {"data.split": "train"})
    assert labels_and_splits(only) == [(0, "train"), (1, "train"), (2, "train")]


@pytest.mark.slow
def test_a_changed_row_class_or_mask_computes_only_its_shard(resize, tmp_path):
    mask = encoded(Image.new("L", (90, 70), 3), "PNG")
    write_files(tmp_path, {f"{n}.jpg": PHOTO for n in range(3)} | {"1.seg.png": mask})

    def computed(rows="0,cat,a\n1,dog,b\ngone,cow,c\n", classes=("cat", "dog", "cow")):
        (tmp_path / "t.csv").write_text("id,breed,by\n" + rows)
        keys = {"data.image": "{id}.jpg", "data.label": "breed", "data.classes": list(classes)}
        keys |= {"image.masks": ["seg.png"], "shards.max_samples": 1}
        records.append(resize(tmp_path / "t.csv", keys))
        return records[-1].units["computed"]

    records = []
    assert [computed(), computed(classes=("cat", "dog", "cow", "hen"))] == [3, 0]
    assert (
        computed("0,cat,A\n1,dog,b\ngone,cow,c\n")
        == computed("0,cat,a\n1,cow,b\ngone,cow,c\n")
        == 1
    )
    write_files(tmp_path, {"1.seg.png": encoded(Image.new("L", (90, 70), 4), "PNG")})
    assert computed() == 1
    sample = stored(*shards(records[-1]))["1"]
    assert (sample["cls"], json.loads(sample["json"])["by"]) == (b"1", "b")
    assert opened(sample["seg.png"]).getpixel((112, 112)) == 4
    assert [(row["key"], row["reason"]) for row in rejected(records[-1])] == [
        ("gone", "missing file")
    ]


@pytest.mark.slow
def test_parquet_gives_captions_masks_and_columns_and_fails_only_where_damaged(resize, tmp_path):
    mask = {"bytes": encoded(Image.new("L", (90, 70), 3), "PNG")}
    images = [PHOTO, None, damaged := jpeg(90, 70, 1), damaged]
    rows = [{"jpg": data, "caption": "a", "score": 0.5, "mask": mask} for data in images]
    options = {"row_group_size": 2, "compression": "none", "write_page_checksum": True}
    path = write_parquet(tmp_path / "00000.parquet", rows, write_statistics=False, **options)
    path.write_bytes(path.read_bytes().replace(damaged, damaged[::-1]))
    record = resize(path, {"image.masks": ["mask"], "shards.max_samples": 2})
    assert record.status == "failed" and "row group 2 of 2" in record.error
    [sample] = stored(*shards(record)).values()
    assert (sample["txt"], json.loads(sample["json"])["score"]) == (b"a", 0.5)
    assert opened(sample["mask.png"]).size == opened(sample["jpg"]).size == (224, 224)
    assert [row["reason"] for row in rejected(record)] == ["missing image"]


@pytest.mark.slow
def test_loose_masks_join_their_image_and_show_in_the_preview_with_boxes(resize, tmp_path):
    (mask := Image.new("L", (224, 224))).paste(1, (0, 0, 100, 224))
    files = {
        "a.jpg": encoded(Image.new("RGB", (224, 224), "black")),
        "a.seg.png": encoded(mask, "PNG"),
        "a.json": b'{"boxes": [[150, 50, 200, 100]]}',
    }
    root = write_files(tmp_path / "in", files)
    assert "image.masks=[seg.png]" in indexed(root).warnings[0]
    record = resize(root, {"image.masks": ["seg.png"], "image.boxes": "boxes"})
    assert list(stored(*shards(record))) == ["a"] and "WARNING" not in log(record)
    sheet = np.asarray(opened((record.path / "preview.jpg").read_bytes()))[6:, 6:].sum(axis=2)
    assert sheet[150, 50] > 100 > sheet[150, 150] and sheet[51, 175] > 300


@pytest.mark.slow
def test_shuffling_mixes_all_shards_by_the_seed_and_keeps_every_sample(resize, tmp_path):
    for label, name in enumerate(["cat", "dog", "hen"]):
        keys = [f"{name}{n}" for n in range(9)] + ["same"]
        members = [m for k in keys for m in ((f"{k}.jpg", PHOTO), (f"{k}.cls", b"%d" % label))]
        write_tar(tmp_path / f"in/{name}.tar", members)

    def shuffled(**keys):
        return resize(tmp_path / "in", {"shards.shuffle": True, "shards.max_samples": 16, **keys})

    record = shuffled()
    parts = [stored(shard) for shard in shards(record)]
    assert [len(part) for part in parts] == [16, 14]
    assert all({s["cls"] for s in part.values()} == {b"0", b"1", b"2"} for part in parts)
    kept = {key for part in parts for key in part if not key.startswith("same")}
    assert kept == {f"{name}{n}" for name in ("cat", "dog", "hen") for n in range(9)}
    assert "share their key" in log(record)
    checksum = record.outputs["shards"]["checksum"]
    assert shuffled(workers=2, reuse=False).outputs["shards"]["checksum"] == checksum
    assert shuffled(seed=1).outputs["shards"]["checksum"] != checksum


def test_the_shuffled_order_is_a_permutation_without_a_favourite_place():
    for total in (1, 2, 63, 64, 65, 1000):
        assert sorted(permuted(place, total, 0) for place in range(total)) == list(range(total))
    firsts = np.bincount([permuted(0, 10, seed) for seed in range(1000)])
    assert ((firsts - 100) ** 2 / 100).sum() < 27.9  # chi-squared, 9 degrees, p = 0.001
    assert abs(np.corrcoef(range(1000), [permuted(n, 1000, 0) for n in range(1000)])[0, 1]) < 0.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:String specifications")
def test_wids_reads_keys_that_are_not_ascii(resize, tmp_path, monkeypatch):
    record = resize(write_files(tmp_path / "in", {"猫/é.jpg": PHOTO, "犬/ß.jpg": PHOTO}))
    # wids imports PyTorch for its samplers alone.
    names = ("torch", "torch.distributed", "torch.utils", "torch.utils.data")
    stub = ModuleType("torch")
    stub.__dict__.update(distributed=stub, Dataset=list, Sampler=object)
    for name in names:
        monkeypatch.setitem(sys.modules, name, stub)
    wids = importlib.import_module("wids")
    dataset = wids.ShardListDataset(str(record.path / "shards/index.json"), cache_dir=str(tmp_path))
    found = {dataset[n]["__key__"]: dataset[n][".cls"] for n in range(len(dataset))}
    assert found == {"犬/ß": 0, "猫/é": 1}
