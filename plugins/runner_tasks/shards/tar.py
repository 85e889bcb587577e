"""Tar headers, read and written.

`tarfile` spends a tenth of a small photo's time on its headers, and takes an archive that was
cut between two members for a whole one.
"""

import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

BLOCK = 512
_ZEROS = bytes(BLOCK)
_FILES, _FOLDERS_AND_LABELS, _EXTENSIONS = (b"0", b"\0", b"7"), (b"5", b"V", b"D"), b"xXgLK"
_MAX_EXTENSION = 1 << 20
_TEMPLATE = tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT)  # mode 644, owned by 0, from 1970
_TEMPLATE_SUM = int(_TEMPLATE[148:154], 8) - sum(_TEMPLATE[124:135])

Read = Callable[[int, int], bytes]
"""Given an offset and a size, that many bytes, or fewer at the end."""


class BadTar(Exception):
    """The message continues a sentence that starts with the archive's name."""


class Member(NamedTuple):
    name: str
    offset: int
    size: int
    regular: bool
    """False for a link, a device or a sparse file, whose bytes are not in place."""


def members(read: Read) -> Iterator[Member]:
    """Every member but the folders, from ustar, PAX or GNU headers. Offsets only go forward."""
    offset, ended, extended = 0, False, dict[bytes, bytes]()
    while len(block := read(offset, BLOCK)) == BLOCK:
        offset += BLOCK
        # Reading goes on past the end mark, for archives that were joined with `cat`.
        if ended := block == _ZEROS:
            continue
        try:
            size, kind = _checked_size(block), block[156:157]
            if kind in _EXTENSIONS:
                extended |= _extension(kind, read, offset, size)
            else:
                size = _natural(extended[b"size"], 10) if b"size" in extended else size
                name = (extended.get(b"path") or _name(block)).decode(errors="surrogateescape")
                if kind not in _FOLDERS_AND_LABELS and not name.endswith("/"):
                    regular = kind in _FILES and b"sparse" not in extended
                    yield Member(name, offset, size, regular)
                extended = {}
        except ValueError:
            if offset == BLOCK:
                raise BadTar(f"is not a tar file: it starts {block[:16]!r}") from None
            raise BadTar(f"is damaged: no tar header at byte {offset - BLOCK:,}") from None
        offset += size + -size % BLOCK
    if offset == 0:
        raise BadTar(f"is not a tar file: it starts {block[:16]!r}" if block else "is empty")
    if not ended:
        raise BadTar("is cut short; copy or download it again")


def contents(read: Read, offset: int, size: int) -> bytes:
    data = read(offset, size)
    if len(data) < size:
        raise BadTar("is cut short; copy or download it again")
    return data


def header(name: str, size: int) -> bytes:
    """A member's header: ustar with a fixed time and owner, and PAX if the name needs it."""
    if len(name) <= 100 and name.isascii():
        path, length = name.encode(), b"%011o" % size
        checksum = b"%06o" % (_TEMPLATE_SUM + sum(path) + sum(length))
        parts = (_TEMPLATE[len(path) : 124], length, _TEMPLATE[135:148], checksum, _TEMPLATE[154:])
        return path + b"".join(parts)
    info = tarfile.TarInfo(name)
    info.size = size
    try:
        return info.tobuf(tarfile.USTAR_FORMAT, "ascii", "strict")
    except ValueError:
        return info.tobuf(tarfile.PAX_FORMAT, "utf-8")


def padding(size: int) -> bytes:
    return _ZEROS[: -size % BLOCK]


def end_mark(written: int) -> bytes:
    """Two empty blocks, and more up to a whole record."""
    return bytes(2 * BLOCK + -(written + 2 * BLOCK) % tarfile.RECORDSIZE)


def _checked_size(block: bytes) -> int:
    # The low half of Adler-32 is the sum of the bytes, modulo a prime, at ten times sum's speed.
    total = zlib.adler32(block[:148] + b"        " + block[156:], 0) & 0xFFFF
    if total != _natural(block[148:156], 8) % 65521:
        raise ValueError("checksum")
    # GNU tar writes sizes of 8 GiB and more in binary.
    return int.from_bytes(block[125:136]) if block[124] == 0x80 else _natural(block[124:136], 8)


def _natural(digits: bytes, base: int) -> int:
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
    """What an extension header says of the next member."""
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
