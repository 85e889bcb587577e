import re
import threading
from dataclasses import InitVar, dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydantic
import pytest

from runner import File
from runner.units.changes import PathState
from runner.units.fingerprint import fingerprint


def test_different_values_have_different_fingerprints():
    values = [1, 1.0, True, "1", b"1", None, "None", [1], (1,), {1}, [[1]], [1, 1], [[1], 1]]
    values += [[[1, 1]], {1: 1}, {"1": 1}, Path("1"), range(1), ["a,b"], ["a", "b"], "a\udcff"]
    values += [np.zeros(2000), np.zeros((2, 1000)), np.eye(1, 2000, 1000)[0], np.zeros(2000, int)]
    assert len(set(map(fingerprint, values))) == len(values)


@dataclass
class Scaled:
    k: InitVar[object]

    def __post_init__(self, k):
        self.scale = k

    @cached_property
    def table(self):
        return [1, 2]


class Slotted(Scaled):
    __slots__ = ("scale",)


class Private(pydantic.BaseModel, extra="allow"):
    _scale: object = 0

    @cached_property
    def table(self):
        return [1, 2]


def private(scale):
    (model := Private())._scale = scale
    return model


@pytest.mark.parametrize("make", [Scaled, Slotted, private, lambda scale: Private(scale=scale)])
def test_an_object_counts_by_all_that_it_holds_but_not_by_what_it_has_cached(make):
    scales = [1, 2, re.compile("a"), re.compile("b"), Scaled, Slotted, threading.Lock()]
    assert len({fingerprint(make(scale)) for scale in scales}) == len(scales)
    assert (used := make(1)).table == [1, 2]
    assert fingerprint(used) == fingerprint(make(1))


def test_objects_that_refer_to_each_other_have_a_fingerprint():
    def family(scale):
        members = [Scaled(scale) for _ in range(20)]
        for each in members:
            each.others = list(members)
        return members

    assert fingerprint(family(1)) == fingerprint(family(1)) != fingerprint(family(2))


def test_an_attribute_counts_by_content_and_not_by_its_order_in_memory():
    one, other = (SimpleNamespace(words=set(order)) for order in ([0, 8], [8, 0]))
    assert list(one.words) != list(other.words)
    assert fingerprint(Scaled(one)) == fingerprint(Scaled(other))


def test_an_attribute_that_is_not_pickled_does_not_count():
    class Timed(Scaled):
        def __getstate__(self):
            return {}

    assert fingerprint(Timed(1)) == fingerprint(Timed(2))


def test_in_an_attribute_a_file_counts_by_its_state_and_a_folder_by_its_path(tmp_path):
    (file := tmp_path / "words").write_text("a")
    values = [Scaled({"file": file, "pattern": re.compile(" ")}), Scaled(tmp_path)]
    before = [fingerprint(each, paths := PathState()) for each in values]
    file.write_text("bb")
    assert [fingerprint(each) == old for each, old in zip(values, before, strict=True)] == [0, 1]
    assert paths.check()


@pytest.mark.parametrize("kind", [Path, File.of, lambda path: path.parent])
def test_a_file_among_the_arguments_counts_by_its_state(tmp_path, kind):
    (file := tmp_path / "mean.npy").write_text("a")
    before = fingerprint({"mean": kind(file)})
    assert fingerprint({"mean": kind(file)}) == before
    file.write_text("bb")
    assert fingerprint({"mean": kind(file)}) != before


def test_a_path_counts_by_where_it_is_and_by_its_hidden_files_too(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
    empty = fingerprint(tmp_path / "cat")
    (tmp_path / "cat" / ".zarray").touch()
    assert len({empty, fingerprint(tmp_path / "cat"), fingerprint(tmp_path / "dog")}) == 3


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("?key=train", "?key=valid", False),
        ("?st=a", "?st=b", False),
        ("?id=1&sig=a", "?id=2&sig=a", False),
        ("?id=1&se=1&sig=a", "?id=1&se=2&sig=b", True),
        ("?Expires=1&Signature=a", "?Expires=2&Signature=b", True),
    ],
)
def test_a_url_counts_by_all_but_its_signature(one, other, same):
    first, second = (fingerprint(File(f"http://h/a{q}", "a", 1, "etag:1")) for q in (one, other))
    assert (first == second) == same
