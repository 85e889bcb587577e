"""Reads one LEAF file as a stream, holding the text of one writer at a time.

Nearly all of a file is the lists under the key "x". Each is lifted out and parsed straight into an
array; the outline that is left is small, and goes to an ordinary JSON parser.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import simdjson
from numpy.typing import NDArray

from .pixels import parse_rows
from .store import CLASSES

MAX_WRITER_BYTES = 1 << 30
MAX_OUTLINE_BYTES = 64 << 20

_BLOCK = 256 << 10
_LIFTED = "x, lifted"
_OPENS_LIST = re.compile(rb"\s*:\s*\[")
_OPENS_OBJECT = re.compile(r'"([^"]{0,200})"\s*:\s*\{')


class NotLeaf(ValueError):
    """What is wrong with a file, and with which writer."""

    def __init__(self, problem: str, writer: str | None = None) -> None:
        super().__init__(problem if writer is None else f"writer {writer}: {problem}")


@dataclass(frozen=True)
class Writer:
    name: str
    x: NDArray[Any]
    y: NDArray[np.int64]


def read_writers(stream: IO[bytes]) -> list[Writer]:
    """The writers of a LEAF file, in the order of its `users`."""
    outline, images = _lift_images(stream)
    match _parse_outline(outline):
        case {"users": list(users), "num_samples": list(counts), "user_data": dict(data)}:
            names = [str(user) for user in users]
        case _:
            raise NotLeaf("not a LEAF file: it needs the keys users, num_samples and user_data")
    _check_names(names, counts, data)
    return [
        _writer(name, count, data[name], images) for name, count in zip(names, counts, strict=True)
    ]


def _lift_images(stream: IO[bytes]) -> tuple[bytearray, list[NDArray[Any]]]:
    """The file's text with a number in place of each "x" list, and the arrays that they number."""
    parser = simdjson.Parser()
    outline = bytearray()
    images: list[NDArray[Any]] = []
    for piece in _up_to_each_quote(stream):
        if outline.endswith(b'"x"') and (opening := _OPENS_LIST.match(piece)):
            end = max(piece.rfind(b"]") + 1, opening.end())
            try:
                images.append(parse_rows(memoryview(piece)[opening.end() - 1 : end], parser))
            except ValueError as error:
                writer = _last_writer(outline.decode(errors="replace"))
                raise NotLeaf(str(error), writer) from None
            outline[-3:] = f'"{_LIFTED}":{len(images) - 1}'.encode() + piece[end:]
        else:
            outline += piece
        if len(outline) > MAX_OUTLINE_BYTES:
            raise NotLeaf(
                f"not a LEAF file in UTF-8: over {MAX_OUTLINE_BYTES >> 20} MiB of it is not pixels"
            )
    return outline, images


def _up_to_each_quote(stream: IO[bytes]) -> Iterator[bytearray]:
    piece = bytearray()
    while block := stream.read(_BLOCK):
        start = 0
        while end := block.find(b'"', start) + 1:
            piece += memoryview(block)[start:end]
            yield piece
            piece, start = bytearray(), end
        piece += memoryview(block)[start:]
        if len(piece) > MAX_WRITER_BYTES:
            raise NotLeaf(f"one writer takes over {MAX_WRITER_BYTES >> 20} MiB; split the writer")
    yield piece


def _parse_outline(outline: bytearray) -> object:
    try:
        return json.loads(outline.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise NotLeaf(f"broken JSON ({error.msg})", _last_writer(error.doc[: error.pos])) from None
    except UnicodeDecodeError:
        raise NotLeaf("not JSON in UTF-8; save it as UTF-8") from None
    except (RecursionError, ValueError):
        raise NotLeaf("not a LEAF file: it nests too deeply, or a number is too long") from None


def _last_writer(text: str) -> str | None:
    names: list[str] = _OPENS_OBJECT.findall(text)
    return names[-1] if names and names[-1] != "user_data" else None


def _check_names(names: list[str], counts: list[object], data: dict[str, object]) -> None:
    listed = Counter(names)
    for name, times in listed.items():
        if times > 1:
            raise NotLeaf(f"listed {times} times in users", name)
        if name not in data:
            raise NotLeaf("listed in users but missing from user_data", name)
    for name in data:
        if name not in listed:
            raise NotLeaf("in user_data but missing from users", name)
    if len(counts) != len(names):
        raise NotLeaf(
            f"num_samples has {len(counts)} entries for {len(names)} users",
            names[len(counts)] if len(counts) < len(names) else None,
        )


def _writer(name: str, count: object, entry: object, images: list[NDArray[Any]]) -> Writer:
    if not (isinstance(entry, dict) and _LIFTED in entry and isinstance(entry.get("y"), list)):
        raise NotLeaf("needs the lists x and y", name)
    x, y = images[entry[_LIFTED]], entry["y"]
    if len(x) != len(y):
        raise NotLeaf(f"x has {len(x)} rows but y has {len(y)} labels", name)
    if count != len(y):
        raise NotLeaf(f"num_samples says {count!r:.40} but there are {len(y)}", name)
    labels = range(len(CLASSES))
    for number, label in enumerate(y):
        if label not in labels or isinstance(label, bool):
            raise NotLeaf(f"y[{number}] is {label!r:.40}, not a label from 0 to {labels[-1]}", name)
    return Writer(name, x, np.array(y, np.int64))
