import csv
import io
import random

import pytest

from runner import Input, Refused
from runner_tasks.cv_augment.catalog import catalog_of
from runner_tasks.cv_augment.lists import labels_of, parse_list
from tests.runner_tasks.pictures import write_files

ROWS = [("cats/a.jpg", 3), ("my photos/b 2.JPEG", 0), ("é, 1.png", 12)]


def spelt(line="{} {}", end="\n", start=""):
    return start + "".join(line.format(*row) + end for row in ROWS)


@pytest.fixture
def read(tmp_path):
    write_files(tmp_path, {path: b"x" for path, _ in ROWS})

    def read(text):
        (tmp_path / "list.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        items = catalog_of(Input(tmp_path / "list.txt")).items({})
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


def test_what_the_csv_module_writes_is_read():
    chance = random.Random(0)
    for delimiter in " \t,;|" * 20:
        names = ["a" + "".join(chance.choices('ab1 ,;".é', k=6)) + ".jpg" for _ in range(5)]
        rows = [(name, str(chance.randrange(1000))) for name in names]
        csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows(rows)
        assert [line[1:] for line in parse_list(stream.getvalue())] == rows


def test_labels_may_be_names_or_absent():
    lines = list(parse_list("a.jpg white shark\nb 1.jpg\nc.jpg,hen\nd.jpg hen"))
    assert labels_of(lines) == ([1, -1, 0, 0], {"hen": 0, "white shark": 1})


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
