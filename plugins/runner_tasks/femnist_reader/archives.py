"""Reads single members of a zip or tar archive where they lie. Nothing is ever unpacked.

A .tar.gz can only be read from its start, so one pass first notes points at which to resume
decompressing. With those, workers read its members in parallel and in linear time.
"""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from indexed_gzip import IndexedGzipFile, ZranError

from runner import Failed, File

SEEK_POINTS = "seek-points.gzidx"

Kind = Literal["zip", "tar", "tar.gz"]

_SPACING = 8 << 20
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, ZranError, EOFError)


@dataclass(frozen=True)
class Member:
    name: str
    offset: int | None = None
    """Where its header lies in a tar."""


def kind_of(archive: File) -> Kind | None:
    """Tells an archive's format by its content, since a URL need not end in a file name."""
    if archive.path is None:
        return None
    with archive.open() as stream:
        head = stream.read(tarfile.BLOCKSIZE)
    if head.startswith(b"PK"):
        return "zip"
    if head.startswith(b"\x1f\x8b"):
        return "tar.gz"
    return "tar" if head[257:262] == b"ustar" else None


def zip_members(archive: File) -> list[Member]:
    with _reading(archive) as stream, zipfile.ZipFile(stream) as zipped:
        return [Member(entry.filename) for entry in zipped.infolist() if not entry.is_dir()]


def tar_members(archive: File, folder: Path) -> list[Member]:
    """Lists a tar's files and, for a compressed one, saves its seek points in `folder`."""
    with _reading(archive) as stream:
        if kind_of(archive) == "tar":
            return _list_tar(stream)
        with _inflating(stream) as inflated:
            inflated.build_full_index()
            inflated.export_index(str(folder / SEEK_POINTS))
            return _list_tar(inflated)


@contextmanager
def open_member(archive: File, member: Member, seek_points: File | None) -> Iterator[IO[bytes]]:
    with _reading(archive) as stream:
        if member.offset is None:
            with zipfile.ZipFile(stream) as zipped, _unzipping(zipped, member) as content:
                yield content
        elif seek_points is None:
            yield _tar_content(stream, member.offset)
        else:
            with _inflating(stream) as inflated:
                inflated.import_index(str(seek_points.path))
                yield _tar_content(inflated, member.offset)


@contextmanager
def _reading(archive: File) -> Iterator[IO[bytes]]:
    with archive.open() as stream:
        try:
            yield stream
        except _DAMAGE as error:
            raise Failed(
                f"{archive} is cut short, damaged or not an archive ({error}); get it again"
            ) from None


def _inflating(stream: IO[bytes]) -> IndexedGzipFile:
    return IndexedGzipFile(fileobj=stream, spacing=_SPACING, buffer_size=2 * _SPACING)


def _unzipping(zipped: zipfile.ZipFile, member: Member) -> IO[bytes]:
    try:
        return zipped.open(member.name)
    except RuntimeError:
        raise Failed(
            f"{member.name} is encrypted or compressed in a way that Python can't read; "
            "unzip the archive and give the folder"
        ) from None


def _list_tar(stream: IO[bytes]) -> list[Member]:
    with tarfile.open(fileobj=stream, mode="r:") as tar:
        members = [Member(entry.name, entry.offset) for entry in tar if entry.isfile()]
        # tarfile takes a cut between two members for the end.
        stream.seek(tar.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("no end marker")
    return members


def _tar_content(stream: IO[bytes], offset: int) -> IO[bytes]:
    stream.seek(offset)
    tar = tarfile.TarFile(fileobj=stream)
    content = tar.extractfile(next(iter(tar)))
    assert content is not None  # only regular files are listed
    return content
