"""Our tar reader and writer, against tarfile."""

import gzip
import random
import tarfile

import pytest

from runner import Failed, File, Input
from runner_tasks.shards import samples
from runner_tasks.shards.samples import Field, Sample, read_samples
from runner_tasks.shards.tar import open_archive
from runner_tasks.shards.writer import write_shards
from tests.support.pictures import write_tar

APART = {"a.jpg": b"1", "b.jpg": b"2", "a.txt": b"3", "b.txt": b"4"}
WHOLE = {"a": {"jpg": b"1", "txt": b"3"}, "b": {"jpg": b"2", "txt": b"4"}}


def read(path, piped=False):
    [file] = Input(f"pipe:cat '{path}'").files() if piped else [File.of(path)]
    with open_archive(file) as archive:
        return {
            sample.key: sample.fault.reason
            if sample.fault
            else {field.name: field.data for field in sample.fields}
            for sample in read_samples(archive)
        }


def random_samples(chance):
    def name():
        return "".join(chance.choices("ab -é漢" if chance.random() < 0.3 else "ab", k=length))

    found = {}
    for number in range(40):
        length = chance.choice([1, 20, 47, 94, 130])
        sizes = chance.choices([0, 1, 511, 512, 513, 3000], k=2)
        key = "/".join([*(name() for _ in range(chance.randint(0, 2))), f"{name()}{number}"])
        found[key] = {"jpg": chance.randbytes(sizes[0]), "seg.png": chance.randbytes(sizes[1])}
    return found


def flat(found):
    return {f"{key}.{name}": data for key in found for name, data in found[key].items()}


@pytest.mark.parametrize("kind", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
@pytest.mark.parametrize("piped", [False, True])
def test_what_tarfile_writes_is_read(tmp_path, kind, mode, piped):
    expected = random_samples(random.Random(mode))
    path = write_tar(tmp_path / "a.tar", flat(expected), mode, format=kind)
    assert list(read(path, piped).items()) == list(expected.items())


def test_what_is_written_is_ustar_with_pax_only_where_a_name_needs_it(tmp_path):
    expected = random_samples(random.Random(0))
    given = [Sample(key, [Field(*f) for f in fields.items()]) for key, fields in expected.items()]
    [shard] = write_shards(given, tmp_path, 100)
    assert (shard.samples, shard.size) == (40, (tmp_path / shard.name).stat().st_size)
    with tarfile.open(tmp_path / shard.name) as tar:
        assert {each.name: tar.extractfile(each).read() for each in tar} == flat(expected)
        assert {(m.mtime, m.uid, m.gid, m.uname, m.mode) for m in tar} == {(0, 0, 0, "", 0o644)}
        assert not any(m.pax_headers for m in tar if len(m.name.encode()) <= 100)
    assert read(tmp_path / shard.name) == expected


@pytest.mark.parametrize("held", [2, 10_000])
def test_members_that_lie_apart_are_joined(tmp_path, monkeypatch, held):
    monkeypatch.setattr(samples, "_MEMBERS_HELD", held)
    assert read(write_tar(tmp_path / "a.tar", APART)) == WHOLE
    assert read(write_tar(tmp_path / "a.tgz", APART, "w:gz")) == WHOLE
    assert read(write_tar(tmp_path / "b.tar", flat(WHOLE))) == WHOLE


def test_a_stream_with_members_apart_says_to_sort_it(tmp_path):
    with pytest.raises(Failed, match=r"'a' apart.*--sort=name"):
        read(write_tar(tmp_path / "a.tar", APART), piped=True)


def test_junk_is_ignored(tmp_path):
    junk = ["./._a.jpg", "./.DS_Store", "__MACOSX/a.jpg", "Thumbs.db", "README", "__meta__/a.txt"]
    members = {"./": None, "./a.jpg": b"1", **dict.fromkeys(junk, b"x"), "./a.txt": b"3"}
    assert read(write_tar(tmp_path / "a.tar", members)) == {"a": WHOLE["a"]}


def test_a_field_given_twice_rejects_only_its_sample(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("a.jpg", b"1"), ("a.JPG", b"2"), ("b.jpg", b"3")])
    assert read(path) == {"a": "duplicate field", "b": {"jpg": b"3"}}


def test_a_link_is_not_taken_for_an_empty_file(tmp_path):
    (tmp_path / "a.jpg").symlink_to("elsewhere.jpg")
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(tmp_path / "a.jpg", "a.jpg")
    assert read(tmp_path / "a.tar") == {"a": "link instead of a file"}


def test_tars_joined_with_cat_are_read_to_the_end(tmp_path):
    parts = [write_tar(tmp_path / key, flat({key: WHOLE[key]})).read_bytes() for key in WHOLE]
    (tmp_path / "both.tar").write_bytes(b"".join(parts))
    assert read(tmp_path / "both.tar") == WHOLE


@pytest.mark.parametrize("piped", [False, True])
def test_a_cut_anywhere_fails_by_name(tmp_path, piped):
    whole = write_tar(path := tmp_path / "cut.tar", flat(WHOLE)).read_bytes()
    cuts = [whole[:length] for length in range(512, 4097, 256)]
    for data in [*cuts, gzip.compress(whole)[:-20]]:
        path.write_bytes(data)
        with pytest.raises(Failed, match=r"cut\.tar.* is cut short"):
            read(path, piped)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "is empty"),
        (b"<html>" * 200, "is not a tar file"),
        (b"PK\x03\x04" + bytes(600), "is a zip file"),
        (b"\x28\xb5\x2f\xfd" + bytes(600), "zstd -dc"),
        (b"\x1f\x8b" + bytes(600), "is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_tar_is_named_for_what_it_is(tmp_path, data, complaint):
    (tmp_path / "a.tar").write_bytes(data)
    with pytest.raises(Failed, match=complaint):
        read(tmp_path / "a.tar")


def test_a_changed_header_byte_is_noticed(tmp_path):
    whole = write_tar(path := tmp_path / "a.tar", flat(WHOLE)).read_bytes()
    for at in [*range(1024, 1024 + 148), *range(1024 + 156, 1536, 7)]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(Failed, match="no tar header at byte 1,024"):
            read(path)


def test_a_folder_entry_with_a_size_has_no_data(tmp_path):
    folder = tarfile.TarInfo("dir")
    folder.type, folder.size = tarfile.DIRTYPE, 4096
    rest = write_tar(tmp_path / "a.tar", flat(WHOLE)).read_bytes()
    (tmp_path / "a.tar").write_bytes(folder.tobuf() + rest)
    assert read(tmp_path / "a.tar") == WHOLE


@pytest.mark.parametrize(
    ("mode", "piped"), [("w", False), ("w", True), ("w:gz", False), ("w:gz", True)]
)
def test_bytes_after_the_end_are_ignored(tmp_path, mode, piped):
    path = write_tar(tmp_path / "a.tar", flat(WHOLE), mode)
    path.write_bytes(path.read_bytes() + b"signature\n" * 200)
    assert read(path, piped) == WHOLE


def test_a_hole_of_zeros_is_not_taken_for_the_end(tmp_path):
    whole = write_tar(
        path := tmp_path / "a.tar", {"a.jpg": b"1" * 4096, "b.jpg": b"2"}
    ).read_bytes()
    path.write_bytes(bytes(2048) + whole[2048:])
    with pytest.raises(Failed, match="no tar header at byte 2,048"):
        read(path)
