"""Reads one LEAF file as a stream, holding the text of one writer at a time.

Nearly all of a file is the lists under the key "x". Each is cut out and parsed straight into an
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

from .store import CLASSES, PIXELS, DataError, as_floats, in_one_type

MAX_WRITER_BYTES = 1 << 30
MAX_OUTLINE_BYTES = 64 << 20

_BLOCK = 256 << 10
# Text for this many bytes, with its parse tree and its floats, stays in a core's own cache.
_SLICE = 128 << 10
_PLACEHOLDER = "x, extracted"
_BETWEEN_ROWS = re.compile(rb"\]\s*,(?=\s*\[)")
_OPENS_LIST = re.compile(rb"\s*:\s*\[")
_OPENS_OBJECT = re.compile(r'"([^"]{0,200})"\s*:\s*\{')


class LeafError(DataError):
    """What is wrong with a file, and with which writer."""

    def __init__(self, problem: str, writer: str | None = None) -> None:
        super().__init__(problem if writer is None else f"writer {writer}: {problem}")


@dataclass(frozen=True)
class Writer:
    name: str
    x: NDArray[Any]
    y: NDArray[np.int64]


def read_writers(stream: IO[bytes]) -> list[Writer]:
    """Returns the writers of a LEAF file, in the order of its `users`."""
    outline, images = _extract_images(stream)
    match _parse_outline(outline):
        case {"users": list(users), "num_samples": list(counts), "user_data": dict(data)}:
            names = [str(user) for user in users]
        case _:
            raise LeafError("not a LEAF file: it needs the keys users, num_samples and user_data")
    _check_names(names, counts, data)
    return [
        _writer(name, count, data[name], images) for name, count in zip(names, counts, strict=True)
    ]


def _extract_images(stream: IO[bytes]) -> tuple[bytearray, list[NDArray[Any]]]:
    """Returns the file's text with a number in place of each "x" list, and the lists as arrays."""
    parser = simdjson.Parser()
    outline = bytearray()
    images: list[NDArray[Any]] = []
    for piece in _up_to_each_quote(stream):
        if outline.endswith(b'"x"') and (opening := _OPENS_LIST.match(piece)):
            end = max(piece.rfind(b"]") + 1, opening.end())
            try:
                images.append(_parse_rows(memoryview(piece)[opening.end() - 1 : end], parser))
            except ValueError as error:
                writer = _last_writer(outline.decode(errors="replace"))
                raise LeafError(str(error), writer) from None
            outline[-3:] = f'"{_PLACEHOLDER}":{len(images) - 1}'.encode() + piece[end:]
        else:
            outline += piece
        if len(outline) > MAX_OUTLINE_BYTES:
            raise LeafError(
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
            raise LeafError(f"one writer takes over {MAX_WRITER_BYTES >> 20} MiB; split the writer")
    yield piece


def _parse_outline(outline: bytearray) -> object:
    try:
        return json.loads(outline.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise LeafError(
            f"broken JSON ({error.msg})", _last_writer(error.doc[: error.pos])
        ) from None
    except UnicodeDecodeError:
        raise LeafError("not JSON in UTF-8; save it as UTF-8") from None
    except (RecursionError, ValueError):
        raise LeafError("not a LEAF file: it nests too deeply, or a number is too long") from None


def _last_writer(text: str) -> str | None:
    names: list[str] = _OPENS_OBJECT.findall(text)
    return names[-1] if names and names[-1] != "user_data" else None


def _check_names(names: list[str], counts: list[object], data: dict[str, object]) -> None:
    listed = Counter(names)
    for name, times in listed.items():
        if times > 1:
            raise LeafError(f"listed {times} times in users", name)
        if name not in data:
            raise LeafError("listed in users but missing from user_data", name)
    for name in data:
        if name not in listed:
            raise LeafError("in user_data but missing from users", name)
    if len(counts) != len(names):
        raise LeafError(
            f"num_samples has {len(counts)} entries for {len(names)} users",
            names[len(counts)] if len(counts) < len(names) else None,
        )


def _writer(name: str, count: object, entry: object, images: list[NDArray[Any]]) -> Writer:
    if not (isinstance(entry, dict) and _PLACEHOLDER in entry and isinstance(entry.get("y"), list)):
        raise LeafError("needs the lists x and y", name)
    x, y = images[entry[_PLACEHOLDER]], entry["y"]
    if len(x) != len(y):
        raise LeafError(f"x has {len(x)} rows but y has {len(y)} labels", name)
    if count != len(y):
        raise LeafError(f"num_samples says {count!r:.40} but there are {len(y)}", name)
    labels = range(len(CLASSES))
    for number, label in enumerate(y):
        if label not in labels or isinstance(label, bool):
            raise LeafError(
                f"y[{number}] is {label!r:.40}, not a label from 0 to {labels[-1]}", name
            )
    return Writer(name, x, np.array(y, np.int64))


def _parse_rows(text: memoryview, parser: simdjson.Parser) -> NDArray[Any]:
    """Returns the images in a JSON list of rows, or raises a ValueError that names the fault."""
    parts = []
    row = 0
    for rows in _slices(text):
        parts.append(_narrow(_parse_floats(rows, parser, first_row=row)))
        row += len(parts[-1])
    return np.concatenate(in_one_type(parts))


def _slices(text: memoryview) -> Iterator[bytes]:
    """Cuts a list of rows into shorter lists of rows."""
    start = 1
    while cut := _BETWEEN_ROWS.search(text, start + _SLICE):
        yield b"".join((b"[", text[start : cut.start()], b"]]"))
        start = cut.end()
    yield b"".join((b"[", text[start:]))


def _parse_floats(text: bytes, parser: simdjson.Parser, first_row: int) -> NDArray[np.float32]:
    try:
        rows: Any = parser.parse(text)
    except (ValueError, RuntimeError):
        raise ValueError("x is broken JSON, or holds something other than numbers") from None
    for number, row in enumerate(rows, first_row):
        if not isinstance(row, simdjson.Array):
            raise ValueError(f"x[{number}] is not a list of {PIXELS} pixels")
        if len(row) != PIXELS:
            raise ValueError(f"x[{number}] has {len(row)} values, not {PIXELS}")
    try:
        with np.errstate(over="raise"):
            values = np.frombuffer(rows.as_buffer(of_type="d")).astype(np.float32)
        return values.reshape(len(rows), PIXELS)
    except (TypeError, ValueError, FloatingPointError):
        raise ValueError("x holds a pixel that is not a float32 number") from None


def _narrow(pixels: NDArray[np.float32]) -> NDArray[Any]:
    """Returns the pixels as uint8 if the readers would give the very same floats back."""
    with np.errstate(invalid="ignore", over="ignore"):
        levels = (pixels * np.float32(255) + np.float32(0.5)).astype(np.uint8)
    return levels if np.array_equal(as_floats(levels), pixels) else pixels
