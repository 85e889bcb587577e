import numpy as np
import pytest

from runner import Failed, File
from runner_tasks.femnist_reader import parquet as reader
from runner_tasks.femnist_reader.convert import convert
from runner_tasks.femnist_reader.sources import DataFile
from tests.support.leaf_files import leaf, parquet, png

DOCUMENT = leaf({"b": 3, "a": 3})


def converted(path):
    result = convert(DataFile(File.of(path)), path.parent)
    return result, np.load(path.parent / "x.npy"), np.load(path.parent / "y.npy")


@pytest.mark.parametrize("bare", [False, True])
def test_interleaved_writers_are_gathered_in_the_order_of_their_first_rows(
    tmp_path, monkeypatch, bare
):
    def change(rows):
        mixed = [rows[n] for n in (0, 3, 4, 1, 5, 2)]
        return [row | {"image": row["image"]["bytes"]} for row in mixed] if bare else mixed

    monkeypatch.setattr(reader, "_ROWS_AT_ONCE", 4)
    result, x, y = converted(parquet(tmp_path / "a.parquet", DOCUMENT, change))
    b, a = DOCUMENT["user_data"].values()
    assert (result.writers, result.samples) == (["b", "a"], [3, 3])
    assert np.array_equal(x / 255, b["x"] + a["x"]) and y.tolist() == b["y"] + a["y"]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"character": 62}, "row 4 has the character 62"),
        ({"character": None}, "row 4 has no character"),
        ({"character": 0.5}, "character holds double"),
        ({"writer_id": None}, "row 4 has no writer_id"),
        ({"image": None}, "row 4 has no encoded image"),
        ({"image": {"bytes": None, "path": "a.png"}}, "row 4 has no encoded image"),
        ({"image": {"bytes": b"<html>"}}, "the image in row 4 is damaged"),
        ({"image": {"bytes": png(np.ones(64), 16)}}, "row 4 is 16×4, not 28×28"),
    ],
)
def test_a_bad_row_is_named(tmp_path, fault, complaint):
    path = parquet(tmp_path / "a.parquet", DOCUMENT, lambda r: [*r[:4], r[4] | fault, r[5]])
    with pytest.raises(Failed, match=rf"a\.parquet: .*{complaint}"):
        converted(path)


def test_another_table_or_a_cut_one_is_named(tmp_path):
    path = parquet(tmp_path / "a.parquet", DOCUMENT, lambda _: [{"image": b"", "label": 1}])
    with pytest.raises(Failed, match="no column writer_id, only image, label"):
        converted(path)
    path.write_bytes(parquet(path, DOCUMENT).read_bytes()[:-100])
    with pytest.raises(Failed, match="cut short or damaged"):
        converted(path)
