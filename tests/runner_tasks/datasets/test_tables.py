"""Tables and trees that are easily misread. An image's bytes here are often just its name."""

import csv
import hashlib
import io
import random

import pytest

from runner import Refused
from runner_tasks.datasets.refs import read
from tests.support.datasets import indexed, labels, write_parquet
from tests.support.pictures import jpeg, write_files, write_tar
from tests.support.web_server import serving


def captions(folder, text):
    write_files(folder, {"a.jpg": b"a", "t.tsv": text.encode()})
    index = indexed(folder / "t.tsv", ["txt"])
    return [index.field(number, "txt") for number in range(len(index))]


@pytest.mark.parametrize("line", ["a.jpg\t{}\n", "{}\ta.jpg\n"])
def test_quotes_in_an_unquoted_tsv_swallow_no_row(tmp_path, line):
    rng, header = random.Random(0), line.replace("a.jpg", "path").format("caption")
    for _ in range(40):
        texts = rng.choices(['"open', 'close"', "plain", 'a 5" nail', '"so" it is'], k=6)
        assert captions(tmp_path, header + "".join(map(line.format, texts))) == texts


@pytest.mark.parametrize("separator", "\t,")
def test_a_quoted_caption_may_span_lines(tmp_path, separator):
    texts = ['one\n"two"\n\nthree', "plain", "see\nb.jpg"]
    rows = [("path", "caption"), *(("a.jpg", text) for text in texts)]
    csv.writer(stream := io.StringIO(), delimiter=separator).writerows(rows)
    assert captions(tmp_path, stream.getvalue()) == texts


def test_a_quote_that_would_swallow_rows_of_a_csv_is_named(tmp_path):
    with pytest.raises(Refused, match="line 2 is not CSV"):
        captions(tmp_path, 'path,caption\na.jpg,"open\na.jpg,plain\na.jpg,close"\n')


@pytest.mark.parametrize(
    "above", ["My pets, 2024\n", "Pets,,\n,,\n", "Image,Kind,Owner\n", "a\nb\n\n"]
)
@pytest.mark.parametrize("keys", [{}, {"label": "label"}])
def test_what_stands_above_the_header_is_skipped(tmp_path, above, keys):
    text = f"{above}path,label,by\na.jpg,dog,me\nb.jpg,cat,me\n"
    write_files(tmp_path, {"a.jpg": b"a", "b.jpg": b"b", "t.csv": text.encode()})
    assert labels(tmp_path / "t.csv", **keys) == {b"a": 1, b"b": 0}


def test_parquets_image_is_the_column_of_images_or_of_their_paths(tmp_path):
    photo = jpeg(20, 20)
    digest = hashlib.md5(photo).digest()
    write_files(tmp_path, {"a.jpg": photo})
    for row in ({"path": "a.jpg"}, {"path": b"a.jpg"}, {"image": b"a.jpg"}, {"content": photo}):
        path = write_parquet(tmp_path / "t.parquet", [{"hash": digest, **row, "label": 4}])
        assert labels(path) == {photo: 4}, row


def test_several_configs_are_refused_with_their_names(tmp_path):
    for size in ("160px", "320px"):
        write_parquet(tmp_path / f"hub/{size}/train-00000-of-00001.parquet", [{"jpg": b"a"}])
        write_parquet(tmp_path / f"converted/{size}/train/0000.parquet", [{"jpg": b"a"}])
        write_files(tmp_path / "folders" / size, {"train/cat/a.jpg": b"a", "train/dog/b.jpg": b"b"})
    for name in ("hub", "converted", "folders"):
        with pytest.raises(Refused, match=f"configs .*160px, 320px; .*{name}/160px"):
            indexed(tmp_path / name)
        assert indexed(tmp_path / name / "160px")[0].split == "train"
    for part in "ab":
        write_parquet(tmp_path / f"parts/train/{part}/0.parquet", [{"jpg": b"a"}])
    assert len(indexed(f"{tmp_path}/hub/*/*.parquet")) == len(indexed(tmp_path / "parts")) == 2


@pytest.mark.parametrize(
    ("paths", "splits"),
    [
        (["train/cat/a.jpg", "eval/dog/b.jpg"], ["train", "eval"]),
        (["data/train/cat/a.jpg", "data/test/dog/b.jpg"], ["train", "test"]),
        (["cat/train/a.jpg", "dog/test/b.jpg"], ["train", "test"]),
    ],
)
def test_splits_are_found_where_hugging_face_finds_them(tmp_path, paths, splits):
    files = dict(zip(paths, [b"cat", b"dog"], strict=True))
    for source in (write_files(tmp_path / "set", files), write_tar(tmp_path / "set.tar", files)):
        found = {read(item.image): (item.split, item.label) for item in indexed(source)}
        assert found == {b"cat": (splits[0], 0), b"dog": (splits[1], 1)}
    assert labels(tmp_path / "set", split="test") == {b"dog": 1}


def test_a_converted_datasets_splits_have_any_name(tmp_path):
    for split in ("train", "test", "extra"):
        write_parquet(tmp_path / f"default/{split}/0000.parquet", [{"jpg": split.encode()}])
    assert [item.split for item in indexed(tmp_path)] == ["extra", "test", "train"]
    assert labels(tmp_path, split="extra") == {b"extra": -1}


def test_metadata_gives_an_image_its_mask(tmp_path):
    table = b"image_file_name,mask_file_name\nimages/a.jpg,masks/a.png\n"
    write_files(tmp_path, {"metadata.csv": table, "images/a.jpg": b"a", "masks/a.png": b"mask"})
    for source in (tmp_path, tmp_path / "metadata.csv"):
        index = indexed(source, ["json"], masks=["mask"])
        assert ([read(item.image) for item in index], index.classes, index.warnings) == (
            [b"a"],
            {},
            [],
        )
        assert read(index.annotations(0).masks[0]) == b"mask"
        assert index.field(0, "json")["mask_fields"] == ["mask.png"]


@pytest.mark.parametrize("etags", [True, False])
def test_parquet_behind_a_url_is_read_as_it_is_now(tmp_path, etags):
    with serving() as server:
        server.etags, name = etags, "train-00000-of-00001.parquet"
        for image in (b"old", b"new", b"new"):
            path = write_parquet(tmp_path / name, [{"jpg": image, "label": 3}])
            server.objects[name] = path.read_bytes()
            [item] = index = indexed(server.url(name))
            assert (read(item.image), item.split, index.labels[0]) == (image, "train", 3)
        assert len(server.gets) == (2 if etags else 3)
