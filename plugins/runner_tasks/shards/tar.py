"""Reads a tar's members, from a file or a stream, plain or compressed.

`tarfile` is several times slower on headers, and takes an archive that was cut between two
members for a whole one.
"""

import bz2
import contextlib
import gzip
import io
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple, cast

from runner import Failed, File

BLOCK = 512
_ZEROS = bytes(BLOCK)
_FILES, _FOLDERS, _EXTENSIONS = (b"0", b"\0", b"7"), (b"5", b"D"), b"xXgLK"
_VOLUME_LABEL, _WITHOUT_DATA = b"V", (b"1", b"5")
_MAX_EXTENSION = 1 << 20
_UNSUPPORTED = (
    (b"\x28\xb5\x2f\xfd", "is compressed with zstd; read it as 'pipe:zstd -dc FILE'"),
    (b"PK\x03\x04", "is a zip file, not a tar; unpack it and give the folder"),
)

Read = Callable[[int, int], bytes]
"""Takes an offset and a size, and returns that many bytes, or fewer at the end."""


class BadTar(Exception):
    """An unreadable tar. The message continues a sentence that starts with its name."""


class _Gzip(gzip.GzipFile):
    """Ignores bytes after the end, as gzip itself does. A cut tar is still noticed."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(fileobj=stream)

    def read(self, size: int | None = -1) -> bytes:
        parts, left = [], size or 0
        try:
            while left > 0 and (part := self.read1(left)):
                parts.append(part)
                left -= len(part)
        except gzip.BadGzipFile as error:
            if not str(error).startswith("Not a gzipped file"):
                raise
        return b"".join(parts)


_DECOMPRESSORS = ((b"\x1f\x8b", _Gzip), (b"BZh", bz2.open), (b"\xfd7zXZ", lzma.open))


class Member(NamedTuple):
    name: str
    """A folder's ends with a slash."""
    offset: int
    size: int
    regular: bool
    """False for a link, a device or a sparse file, whose bytes are not in place."""
    header_crc: int


@dataclass(frozen=True)
class Archive:
    read: Read
    size: int | None
    seekable: bool
    """If not, `read` must be given offsets in order."""
    empty_folders: set[str] = field(default_factory=set)
    """Filled as its samples are read."""


@contextlib.contextmanager
def open_archive(file: File, scratch: Path | None = None) -> Iterator[Archive]:
    """Opens a tar. Damage raises Failed with its name, here or while it is read.

    A compressed local file is unpacked into `scratch`, since its members may be in any order.
    """
    try:
        with file.open() as source, contextlib.ExitStack() as stack:
            buffered = io.BufferedReader(cast(io.RawIOBase, source))
            stack.callback(buffered.detach)  # whoever opened the source closes it
            plain = _decompressed(buffered)
            if file.path is None:
                yield Archive(_ForwardReader(plain).read, file.size, seekable=False)
            elif plain is buffered:
                yield Archive(_random_reader(source), file.size, seekable=True)
            else:
                unpacked = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                shutil.copyfileobj(plain, unpacked)
                yield Archive(_random_reader(unpacked), unpacked.tell(), seekable=True)
    except BadTar as error:
        raise Failed(f"{file} {error}") from None
    except EOFError:
        raise Failed(f"{file} is cut short; copy or download it again") from None
    except (gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise Failed(f"{file} is damaged: {error}") from None


def is_plain_file(file: File) -> bool:
    """Returns whether an offset in the archive is also an offset in a local file."""
    if file.path is None:
        return False
    with file.open() as stream:
        start = stream.read(BLOCK)
    return _is_ustar(start) or not any(start.startswith(magic) for magic, _ in _DECOMPRESSORS)


def members(read: Read) -> Iterator[Member]:
    """Yields every member, from ustar, PAX or GNU headers, in order."""
    offset, empty_blocks, extended = 0, 0, dict[bytes, bytes]()
    while len(block := read(offset, BLOCK)) == BLOCK:
        offset += BLOCK
        # Reading goes on past the end mark, for archives that were joined with `cat`.
        if block == _ZEROS:
            empty_blocks += 1
            continue
        try:
            size, kind = _checked_size(block), block[156:157]
            if kind in _EXTENSIONS:
                extended |= _extension(kind, read, offset, size)
            else:
                member, extended = _member(block, offset, size, extended), {}
                size = member.size
                if kind != _VOLUME_LABEL:
                    yield member
        except ValueError:
            if offset == BLOCK:
                raise BadTar(f"is not a tar file: it starts {block[:16]!r}") from None
            # GNU tar ignores what follows the end mark. If members follow, the mark is a hole.
            if empty_blocks >= 2 and not _has_header(read, offset):
                return
            raise BadTar(f"is damaged: no tar header at byte {offset - BLOCK:,}") from None
        offset, empty_blocks = offset + size + -size % BLOCK, 0
    if offset == 0:
        raise BadTar(f"is not a tar file: it starts {block[:16]!r}" if block else "is empty")
    if not empty_blocks:
        raise BadTar("is cut short; copy or download it again")


def contents(read: Read, offset: int, size: int) -> bytes:
    data = read(offset, size)
    if len(data) < size:
        raise BadTar("is cut short; copy or download it again")
    return data


def _member(block: bytes, offset: int, size: int, extended: dict[bytes, bytes]) -> Member:
    kind = block[156:157]
    name = (extended.get(b"path") or _name(block)).decode(errors="surrogateescape")
    if kind in _FOLDERS:
        name = name.rstrip("/") + "/"
    if kind in _WITHOUT_DATA:  # some writers give these a size all the same
        size = 0
    elif b"size" in extended:
        size = _number(extended[b"size"], 10)
    regular = kind in _FILES and b"sparse" not in extended
    return Member(name, offset, size, regular, zlib.crc32(block))


def _has_header(read: Read, offset: int) -> bool:
    while len(block := read(offset, BLOCK)) == BLOCK:
        if _is_ustar(block):
            return True
        offset += BLOCK
    return False


def _checked_size(block: bytes) -> int:
    # The low half of Adler-32 is the sum of the bytes, modulo a prime, at ten times sum's speed.
    total = zlib.adler32(block[:148] + b"        " + block[156:], 0) & 0xFFFF
    if total != _number(block[148:156], 8) % 65521:
        raise ValueError("checksum")
    # GNU tar writes sizes of 8 GiB and more in binary.
    return int.from_bytes(block[125:136]) if block[124] == 0x80 else _number(block[124:136], 8)


def _number(digits: bytes, base: int) -> int:
    number = int(digits.strip(b" \0") or b"0", base)
    if not 0 <= number < 1 << 60:
        raise ValueError("out of range")
    return number


def _name(block: bytes) -> bytes:
    name = block[:100].partition(b"\0")[0]
    if block[345] and block[257:263] == b"ustar\0":
        return block[345:500].partition(b"\0")[0] + b"/" + name
    return name


def _extension(kind: bytes, read: Read, offset: int, size: int) -> dict[bytes, bytes]:
    """Returns what an extension header says of the next member."""
    if size > _MAX_EXTENSION:
        raise ValueError("too long")
    data = contents(read, offset, size)
    if kind == b"L":
        return {b"path": data.rstrip(b"\0")}
    records: dict[bytes, bytes] = {}
    at = 0
    while kind in b"xX" and at < size and data[at]:  # each record is "<length> <key>=<value>\n"
        space = data.index(b" ", at)
        end = at + int(data[at:space])
        if not space < end <= size:
            raise ValueError("record length")
        key, _, value = data[space + 1 : end - 1].partition(b"=")
        records[b"sparse" if key.startswith(b"GNU.sparse") else key] = value
        at = end
    return records


def _is_ustar(start: bytes) -> bool:
    # This goes before any magic number, since a member's name can start like anything.
    return start[257:262] == b"ustar"


def _decompressed(stream: "io.BufferedReader[io.RawIOBase]") -> IO[bytes]:
    start = stream.peek(BLOCK)
    if not _is_ustar(start):
        for magic, decompressor in _DECOMPRESSORS:
            if start.startswith(magic):
                return cast(IO[bytes], decompressor(stream))
        for magic, message in _UNSUPPORTED:
            if start.startswith(magic):
                raise BadTar(message)
    return stream


def _random_reader(stream: IO[bytes]) -> Read:
    def read(offset: int, size: int) -> bytes:
        stream.seek(offset)
        return stream.read(size)

    return read


class _ForwardReader:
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
