"""Splits that stay apart, and pictures that are there twice."""

import json

import pytest

from tests.support.datasets import indexed
from tests.support.pictures import encoded, jpeg, opened, write_files, write_tar
from tests.support.resized_shards import log, rows, stored

pytestmark = pytest.mark.slow

A, B, C, D = (jpeg(160, 120, seed) for seed in range(4))
FILES = {
    "train/cat/a.jpg": A,
    "train/cat/b.jpg": B,
    "train/cat/bad.jpg": b"",
    "train/cat/c.jpg": C,
    "train/dog/b.jpg": B,
    "train/dog/d.jpg": D,
    "val/cat/a.jpg": A,
    "val/cat/c.jpg": encoded(opened(C).resize((100, 75)), quality=70),
}


def keys_by_folder(record):
    found = {}
    for folder in sorted((record.path / "shards").iterdir()):
        sizes = json.loads((folder / "sizes.json").read_text())
        found[folder.name] = sorted(stored(*(folder / name for name in sizes)))
        assert sum(sizes.values()) == len(found[folder.name]) and (folder / "index.json").exists()
    return found


def figures(record):
    return [
        record.metrics.get(name) for name in ("read", "written", "duplicates", "leaked", "dropped")
    ]


@pytest.mark.parametrize("write", [write_files, write_tar])
def test_duplicates_are_counted_listed_and_dropped_across_units(run_task, tmp_path, write):
    keys = {"data.in": write(tmp_path / "in.tar", FILES), "shards.max_samples": 3, "workers": 1}
    plain = run_task("wds_resize", keys)
    assert figures(plain) == [8, 7, 2, 1, None]
    assert "mix the splits train, val; shards.by_split=true" in log(plain)
    listed = rows(plain, "duplicates.jsonl")
    assert [
        (r["key"], r["class"], r["other_key"], r["other_class"], r["leaked"]) for r in listed
    ] == [
        ("train/cat/a", "cat", "val/cat/a", "cat", True),
        ("train/dog/b", "dog", "train/cat/b", "cat", False),
    ]
    assert listed[1]["source"].endswith(
        "in.tar/train/dog/b.jpg" if write is write_files else "in.tar"
    )

    apart = run_task("wds_resize", keys | {"shards.by_split": True, "shards.shuffle": True})
    assert figures(apart) == figures(plain) and "images_per_s" not in apart.metrics
    assert "mix the splits" not in log(apart)
    good = [name.removesuffix(".jpg") for name, data in FILES.items() if data]
    assert keys_by_folder(apart) == {"train": good[:5], "val": good[5:]}
    assert len(indexed(apart.path, split="val")) == 2

    keys |= {"shards.by_split": True, "duplicates.near": True, "duplicates.drop": True}
    clean = run_task("wds_resize", keys)
    assert figures(clean) == [8, 4, 0, 0, 3]
    assert keys_by_folder(clean) == {"train": ["train/cat/b", "train/dog/d"], "val": good[5:]}
    assert [row["kind"] for row in rows(clean, "duplicates.jsonl")] == ["equal", "near", "equal"]
    assert sum(row["samples"] for row in rows(clean, "counts.jsonl")) == 4
    others = run_task("wds_resize", keys | {"workers": 3, "reuse": False})
    for name in ("shards", "duplicates", "pairs"):
        assert others.outputs[name]["checksum"] == clean.outputs[name]["checksum"]


def test_a_leak_fails_a_requirement_and_a_splits_name_stays_one_folder(cli, tmp_path):
    table = b"path,label,split\na.jpg,0,Train\na.jpg,0,../up\nb.jpg,0,\n"
    write_files(tmp_path, {"a.jpg": A, "b.jpg": B, "t.csv": table})
    result = cli("task=wds_resize", "data.in=t.csv", "shards.by_split=true", "require=leaked==0")
    assert result.returncode and "1 in another split" in result.stderr
    folders = (tmp_path / "outputs/wds_resize/v0001/shards").iterdir()
    assert sorted(folder.name for folder in folders) == ["%2E%2E%2Fup", "no_split", "train"]
