import io
import json
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from runner import Refused
from runner_tasks.femnist_reader import Femnist, demo
from runner_tasks.femnist_reader.sources import parse_name
from tests.support.leaf_files import leaf, oracle, parquet, plain, save
from tests.support.web_server import serving

pytestmark = pytest.mark.slow


@pytest.fixture
def convert(run_task):
    return lambda source, **keys: run_task("femnist_reader", {"data.in": source, **keys})


def checksums(record):
    assert record.status == "succeeded", record.error
    return {name: output["checksum"] for name, output in record.outputs.items()}


def packed(folder, kind):
    return Path(shutil.make_archive(folder.parent / "packed", kind, folder.parent, folder.name))


def test_the_real_files_read_as_json_load_reads_them(convert, shared):
    record = convert(shared / "data/femnist")
    expected = {"train_samples": 2137, "test_samples": 244, "writers": 15, "trainers": 3}
    assert record.metrics == expected | {"clients": 15}
    data = Femnist(record.path)
    assert data.trainers == [0, 5, 10]
    for trainer in data.trainers:
        train, test = (
            oracle(next(shared.glob(f"data/femnist/{split}/all_data_{trainer}_*")))
            for split in ("train", "test")
        )
        assert plain(data.test(trainer)()) == [each for own in test.values() for each in own]
        reader = data.train(trainer, 1, 1, False, seed=0)
        assert {tuple(plain(reader())) for _ in range(40)} == set(map(tuple, train.values()))
    assert {np.load(file).dtype.name for file in record.path.glob("arrays/*-x.npy")} == {"uint8"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("all_data_12_niid_05_keep_0_train_9.json", ("train", 12)),
        ("all_data_3_iid_01_05_keep_10_test_8.json", ("test", 3)),
        ("all_data_0_niid_0_test_9.json", ("test", 0)),
        ("all_data_7_keep_5_train_9.json", ("train", 7)),
        ("ALL_DATA_35_TRAIN_9.JSON", ("train", 35)),
        ("all_data_3.json", None),
        ("._all_data_3_train_9.json", None),
    ],
)
def test_the_name_gives_the_split_and_the_trainer(name, expected):
    assert parse_name(name) == expected


def test_stats_count_each_trainer_writer_and_class(convert, folder):
    record = convert(folder)
    stats = json.loads((record.path / "stats.json").read_text())
    expected = {"train_samples": 19, "test_samples": 3, "writers": 6, "trainers": 2, "clients": 4}
    assert record.metrics == expected
    assert [(row["name"], row["train"], row["test"]) for row in stats["clients"]] == [
        ("b", 5, 2), ("a", 3, 0), ("c", 7, 0), ("d", 4, 0)
    ]  # fmt: skip
    assert stats["trainers"] == [
        {"trainer": 0, "writers": 5, "train": 15, "test": 3},
        {"trainer": 10, "writers": 1, "train": 4, "test": 0},
    ]
    assert {"trainer": 0, "writer": "b", "train": 5, "test": 2} in stats["writers"]
    writers = [own for file in folder.glob("train/*") for own in oracle(file).values()]
    labels = Counter(label for own in writers for _, label in own)
    assert [row["train"] for row in stats["classes"]] == [labels[n] for n in range(62)]
    assert [stats["classes"][n]["character"] for n in (9, 10, 36, 61)] == [*"9Aaz"]
    with Image.open(record.path / "preview.png") as preview:
        first_glyph = np.asarray(preview.convert("L"))[13:68:2, 223:278:2]
    largest = leaf({"b": 5, "empty": 0, "a": 3, "c": 7}, 1)["user_data"]["c"]
    lowest_label = np.reshape(largest["x"][np.argmin(largest["y"])], (28, 28))
    assert np.array_equal(first_glyph, np.rint(lowest_label * 255))


def test_rounds_are_the_seeded_readers_and_sweeping_them_converts_nothing(convert, folder):
    convert(folder)
    keys = {"trainer_id": 0, "inner_step": 3, "batch_size": 4, "count_by_step": True, "seed": 7}
    record = convert(folder, rounds=5, **keys)
    assert record.units == {"computed": 0, "reused": 3, "failed": 0}
    reader = Femnist(record.path).train(**keys)
    writers = oracle(next(folder.glob("train/all_data_0_*")))
    for number in range(5):
        with np.load(record.path / f"rounds/{number:04}.npz") as round_:
            samples = plain(zip(round_["x"], round_["y"], strict=True))
            assert samples == plain(reader()) == (writers[str(round_["writer"])] * 4)[:12]


@pytest.mark.parametrize("kind", ["gztar", "tar", "zip"])
def test_an_archive_gives_the_folders_bytes_and_is_reused(convert, folder, kind):
    (folder / "train/._all_data_0_train_9.json").write_text("junk from macOS")
    archive = packed(folder, kind)
    assert checksums(convert(archive)) == checksums(convert(folder))
    assert convert(archive, trainer_id=10).units["computed"] == 0


def test_a_url_is_downloaded_once(convert, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "cache"))
    with serving() as server:
        server.objects["get"] = packed(folder, "gztar").read_bytes()
        first, second = (convert(server.url("get?id=3")) for _ in "12")
    assert checksums(first) == checksums(convert(folder))
    assert (len(server.gets), second.units["computed"]) == (1, 0)


def test_an_archives_members_write_nothing_anywhere(convert, tmp_path):
    text = json.dumps(leaf({"a": 2})).encode()
    with tarfile.open(archive := tmp_path / "odd.tgz", "w:gz") as tar:
        for name in ("../../../all_data_1_train_9.json", f"{tmp_path}/all_data_2_train_9.json"):
            (entry := tarfile.TarInfo(name)).size = len(text)
            tar.addfile(entry, io.BytesIO(text))
        link = tarfile.TarInfo("all_data_3_train_9.json")
        link.type, link.linkname = tarfile.SYMTYPE, str(archive)
        tar.addfile(link)
    assert Femnist(convert(archive).path).trainers == [1, 2]
    assert not list(tmp_path.rglob("all_data_*"))


@pytest.mark.parametrize(
    "spoil", [lambda gz: gz[: len(gz) // 2], lambda gz: gz[:-8] + b"CRC!" + gz[-4:]]
)
def test_a_cut_or_damaged_tar_gz_fails_by_name(convert, folder, spoil):
    archive = packed(folder, "gztar")
    archive.write_bytes(spoil(archive.read_bytes()))
    assert "packed.tar.gz is cut short" in convert(archive).error


def test_a_tar_cut_between_members_fails_and_a_cut_zip_is_refused(convert, folder):
    archive = packed(folder, "tar")
    with tarfile.open(archive) as tar:
        archive.write_bytes(archive.read_bytes()[: tar.getmembers()[-1].offset])
    assert "packed.tar is cut short" in convert(archive).error
    archive = packed(folder, "zip")
    archive.write_bytes(archive.read_bytes()[:-50])
    with pytest.raises(Refused, match=r"packed\.zip is cut short"):
        convert(archive)


def test_a_bad_file_fails_by_name_and_the_others_are_kept_for_next_time(convert, folder):
    bad = save(folder, "train", 5, leaf({"w": 2}) | {"num_samples": [3]})
    record = convert(folder)
    assert f"{bad}: writer w: num_samples says 3 but there are 2" in record.error
    assert not (record.path / "index.json").exists()
    save(folder, "train", 5, leaf({"w": 2}))
    assert convert(folder).units == {"computed": 1, "reused": 3, "failed": 0}


def test_one_file_with_other_pixels_is_stored_as_float32(convert, tmp_path):
    document = leaf({"a": 2, "b": 2})
    document["user_data"]["b"]["x"][1][0] = 1.5
    record = convert(file := save(tmp_path, "test", 4, document))
    assert plain(Femnist(record.path).test(4)()) == oracle(file)["a"] + oracle(file)["b"]
    assert "pixels outside 0..1" in (record.path / "run.log").read_text()


def test_an_unknown_trainer_lists_the_known_ones(convert, folder):
    with pytest.raises(Refused, match="trainer_id 3 has no train file; known trainers: 0, 10"):
        convert(folder, trainer_id=3)
    assert "known trainers: 0, 10" in convert(packed(folder, "gztar"), trainer_id=3).error


def test_files_that_are_not_one_leaf_set_are_named(convert, folder):
    (folder / "train/copy (1).json").write_text("{}")
    assert "left out" in (convert(folder).path / "run.log").read_text()
    with pytest.raises(Refused, match="neither a LEAF file nor"):
        convert(folder / "train/copy (1).json")
    save(folder, "train", 10, leaf({"d": 1}), spelling="_iid_01_05")
    with pytest.raises(Refused, match="trainer 10 has two train files"):
        convert(folder)


def test_the_demos_writers_are_labelled_as_generated(run_task, tmp_path):
    data = Femnist(run_task("femnist_reader", demo.samples(tmp_path)).path)
    assert {name.partition("_")[0] for name in data.writers(1)} == {"generated"}


def test_renamed_files_are_read_by_content_from_a_folder_or_an_archive(convert, folder, tmp_path):
    next(folder.glob("train/all_data_10_*")).unlink()
    expected = checksums(convert(folder))
    for split in ("train", "test"):
        next(folder.glob(f"{split}/*")).rename(folder / f"my{split}.json")
    (folder / "info.json").write_text('{"num_samples": 18}')
    assert checksums(convert(folder)) == expected == checksums(convert(packed(folder, "gztar")))


def test_parquet_gives_the_bytes_that_json_gives(convert, shared, tmp_path):
    source = next(shared.glob("data/femnist/train/all_data_0_*"))
    table = parquet(tmp_path / "femnist62.parquet", json.loads(source.read_bytes()))
    assert checksums(convert(table)) == checksums(convert(source))


def test_a_test_fraction_splits_each_writer_by_the_seed(convert, tmp_path):
    file = save(tmp_path / "in", "train", 2, leaf({"a": 20, "one": 1, "none": 0, "b": 9}))
    record = convert(file, test_fraction=0.3)
    data, everything = Femnist(record.path), oracle(file)
    for name, held in (("a", 6), ("one", 0), ("b", 3)):
        train, test = (plain(zip(*data.client(name, s), strict=True)) for s in ("train", "test"))
        assert len(test) == held and train == [s for s in everything[name] if s not in test]
        assert test == [sample for sample in everything[name] if sample not in train]
    assert len(list(data.test(2)())) == record.metrics["test_samples"] == 9
    other = convert(file, test_fraction=0.3, seed=1)
    assert other.units == {"computed": 1, "reused": 1, "failed": 0}
    assert checksums(other)["arrays"] != checksums(record)["arrays"]
    save(tmp_path / "in", "test", 2, leaf({"a": 1}))
    with pytest.raises(Refused, match="test_fraction is for data without a test split"):
        convert(tmp_path / "in", test_fraction=0.3)


def test_a_new_partition_converts_nothing_and_deals_every_sample_once(convert, folder):
    save(folder, "train", 5, leaf({"a": 2}, 4))
    files = {split: sorted(folder.glob(f"{split}/*")) for split in ("train", "test")}
    record = convert(folder)
    data = Femnist(record.path)
    assert (data.partition, data.clients) == ("writer", ["b", "a", "c", "d"])
    merged = oracle(files["train"][0])["a"] + oracle(files["train"][2])["a"]
    assert plain(zip(*data.client(1), strict=True)) == merged
    for partition in ("iid", "dirichlet"):
        record = convert(folder, partition=partition, clients=6)
        data = Femnist(record.path)
        assert (record.units["computed"], data.partition, len(data.clients)) == (0, partition, 6)
        for split, own in files.items():
            dealt = [s for i in range(6) for s in plain(zip(*data.client(i, split), strict=True))]
            given = [s for file in own for samples in oracle(file).values() for s in samples]
            assert sorted(dealt) == sorted(given)
    failed = convert(folder, partition="iid", clients=22)
    assert "clients=22 is more than the 21 training samples" in failed.error
    assert not (failed.path / "index.json").exists()


def test_keys_that_would_do_nothing_are_warned_of(convert, folder):
    log = (convert(folder, rounds=3, alpha=0.1).path / "run.log").read_text()
    assert "rounds has no effect without trainer_id" in log and "alpha has no effect" in log
    used = convert(folder, rounds=3, trainer_id=0, alpha=0.1, partition="dirichlet")
    assert "no effect" not in (used.path / "run.log").read_text()
