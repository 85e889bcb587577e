from pathlib import Path

import numpy as np
import pytest

from runner import File
from runner.units.fingerprint import fingerprint


def test_different_values_have_different_fingerprints():
    values = [1, 1.0, True, "1", b"1", None, "None", [1], (1,), {1}, [[1]], [1, 1], [[1], 1]]
    values += [[[1, 1]], {1: 1}, {"1": 1}, Path("1"), range(1), ["a,b"], ["a", "b"], "a\udcff"]
    values += [np.zeros(2000), np.zeros((2, 1000)), np.eye(1, 2000, 1000)[0], np.zeros(2000, int)]
    assert len(set(map(fingerprint, values))) == len(values)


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
