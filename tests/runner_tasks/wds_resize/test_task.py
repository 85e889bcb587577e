"""Whole runs, read back with webdataset."""

import json
import shutil

import pytest
from PIL import Image

from runner import Refused
from runner.testing import check_task
from tests.support.pictures import encoded, jpeg, opened, picture, write_files, write_tar
from tests.support.resized_shards import rejected, shards, stored

pytestmark = pytest.mark.slow

PHOTO = jpeg()


@pytest.fixture
def resize(run_task):
    return lambda source, keys={}: run_task("wds_resize", {"data.in": source, **keys})


def counts(record):
    return [record.metrics[name] for name in ("read", "written", "too_small", "unreadable")]


def numbered(path, start, stop):
    return write_tar(path, {f"{n}.jpg": jpeg(90, 70, n) for n in range(start, stop)})


def test_it_conforms():
    check_task("wds_resize")


def test_the_photos_become_one_indexed_shard(resize, shared):
    record = resize(photos := shared / "data/photos")
    samples = stored(*shards(record))
    assert list(samples) == sorted(path.stem for path in photos.iterdir())
    assert {opened(sample["jpg"]).size for sample in samples.values()} == {(224, 224)}
    with Image.open(photos / "n01440764_tench.JPEG") as tench:
        original = {"original_width": tench.width, "original_height": tench.height}
    assert json.loads(samples["n01440764_tench"]["json"]) == {
        "width": 224,
        "height": 224,
        **original,
    }
    assert counts(record) == [250, 250, 0, 0]
    assert record.metrics["images_per_s"] > 0
    assert json.loads((record.path / "shards/sizes.json").read_text()) == {"00000.tar": 250}
    entry = {"url": "00000.tar", "nsamples": 250, "filesize": shards(record)[0].stat().st_size}
    index = json.loads((record.path / "shards/index.json").read_text())
    assert (index["wids_version"], index["shardlist"]) == (1, [entry])
    assert opened((record.path / "preview.jpg").read_bytes()).width > 1000


def test_public_shards_keep_their_keys_order_and_other_fields(resize, shared):
    folder = shared / "data/shards"
    record = resize(folder, {"image.drop_below": 0, "image.size": 20, "image.mode": "crop"})
    inputs = ["gzip-named-tar.tar", "image1.tar", "image2.tar", "sample.tgz"]
    for name, shard in zip(inputs, shards(record), strict=True):
        before, after = stored(folder / name), stored(shard)
        assert list(after) == [key.removeprefix("./") for key in before]
        for old, new in zip(before.values(), after.values(), strict=True):
            assert opened(new.pop("jpg")).size == (20, 20)
            assert new.keys() - old.keys() == {"json"}
            assert all(new[field] == old[field] for field in old.keys() - {"jpg", "png"})
    assert {row["reason"] for row in rejected(record)} == {"no image field"}
    assert counts(record) == [107, 104, 0, 3]


def test_bad_samples_are_listed_and_the_rest_is_written(cli, tmp_path):
    extras = {"good.seg.png": encoded(picture(9, 9), "PNG"), "good.npy": b"\x93", "good.cls": b"7"}
    members = [
        *{"cut.jpg": PHOTO[:3000], "empty.jpg": b"", "page.jpg": b"<html>"}.items(),
        *[("twice.jpg", PHOTO)] * 2,
        *{"tiny.jpg": jpeg(20, 20), "._good.jpg": b"x", **extras, "good.jpg": PHOTO}.items(),
    ]
    shard = write_tar(tmp_path / "a.tar", members)
    result = cli("task=wds_resize", "data.in=a.tar")
    assert result.returncode == 0
    assert "4 unreadable images were skipped" in result.stderr
    run = tmp_path / "outputs/wds_resize/latest"
    rows = map(json.loads, (run / "rejected.jsonl").read_text().splitlines())
    assert [(row["source"], row["key"], row["reason"]) for row in rows] == [
        (str(shard), "cut", "truncated image"),
        (str(shard), "empty", "empty file"),
        (str(shard), "page", "not an image"),
        (str(shard), "twice", "duplicate field"),
        (str(shard), "tiny", "too small"),
    ]
    [sample] = stored(run / "shards/00000.tar").values()
    assert {name: sample[name.removeprefix("good.")] for name in extras} == extras


def test_on_bad_fail_names_the_image_and_loses_no_work(resize, tmp_path):
    files = {"a.jpg": jpeg(20, 20), "b.jpg": b"", "c.jpg": PHOTO}
    record = resize(write_files(tmp_path / "in", files), {"on_bad": "fail"})
    assert record.status == "failed"
    assert "in/b.jpg: empty file" in record.error
    again = resize(tmp_path / "in")
    assert (again.units["reused"], counts(again)) == (1, [3, 1, 1, 1])
    assert "images_per_s" not in again.metrics


def test_nothing_written_is_a_failure_with_the_commonest_reason(cli, tmp_path):
    write_files(tmp_path / "in", {"a.jpg": b"", "b.jpg": jpeg(9, 9), "c.jpg": jpeg(9, 9)})
    result = cli("task=wds_resize", "data.in=in")
    assert result.returncode == 1
    assert "commonest reason is 'too small' (2 of 3)" in result.stderr


def test_a_cut_shard_fails_by_name_and_only_it_is_done_again(resize, tmp_path):
    paths = [numbered(tmp_path / f"in/{n}.tar", n, n + 1) for n in range(3)]
    whole = paths[1].read_bytes()
    paths[1].write_bytes(whole[: -(-len(whole.rstrip(b"\0")) // 512) * 512])
    record = resize(tmp_path / "in")
    assert record.status == "failed"
    assert "in/1.tar is cut short" in record.error
    assert list(stored(*shards(record))) == ["0", "2"]
    paths[1].write_bytes(whole)
    again = resize(tmp_path / "in")
    assert again.units == {"computed": 1, "reused": 2, "failed": 0}
    assert list(stored(*shards(again))) == ["0", "1", "2"]


def test_every_way_to_name_shards_gives_the_same_bytes(resize, tmp_path):
    root = tmp_path / "in"
    a, b = numbered(root / "a/000.tar", 0, 2), numbered(root / "b/000.tar", 2, 3)
    write_files(root, {"a/000.parquet": b"PAR1", "a/000_stats.json": b"{}"})
    first = resize(root)
    assert [list(stored(shard)) for shard in shards(first)] == [["0", "1"], ["2"]]
    braces = f"{root}/{{a,b}}/000.tar"
    for spec in [braces, f"{root}/*/*", [a, b], f"{a}::{b}", f"pipe:gzip -c {braces}"]:
        record = resize(spec)
        assert record.outputs["shards"]["checksum"] == first.outputs["shards"]["checksum"], spec
        assert record.units["computed"] == (2 if str(spec).startswith("pipe:") else 0)


def test_a_folder_gives_distinct_keys_captions_and_classes(resize, tmp_path):
    images = ["dog/a.jpg", "dog/a.png", "dog/a_png.JPEG", "cat/photo.v2.jpg", "cat/x/é 1.jpeg"]
    captions = {"dog/a.txt": b"both", "cat/photo.v2.txt": b"second", "dog/.DS_Store": b""}
    record = resize(write_files(tmp_path / "in", dict.fromkeys(images, PHOTO) | captions))
    assert {key: (s["cls"], s.get("txt")) for key, s in stored(*shards(record)).items()} == {
        "cat/photo_v2": (b"0", b"second"),
        "cat/x/é 1": (b"0", None),
        "dog/a": (b"1", b"both"),
        "dog/a_png_2": (b"1", b"both"),
        "dog/a_png": (b"1", None),
    }
    assert json.loads((record.path / "classes.json").read_text()) == {"cat": 0, "dog": 1}


def test_files_that_are_left_out_are_warned_of(resize, tmp_path):
    used = ["train/cat/a.jpg", "train/cat/a.txt", "val/cat/b.jpg", "val/cat/b.jpg.txt"]
    junk = ["train/Thumbs.db", "stats.json"]
    root = write_files(tmp_path / "in", dict.fromkeys(used + junk, PHOTO))
    log = (resize(root).path / "run.log").read_text()
    assert "splits train, val; 1 class" in log and "left out" not in log
    write_files(root, {"val/cat/c": PHOTO, "val/cat/d.jpg?w=640": PHOTO})
    log = (resize(root / "val").path / "run.log").read_text()
    assert "2 files are left out" in log and "cat/c" in log and "no splits" in log
    log = (resize([root / "train/cat", root / "val/cat"]).path / "run.log").read_text()
    assert "named one by one are not classes" in log


def test_a_run_of_a_run_keeps_the_class_names(resize, tmp_path):
    first = resize(write_files(tmp_path / "in", {"cat/a.jpg": PHOTO, "dog/a.jpg": PHOTO}))
    assert json.loads((resize(first.path).path / "classes.json").read_text()) == {
        "cat": 0,
        "dog": 1,
    }


def test_files_added_at_a_folders_end_leave_earlier_units_reused(resize, tmp_path):
    root = write_files(tmp_path / "in", {f"{n}.jpg": PHOTO for n in range(4)})
    resize(root, {"shards.max_samples": 2})
    shutil.copy(root / "0.jpg", root / "10.jpg")
    record = resize(root, {"shards.max_samples": 2})
    assert record.units == {"computed": 1, "reused": 2, "failed": 0}
    assert [list(stored(shard)) for shard in shards(record)] == [["0", "1"], ["2", "3"], ["10"]]


def test_repacking_fills_the_shards_and_numbers_the_keys(resize, tmp_path):
    numbered(tmp_path / "in/a.tar", 0, 4)
    write_tar(tmp_path / "in/b.tar", {"tiny.jpg": jpeg(9, 9)})
    numbered(tmp_path / "in/c.tar", 4, 8)
    plain = resize(tmp_path / "in", {"shards.max_samples": 3})
    assert [len(stored(shard)) for shard in shards(plain)] == [3, 1, 3, 1]
    packed = resize(tmp_path / "in", {"shards.max_samples": 3, "shards.repack": True})
    assert [len(stored(shard)) for shard in shards(packed)] == [3, 3, 2]
    renumbered = {f"{int(key):08}": fields for key, fields in stored(*shards(plain)).items()}
    assert stored(*shards(packed)) == renumbered


def test_an_earlier_run_is_read_without_its_preview(resize, tmp_path):
    first = resize(write_files(tmp_path / "in", {"a.jpg": PHOTO}), {"image.mode": "fit"})
    [sample] = stored(*shards(resize(first.path, {"image.size": 100}))).values()
    sizes = {"width": 100, "height": 100, "original_width": 300, "original_height": 200}
    assert json.loads(sample["json"]) == sizes


def test_one_tar_spread_over_the_workers_gives_the_same_bytes(resize, tmp_path):
    shard = numbered(tmp_path / "a.tar", 0, 100)
    one, four = (resize(shard, {"workers": n, "reuse": False}) for n in (1, 4))
    assert shards(one)[0].read_bytes() == shards(four)[0].read_bytes()


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({}, "holds no tars and no images"),
        ({"image.mode": "stretch"}, "short_side"),
        ({"image.fill": [0, 0, 256]}, "image.fill"),
        ({"image.field": ".jpg"}, "follows a key's dot"),
    ],
)
def test_what_cannot_work_is_refused(resize, tmp_path, keys, complaint):
    with pytest.raises(Refused, match=complaint):
        resize(write_files(tmp_path / "in", {"notes.txt": b"x"}), keys)
    assert not (tmp_path / "outputs").exists()
