"""Splits and labels in each layout. An image's bytes here are just its name."""

import gzip
import os
import random
import tarfile

import pytest

from runner import Failed, Refused
from runner_tasks.datasets.refs import Unusable, read, ref_to
from tests.support.datasets import (
    indexed,
    json_lines,
    labels,
    write_layouts,
    write_parquet,
)
from tests.support.pictures import write_files, write_tar


@pytest.fixture(params=["folder", "tar"])
def tree(request, tmp_path):
    """Makes a folder or a plain tar of these paths. One that ends with a slash is empty."""

    def make(*paths):
        root = write_files(tmp_path / "set", {p: p.encode() for p in paths if p[-1] != "/"})
        for path in paths:
            if path[-1] == "/":
                (root / path).mkdir()
        if request.param == "folder":
            return root
        with tarfile.open(tmp_path / "set.tar", "w") as tar:
            tar.add(root, "set")
        return tmp_path / "set.tar"

    return make


def named(source, **keys):
    return {data.decode(): label for data, label in labels(source, **keys).items()}


def warnings(source, **keys):
    return "\n".join(indexed(source, **keys).warnings)


@pytest.mark.parametrize("seed", range(3))
def test_every_layout_gives_the_same_labels_for_the_whole_and_for_each_split(tmp_path, seed):
    rng, names = random.Random(seed), ["Zebra", "ant", "bus", "test", "train"]
    samples = [("train", name, name.encode()) for name in names]
    samples += [(split, rng.choice(names), rng.randbytes(9)) for split in ["val", "test"] * 3]
    sources = write_layouts(tmp_path, samples)
    assert len(sources) == 9
    for layout, source in sources.items():
        for wanted in (None, "train", "val", "test"):
            expected = {d: names.index(c) for split, c, d in samples if wanted in (None, split)}
            assert labels(source, split=wanted) == expected, (layout, wanted)
        backwards = {data: 4 - names.index(name) for _, name, data in samples}
        assert labels(source, classes=names[::-1]) == backwards, layout
        assert indexed(source, split="val").classes == {name: n for n, name in enumerate(names)}
        with pytest.raises(Refused, match=r"split=dev is not there.*splits test, train, val"):
            indexed(source, split="dev")
        with pytest.raises(Refused, match=r"'ant' is not in data\.classes, which has Zebra, bus"):
            indexed(source, classes=[name for name in names if name != "ant"])


@pytest.mark.parametrize("other", ["val", "Valid", "VALIDATION"])
def test_splits_are_never_classes(tree, other):
    source = tree("Train/cat/a.jpg", "Train/dog/b.jpg", f"{other}/dog/c.jpg")
    index = indexed(source, split="val")
    assert (list(index.labels), index.classes) == ([1], {"cat": 0, "dog": 1})
    assert index.counts == [{"split": other.lower(), "class": "dog", "label": 1, "samples": 1}]
    assert index.summary.endswith("of which val is read; 2 classes, with labels from class folders")


@pytest.mark.parametrize(
    ("expected", "empty"),
    [
        ({"ant/a.jpg": 0, "cow/c.jpg": 2}, ["bee/"]),
        ({"ant/a.jpg": 0, "cow/c.jpg": 1}, [".git/", "__MACOSX/"]),
        ({"train/ant/a.jpg": 0, "val/cow/c.jpg": 2}, ["val/bee/"]),
        ({f"{n}/a.jpg": n for n in range(12)}, []),
        ({"bus/a.jpg": 0, "train/a.jpg": 1}, []),
        ({"bullet_train/a.jpg": 0, "cat/a.jpg": 1, "test_tube/a.jpg": 2}, []),
        ({"seg_train/a/1.jpg": 0, "seg_train/b/1.jpg": 1, "seg_test/b/1.jpg": 1}, []),
        ({"train/n1/images/a.jpg": 0, "train/n2/images/a.jpg": 1, "val/images/a.jpg": -1}, []),
        ({"train/a.jpg": -1, "test/b.jpg": -1}, []),
    ],
)
def test_class_folders_get_the_labels_that_people_expect(tree, expected, empty):
    assert named(tree(*expected, *empty)) == expected


def test_other_numeric_names_keep_the_order_of_text_with_a_warning(tree):
    source = tree("1/a.jpg", "2/a.jpg", "10/a.jpg")
    assert named(source) == {"1/a.jpg": 0, "10/a.jpg": 1, "2/a.jpg": 2}
    assert "not of numbers: 1, 10, 2" in warnings(source)
    assert named(source, classes=[1, 2, 10]) == {"1/a.jpg": 0, "2/a.jpg": 1, "10/a.jpg": 2}


def test_two_spellings_of_a_class_are_warned_of(tmp_path):
    write_files(tmp_path, {"a.jpg": b"a", "list.txt": b"a.jpg cat\na.jpg Cat"})
    assert "'Cat' and 'cat' are two classes" in warnings(tmp_path / "list.txt")


def test_a_tars_folders_tell_the_split_before_its_name_does(tmp_path):
    both = write_tar(tmp_path / "test.tar", {"train/a/1.jpg": b"1", "val/b/2.jpg": b"2"})
    assert labels(both, split="val") == {b"2": 1}
    alone = write_tar(tmp_path / "val.tar", {"bus/1.jpg": b"1", "train/2.jpg": b"2"})
    assert labels(alone, split="val") == {b"1": 0, b"2": 1}
    assert "numbered from val alone" in warnings(alone)


def test_classes_come_from_a_folder_of_classes_or_of_splits(tmp_path):
    write_files(
        tmp_path, {"train/ant/a.jpg": b"a", "val/cow/c.jpg": b"c", "train/notes/a.txt": b""}
    )
    (tmp_path / "train/bee").mkdir()
    assert labels(tmp_path / "val", classes=tmp_path) == {b"c": 2}
    assert indexed(tmp_path / "train", classes=tmp_path / "train").classes == {"ant": 0, "bee": 1}


def test_a_split_given_alone_is_warned_of_if_it_lacks_a_class(tmp_path):
    write_files(
        tmp_path, dict.fromkeys(["train/cat/a.jpg", "train/dog/a.jpg", "val/dog/a.jpg"], b"x")
    )
    warning = warnings(tmp_path / "val")
    assert all(word in warning for word in ("train has (cat)", "data.split=val", "data.classes="))
    assert not warnings(tmp_path / "train") + warnings(tmp_path / "val", classes=tmp_path / "train")
    write_files(tmp_path, {"val.txt": b"val/dog/a.jpg dog"})
    assert "numbered from val alone" in warnings(tmp_path / "val.txt")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("names.txt", b"\xef\xbb\xbfcow\r\n\r\nant \r\n"),
        ("classes.json", b'{"ant": 1, "cow": 0}'),
        ("list.json", b'["cow", "ant"]'),
        ("id2label.json", b'{"1": "ant", "0": "cow"}'),
    ],
)
def test_classes_come_from_a_file(tmp_path, name, content):
    write_files(tmp_path, {name: content, "set/ant/a.jpg": b"a"})
    assert labels(tmp_path / "set", classes=tmp_path / name) == {b"a": 1}


@pytest.mark.parametrize("stats", [True, False])
def test_img2datasets_folders_are_not_classes(tmp_path, stats):
    files = {}
    write_files(tmp_path / "set", {"00000_stats.json": b"{}"} if stats else {})
    for key, label in (("00000/000000012", 5), ("00001/000010000", 3)):
        notes = json_lines([{"original_width": 9, "grade": label}])
        files |= {f"{key}.jpg": key.encode(), f"{key}.txt": b"a", f"{key}.json": notes}
    for source in (write_files(tmp_path / "set", files), write_tar(tmp_path / "set.tar", files)):
        index = indexed(source)
        assert (list(index.labels), index.classes, index.warnings) == ([-1, -1], {}, [])
        assert index.summary.endswith("no sample has a label")
        assert list(indexed(source, label="json.grade").labels) == [5, 3]
        with pytest.raises(Refused, match=r"no sample has data\.label=kind; .* json\.grade"):
            indexed(source, label="kind")


def test_a_label_may_lie_in_any_field_or_deep_in_json(tmp_path):
    notes = json_lines([{"label": 4, "meta": {"kind": "cat"}}])
    files = {"a.jpg": b"a", "a.json": notes, "a.name": b"7\n"}
    for source in (write_files(tmp_path / "set", files), write_tar(tmp_path / "set.tar", files)):
        assert [labels(source, label=at)[b"a"] for at in (None, "name", "json.meta.kind")] == [
            4,
            7,
            0,
        ]


def test_ids_without_an_extension_take_a_template_and_are_not_guessed(tmp_path):
    write_files(
        tmp_path, {"l.csv": b"id,breed\n07,pug\nb,collie\n", "x/07.jpg": b"7", "x/b.jpg": b"b"}
    )
    keys = {"root": tmp_path / "x", "label": "breed"}
    for image in ("{id}.jpg", "{1}.jpg"):
        assert labels(tmp_path / "l.csv", image=image, **keys) == {b"7": 1, b"b": 0}
    with pytest.raises(Refused, match=r"data\.image and data\.label.*has id, breed"):
        indexed(tmp_path / "l.csv")
    with pytest.raises(Refused, match="names the column 'name', but the columns are id, breed"):
        indexed(tmp_path / "l.csv", image="{name}.jpg")


@pytest.mark.parametrize("gap", "\t, ")
def test_tiny_imagenets_table_needs_its_columns_named(tmp_path, gap):
    table = "a.JPEG n02 0 32 44 62\nb.JPEG n01 52 55 57 59\n".replace(" ", gap)
    write_files(tmp_path, {"t.txt": table.encode(), "a.JPEG": b"a", "b.JPEG": b"b"})
    assert labels(tmp_path / "t.txt", image=1, label=2) == {b"a": 1, b"b": 0}
    with pytest.raises(Refused, match=r"line 1 .*data\.image and data\.label"):
        indexed(tmp_path / "t.txt")


def test_other_columns_become_json_and_a_caption_txt(tmp_path):
    rows = [{"file_name": "a.jpg", "caption": 'one, "two"\n#three', "by": "é"}]
    text = 'file_name,caption,by\r\na.jpg,"one, ""two""\n#three",é\r\n'.encode()
    sources = [write_parquet(tmp_path / "t.parquet", rows)]
    for name, content in (("metadata.csv", text), ("metadata.jsonl", json_lines(rows))):
        folder = write_files(tmp_path / name[9:], {name: content, "a.jpg": b"a"})
        sources += [folder, folder / name]
    for source in sources:
        index = indexed(source, ["txt", "json"], root=tmp_path / "csv")
        assert (index.field(0, "txt"), index.field(0, "json")) == (rows[0]["caption"], {"by": "é"})
        assert (list(index.labels), index.warnings) == ([-1], [])


def test_metadata_names_a_row_without_an_image_and_an_image_without_a_row(tmp_path):
    rows = json_lines({"file_name": f"images/{name}.jpg", "text": name} for name in "ac")
    write_files(tmp_path, {"metadata.jsonl": rows, "images/a.jpg": b"a", "images/b.jpg": b"b"})
    index = indexed(tmp_path)
    assert (index[2].key, index[2].image) == ("images/c", Unusable("missing file"))
    assert "no row in metadata.jsonl: images/b.jpg" in index.warnings[0] and not index.classes


def test_paths_in_a_table_are_only_paths(tmp_path):
    paths = [f"pipe:touch {tmp_path}/ran", "*.jpg", "{a,b}.jpg", "a\0.jpg", "n" * 300, "a.jpg"]
    write_files(tmp_path, {"a.jpg": b"a", "t.jsonl": json_lines({"path": path} for path in paths)})
    *odd, last = indexed(tmp_path / "t.jsonl")
    assert [item.image for item in odd] == [Unusable("missing file")] * 5
    assert read(last.image) == b"a" and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("path,label,class\na.jpg,1,2\n", "any of label, class; name one with data.label"),
        ("left,right,label\na.jpg,a.jpg,2\n", "which of the columns left, right, label"),
        ('path,label,text\na.jpg,1,"open\na.jpg,2,b\n', "line 2 is not CSV"),
        ("path,label,by\na.jpg,1,me\n,2,me\n", "line 3 names no image"),
        ("path,label,by\na.jpg,0.5,me\n", "line 2 has the label '0.5'"),
        ('{"path": "a.jpg", "label": 1}\n{"path": "a.jpg", "label": [1]}', r"line 2 .*'\[1\]'"),
        ('{"path": "a.jpg"}\n{"path": \n', "line 2 should be one JSON object"),
    ],
)
def test_an_unclear_table_is_refused_with_the_place(tmp_path, text, complaint):
    write_files(tmp_path, {"a.jpg": b"a", "t.csv": text.encode()})
    with pytest.raises(Refused, match=rf"t\.csv: .*{complaint}"):
        indexed(tmp_path / "t.csv")


def test_parquet_keeps_its_own_order_of_classes_even_with_a_name_twice(tmp_path):
    rows = [{"image": {"bytes": b"%d" % n, "path": "a.jpg"}, "label": n} for n in (2, 0, 1, -1)]
    path = write_parquet(tmp_path / "a.parquet", rows, ["crane", "ant", "crane"])
    index = indexed(path, ["json"])
    assert list(index.labels) == [2, 0, 1, -1] and index.field(0, "json") == {"file_name": "a.jpg"}
    assert index.classes == {"crane (0)": 0, "ant": 1, "crane (2)": 2}
    assert "for 1 of 4 images: a_000003" in index.warnings[0]
    with pytest.raises(Refused, match="'kind', but the columns are image, label"):
        indexed(path, label="kind")


def test_parquet_without_the_images_bytes_is_a_table_of_paths(tmp_path):
    cells = [{"bytes": None, "path": "a.jpg"}, {"bytes": b"", "path": "a.jpg"}]
    path = write_parquet(
        tmp_path / "a.parquet", [{"image": c, "label": 1} for c in cells], ["x", "y"]
    )
    index = indexed(write_files(tmp_path, {"a.jpg": b"a"}) / path.name)
    assert (read(index[0].image), index[0].label, index.classes) == (b"a", 1, {"x": 0, "y": 1})


def test_damage_in_parquet_is_named(tmp_path):
    rows = [{"jpg": bytes([n]) * 500} for n in range(6)]
    options = {"row_group_size": 2, "compression": "none", "write_page_checksum": True}
    path = write_parquet(tmp_path / "a.parquet", rows, **options)
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b"\3" * 500, b"\7" * 500, 1))
    with pytest.raises(Failed, match=r"row group 2 of 3 in .*a\.parquet is damaged"):
        indexed(path)
    path.write_bytes(whole[:-100])
    with pytest.raises(Refused, match=r"a\.parquet is not a whole Parquet file"):
        indexed(path)


@pytest.mark.parametrize("same_time", [False, True])
def test_a_tar_that_is_replaced_after_indexing_is_an_error_with_its_name(tmp_path, same_time):
    path = write_tar(tmp_path / "a.tar", {"a.jpg": b"old"})
    [item], before = indexed(path), path.stat().st_mtime_ns
    assert read(item.image) == b"old"
    write_tar(path, {"b.jpg" if same_time else "a.jpg": b"new"})
    os.utime(path, ns=(before, before + (not same_time) * 10**9))
    with pytest.raises(Failed, match=r"a\.tar has changed"):
        read(item.image)


@pytest.mark.slow
def test_the_list_of_a_compressed_tar_may_be_larger_than_a_units_value(run_task, tmp_path):
    # Long names make 2,000 samples as large a list, 18 MB, as a quarter of a million with short.
    members = {f"{n:09000}.jpg": b"" for n in range(2000)}
    plain = write_tar(tmp_path / "a.tar", members).read_bytes()
    (path := tmp_path / "a.tar.gz").write_bytes(gzip.compress(plain, 1))
    record = run_task("cv_augment", {"data.in": path, "batch_size": 2000, "crop_size": 8})
    assert record.units["failed"] == 0 and record.metrics["read"] == 2000


def test_the_identity_follows_the_samples_and_not_their_place(tmp_path):
    files = {"cat/a.jpg": b"a", "dog/b.jpg": b"b"}
    one, moved = (indexed(write_files(tmp_path / name, files)).identity for name in "ab")
    assert (
        one == moved != indexed(write_files(tmp_path / "c", files | {"dog/b.jpg": b"bb"})).identity
    )


def test_hugging_faces_rows_are_references(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(b"file")
    rows = [{"bytes": b"own", "path": "a.jpg"}, {"image": {"bytes": None, "path": str(path)}}]
    assert [read(ref_to(row)) for row in rows] == [b"own", b"file"]
    with pytest.raises(TypeError, match="needs `bytes`"):
        ref_to({"picture": b"own"})
