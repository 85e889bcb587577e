"""Lists of `path label` lines, as people save them."""

import csv
import io
import random

import pytest

from runner import Refused
from tests.support.datasets import indexed
from tests.support.pictures import write_files

ROWS = [("cats/a.jpg", 3), ("my photos/b 2.JPEG", 0), ("é, 1.png", 12)]


def spelt(line="{} {}", end="\n", start=""):
    return start + "".join(line.format(*row) + end for row in ROWS)


@pytest.fixture
def read(tmp_path):
    write_files(tmp_path, {path: b"x" for path, _ in ROWS})

    def read(text):
        (tmp_path / "list.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        items = indexed(tmp_path / "list.txt")
        return [(str(item.source.path.relative_to(tmp_path)), item.label) for item in items]

    return read


@pytest.mark.parametrize(
    "text",
    [
        spelt(),
        spelt().rstrip(),
        spelt(end="\r\n", start="\ufeff"),
        spelt(end="\r"),
        spelt(end="\n\n \n", start="\n# made in 2024\n"),
        spelt("{}\t{}", start="Path\tLabel\n"),
        spelt("{},{}", start="\ufefffile name,class id\r\n", end="\r\n,\r\n"),
        spelt("{};{};;"),
        spelt("  {} ,  {}.0 "),
        spelt('"{}","{}"', start='"path","label"\n'),
        spelt("./{} {:03}"),
        spelt("{} {:.3e}"),
        spelt('{1},"{0}"', start="Label,Image Path\n"),
        spelt('7,"{}",{},train', start=",filename,class_id,split\n"),
        spelt().replace("/", "\\"),
    ],
)
def test_every_usual_spelling_reads_as_the_clean_one(read, text):
    assert read(text) == ROWS


def test_what_the_csv_module_writes_is_read(read, tmp_path):
    chance = random.Random(0)
    for delimiter in " \t,;|" * 20:
        names = ["a" + "".join(chance.choices('ab1 ,;".é', k=6)) + ".jpg" for _ in range(5)]
        rows = [(name, str(chance.randrange(1000))) for name in names]
        csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows(rows)
        write_files(tmp_path, dict.fromkeys(names, b"x"))
        assert read(stream.getvalue()) == [(name, int(label)) for name, label in rows]


def test_labels_may_be_names_or_absent(tmp_path):
    lines = b"a.jpg white shark\nb 1.jpg\nc.jpg,hen\nd.jpg hen"
    index = indexed(write_files(tmp_path, {"a.jpg": b"x", "list.txt": lines}) / "list.txt")
    assert (list(index.labels), index.classes) == ([1, -1, 0, 0], {"hen": 0, "white shark": 1})


@pytest.mark.parametrize("first", ["#1.jpg", "image", "path", "scan.dcm"])
@pytest.mark.parametrize("gap", [" ", ","])
def test_a_first_line_like_a_header_or_a_comment_is_data_if_its_image_exists(
    read, tmp_path, first, gap
):
    text = f"{first}{gap}label\ncats/a.jpg{gap}cat\n"
    assert read(text) == [("cats/a.jpg", 0)]
    (tmp_path / first).write_bytes(b"x")
    assert read(text) == [(first, 1), ("cats/a.jpg", 0)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (spelt() + "and so on\n", "line 4 should be a path and a label"),
        (spelt() + "cats/a.jpg dog\n", "line 4 has the label 'dog'"),
        (spelt("{} {} 7"), "line 1 has the label '3 7'"),
        (spelt("{} {}.5"), "line 1 has the label '3.5'"),
        (spelt("{},{},train"), "line 1 has the label '3,train'"),
        (spelt("{1},{0}"), "line 1 stands for .*Paths come first"),
        (spelt("{1},{0}", start="label,path\n"), "line 4 should be the header's 2 columns"),
        ("a" * 9000, "line 1 has over 8,192 characters"),
        (spelt().encode("utf-16"), "UTF-8"),
        ("path,label\n", "lists no images"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(read, text, complaint):
    with pytest.raises(Refused, match=rf"list\.txt.*{complaint}"):
        read(text)


def test_a_second_header_of_types_is_no_row(read):
    header = "file,label,split\r\n\r\nstring,category,string\r\n"
    assert read(spelt('"{}",{},train', start=header)) == ROWS
