"""Pixels, from JSON text to the smallest type that holds them, and back to floats."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import simdjson
from numpy.typing import NDArray

from .store import PIXELS, as_floats

# Text for this many bytes, with its parse tree and its floats, stays in a core's own cache.
_SLICE = 128 << 10
_BETWEEN_ROWS = re.compile(rb"\]\s*,(?=\s*\[)")


def parse_rows(text: memoryview, parser: simdjson.Parser) -> NDArray[Any]:
    """The images in a JSON list of rows. A ValueError says what is wrong with them."""
    parts = []
    row = 0
    for rows in _slices(text):
        parts.append(_narrowed(_floats(rows, parser, first_row=row)))
        row += len(parts[-1])
    return np.concatenate(in_one_type(parts))


def in_one_type(parts: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """The parts as they are if all are uint8, else all as float32."""
    if all(part.dtype == np.uint8 for part in parts):
        return list(parts)
    return [as_floats(part) for part in parts]


def _slices(text: memoryview) -> Iterator[bytes]:
    """Cut a list of rows into shorter lists of rows."""
    start = 1
    while cut := _BETWEEN_ROWS.search(text, start + _SLICE):
        yield b"".join((b"[", text[start : cut.start()], b"]]"))
        start = cut.end()
    yield b"".join((b"[", text[start:]))


def _floats(text: bytes, parser: simdjson.Parser, first_row: int) -> NDArray[np.float32]:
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


def _narrowed(pixels: NDArray[np.float32]) -> NDArray[Any]:
    """As uint8 if the readers would give the very same floats back, else unchanged."""
    with np.errstate(invalid="ignore", over="ignore"):
        levels = (pixels * np.float32(255) + np.float32(0.5)).astype(np.uint8)
    return levels if np.array_equal(as_floats(levels), pixels) else pixels
