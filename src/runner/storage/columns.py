"""Reads `metrics.jsonl` as columns, a block of lines at a time, so that memory stays flat."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

import msgspec

from runner.storage.curves import Number, numbers_in

Columns = dict[str, tuple[list[Number], list[Number]]]
"""For each name, its steps and its values."""

MAX_LINE_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 18
_FLAT_ROW = msgspec.json.Decoder(dict[str, Number])


def read_columns(file: Path) -> Iterator[Columns]:
    """Yields each block's columns, and skips torn lines. A missing step counts on by one."""
    step: Number = -1
    with suppress(FileNotFoundError), file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES) + stream.readline(MAX_LINE_BYTES):
            try:
                rows = _FLAT_ROW.decode_lines(block)
            except ValueError:
                rows = [row for line in block.splitlines() if (row := _row(line)) is not None]
            steps = [step := row.pop("step", step + 1) for row in rows]
            yield _columns(steps, rows)


def _columns(steps: list[Number], rows: list[dict[str, Number]]) -> Columns:
    if len(set(map(len, rows))) == 1:  # usually every line has the same names
        with suppress(KeyError):
            return {name: (steps, list(map(itemgetter(name), rows))) for name in rows[0]}
    columns: Columns = {}
    for step, row in zip(steps, rows, strict=True):
        for name, value in row.items():
            if name not in columns:
                columns[name] = ([], [])
            columns[name][0].append(step)
            columns[name][1].append(value)
    return columns


def _row(line: bytes) -> dict[str, Number] | None:
    """Reads a line that may have NaN, text, nesting or a BOM, or follow another's torn end."""
    try:
        return _FLAT_ROW.decode(line)
    except ValueError:
        for text in (line, line[line.rfind(b'{"step"') :]):
            with suppress(ValueError, RecursionError):
                if isinstance(parsed := json.loads(text), dict):
                    row = numbers_in(parsed)[0]
                    if not abs(row.get("step", 0)) < math.inf:
                        del row["step"]
                    return row
    return None
