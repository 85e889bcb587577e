"""Get at a tar's bytes, whether it is a file or a stream, plain or compressed."""

import bz2
import contextlib
import gzip
import io
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from runner import Failed, File
from runner_tasks.shards.tar import BLOCK, BadTar, Read

_DECOMPRESSORS = ((b"\x1f\x8b", gzip.open), (b"BZh", bz2.open), (b"\xfd7zXZ", lzma.open))
_UNSUPPORTED = (
    (b"\x28\xb5\x2f\xfd", "is compressed with zstd; read it as 'pipe:zstd -dc FILE'"),
    (b"PK\x03\x04", "is a zip file, not a tar; unpack it and give the folder"),
)


@dataclass(frozen=True)
class Archive:
    read: Read
    size: int | None
    seekable: bool
    """If not, `read` must be given offsets in order."""


@contextlib.contextmanager
def open_archive(file: File, scratch: Path | None = None) -> Iterator[Archive]:
    """A bad archive raises Failed with its name, whenever that comes to light.

    A compressed local file is unpacked into `scratch`, since its members may be in any order.
    """
    try:
        with file.open() as source, contextlib.ExitStack() as stack:
            buffered = io.BufferedReader(cast(io.RawIOBase, source))
            stack.callback(buffered.detach)  # whoever opened the source closes it
            plain = _decompressed(buffered)
            if file.path is None:
                yield Archive(_Forward(plain).read, file.size, seekable=False)
            elif plain is buffered:
                yield Archive(_anywhere(source), file.size, seekable=True)
            else:
                unpacked = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                shutil.copyfileobj(plain, unpacked)
                yield Archive(_anywhere(unpacked), unpacked.tell(), seekable=True)
    except BadTar as error:
        raise Failed(f"{file} {error}") from None
    except EOFError:
        raise Failed(f"{file} is cut short; copy or download it again") from None
    except (gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise Failed(f"{file} is damaged: {error}") from None


def is_plain_file(file: File) -> bool:
    """Whether an offset in the archive is also an offset in a local file."""
    if file.path is None:
        return False
    with file.open() as stream:
        start = stream.read(BLOCK)
    return _is_ustar(start) or not any(start.startswith(magic) for magic, _ in _DECOMPRESSORS)


def _is_ustar(start: bytes) -> bool:
    """Asked before any magic number, since a member's name can start like anything."""
    return start[257:262] == b"ustar"


def _decompressed(stream: "io.BufferedReader[io.RawIOBase]") -> IO[bytes]:
    start = stream.peek(BLOCK)
    if not _is_ustar(start):
        for magic, decompressor in _DECOMPRESSORS:
            if start.startswith(magic):
                return cast(IO[bytes], decompressor(stream))
        for magic, complaint in _UNSUPPORTED:
            if start.startswith(magic):
                raise BadTar(complaint)
    return stream


def _anywhere(stream: IO[bytes]) -> Read:
    def read(offset: int, size: int) -> bytes:
        stream.seek(offset)
        return stream.read(size)

    return read


class _Forward:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._position = 0

    def read(self, offset: int, size: int) -> bytes:
        while self._position < offset:
            if not (skipped := self._stream.read(min(offset - self._position, 1 << 20))):
                return b""
            self._position += len(skipped)
        data = self._stream.read(size)
        self._position += len(data)
        return data
