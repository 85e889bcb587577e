"""Layouts that other packages add."""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path
from zipfile import ZipFile

import pytest

import runner_tasks
from runner import Failed, Refused
from tests.support.added_parts import write_part
from tests.support.datasets import indexed, labels, write_parquet
from tests.support.pictures import jpeg, write_files

ALBUMS = """
from zipfile import ZipFile
from runner_tasks.datasets import Entry, Layout

class Albums(Layout):
    def claim(self, files):
        return [file for file in files if file.name.endswith(".album")]

    def entries(self, files):
        for file in files:
            for name in ZipFile(file.path).namelist():
                yield Entry(name, file, label=name.split("/")[0], fields={"note": b"listed"})

    def read(self, file, keys):
        return [{"jpg": ZipFile(file.path).read(key), "txt": b"first"} for key in keys]
"""
A, B, C = (jpeg(seed=seed) for seed in range(3))


@pytest.fixture
def add(tmp_path, add_to_path):
    packages = []

    def add(source=ALBUMS, package="albums"):
        packages.append(package)
        file = write_part(tmp_path / package, "runner_layouts", package[:-1], source, "Albums")
        add_to_path(file.parent)
        return file

    yield add
    for package in packages:
        for module in (package, f"{package}_part"):
            sys.modules.pop(module, None)


def write_album(path, members):
    path.parent.mkdir(exist_ok=True)
    with ZipFile(path, "w") as album:
        for name, data in members.items():
            album.writestr(name, data)


@pytest.fixture
def pets(tmp_path):
    write_album(tmp_path / "pets/train.album", {"dog/a.1": A, "cat/b": B})
    write_album(tmp_path / "pets/val.album", {"dog/a.1": C})
    return tmp_path / "pets"


def resized(cli, source, **options):
    """Returns the run's counts of units, and the members of its shards."""
    done = cli("task=wds_resize", f"data.in={source}", "workers=1", **options)
    assert done.returncode == 0, done.stderr
    run, members = cli.cwd / done.stdout.strip(), {}
    for shard in run.glob("shards/*.tar"):
        with tarfile.open(shard) as tar:
            members |= {each.name: tar.extractfile(each).read() for each in tar}
    units = json.loads((run / "run.json").read_text())["units"]
    return (units["computed"], units["reused"]), members


def test_its_samples_get_keys_labels_splits_and_fields(add, pets):
    add()
    index = indexed(pets, ["txt", "note"])
    assert [(item.source.name, item.key, item.label, item.split) for item in index] == [
        ("train.album", "dog/a_1", 1, "train"),
        ("train.album", "cat/b", 0, "train"),
        ("val.album", "dog/a_1_2", 1, "val"),
    ]
    assert (index.field(2, "txt"), index.field(2, "note")) == ("first", b"listed")
    assert labels(pets, split="validation") == {C: 1}
    assert labels(pets, classes=["dog", "cat"]) == {A: 0, B: 1, C: 0}


def test_it_goes_before_ours_and_what_it_leaves_is_named(add, pets):
    add()
    write_files(pets, {"cover.jpg": A})
    index = indexed(pets)
    assert len(index) == 3
    assert index.warnings == [f"the layout album leaves out 1 file: {pets}/cover.jpg"]


def test_files_of_one_sample_each_share_a_unit(add, cli, tmp_path):
    add()
    for number, data in enumerate([A, b"no image", C]):
        write_album(tmp_path / f"singles/{number}.album", {f"cat/{number}": data})
    assert resized(cli, tmp_path / "singles")[0] == (1, 0)
    assert "1.album" in (tmp_path / "outputs/wds_resize/v0001/rejected.jsonl").read_text()


def test_a_change_to_its_file_or_its_code_computes_again(add, cli, pets):
    module = add()
    assert resized(cli, pets)[0] == (2, 0)
    write_album(pets / "val.album", {"dog/a.1": B})
    assert resized(cli, pets)[0] == (1, 1)
    module.write_text(ALBUMS.replace("first", "second"))
    units, members = resized(cli, pets)
    assert (units, members["cat/b.txt"], members["cat/b.cls"]) == ((2, 0), b"second", b"0")


def test_a_change_to_the_code_that_reads_a_layout_of_ours_computes_again(cli, tmp_path):
    ours = shutil.copytree(Path(runner_tasks.__file__).parent, tmp_path / "code/runner_tasks")
    options = {"env": os.environ | {"PYTHONPATH": str(ours.parent)}}
    table = write_parquet(tmp_path / "pets.parquet", [{"jpg": A}])
    assert [resized(cli, table, **options)[0] for _ in range(2)] == [(1, 0), (0, 1)]
    with (ours / "datasets/parquet.py").open("a") as module:
        module.write("EDITED = True\n")
    assert resized(cli, table, **options)[0] == (1, 0)


def test_two_that_claim_one_input_are_refused(add, pets):
    add()
    add(package="books")
    with pytest.raises(Refused, match="album of albums and book of books each claim"):
        indexed(pets)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import absent_library", "absent_library"),
        ("Albums = 3", "subclass"),
        (ALBUMS.replace("file.name", "file.title"), "AttributeError"),
    ],
    ids=["import", "type", "claim"],
)
def test_a_broken_one_is_a_warning_and_disables_only_itself(add, pets, tmp_path, source, words):
    add(source, "books")
    [warning] = indexed(write_files(tmp_path / "photos", {"cat/a.jpg": A})).warnings
    assert warning.startswith("the layout book is left out") and words in warning
    with pytest.raises(Refused, match=f"(?s)holds no tars and no images.*{words}"):
        indexed(pets)
    add()
    assert labels(pets) == {A: 1, B: 0, C: 1}


@pytest.mark.parametrize(
    ("old", "new", "error", "words"),
    [
        ("in keys]", "in keys[1:]]", Failed, "one dict for each key"),
        ("in keys]", "in keys * 2]", Failed, "one dict for each key"),
        ('b"first"', '"first"', Failed, "'txt' of dog/a.1 must be bytes"),
        ('name.split("/")[0]', "0.5", Refused, "0.5 of dog/a.1 must be a whole number"),
        ("Entry(name,", "Entry(name.encode(),", Refused, "must be text"),
        ("name, file,", "name, file.path,", Refused, "must be a runner.File"),
        ("namelist()", "namelist()[:0]", Refused, "finds no samples"),
    ],
)
def test_a_mistake_in_it_is_named(add, pets, old, new, error, words):
    add(ALBUMS.replace(old, new))
    with pytest.raises(error, match=words):
        indexed(pets)


def test_a_key_that_it_would_ignore_is_refused(add, pets):
    add()
    with pytest.raises(Refused, match=r"album takes no data\.label"):
        indexed(pets, label="breed")
