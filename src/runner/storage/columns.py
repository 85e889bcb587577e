"""Reads `metrics.jsonl` as columns, a block of lines at a time, so that memory stays flat."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import IO, TypeVar, cast

import msgspec

from runner.storage.curves import Number, numbers_in

Columns = dict[str, tuple[list[Number], list[Number]]]
"""For each name, its steps and its values."""

P = TypeVar("P")

MAX_NAMES = 10_000
MAX_LINE_BYTES = 1 << 20
_ENDING_BYTES = 256
_BLOCK_BYTES = 1 << 18
_Row = dict[str, Number | None]
"""One line. None stands for a value that is no number."""

_FLAT_ROW = msgspec.json.Decoder(_Row)
_NOT_FINITE = re.compile(rb"(?i)(: *)\+?(-?)(?:(nan)(?:\(\w*\))?|inf(?:inity)?)(?= *[,}])")
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|([\w./-]+)""")


@dataclass(frozen=True)
class LastValues:
    """Each name's last value in the first `offset` bytes of a file, which end in `ending`."""

    values: _Row = field(default_factory=dict)
    """None where a number was followed by something that can't be read."""
    offset: int = 0
    ending: bytes = b""

    def continued(self, file: Path, has_ended: bool = False) -> "LastValues":
        """Reads what has been appended since, or the whole file if it was written afresh."""
        with file.open("rb") as stream:
            stream.seek(self.offset - len(self.ending))
            start = self if stream.read(len(self.ending)) == self.ending else LastValues()
            values, offset, ending = dict(start.values), start.offset, start.ending
            stream.seek(offset)
            for block in _blocks(stream):
                # A line that is still being written may be read as another number.
                is_whole = has_ended or len(block) >= MAX_LINE_BYTES
                whole = block if is_whole else block[: block.rfind(b"\n") + 1]
                _take_last(values, _rows(whole, _unreadable))
                offset, ending = offset + len(whole), (ending + whole)[-_ENDING_BYTES:]
                if whole != block:
                    break
        values.pop("step", None)
        return LastValues(values, offset, ending)


class Tail:
    """Reads a growing file's columns, each time from where it left off."""

    def __init__(self, file: Path) -> None:
        self.file, self.offset = file, 0
        self._step: Number = -1

    def read(self, has_ended: bool = False, most_bytes: float = math.inf) -> Iterator[Columns]:
        """Yields each new block's columns. Lines before the last `most_bytes` are only counted."""
        with suppress(FileNotFoundError), self.file.open("rb") as stream:
            start = stream.seek(0, os.SEEK_END) - most_bytes
            stream.seek(self.offset)
            for block in _blocks(stream):
                is_whole = has_ended or len(block) >= MAX_LINE_BYTES
                whole = block if is_whole else block[: block.rfind(b"\n") + 1]
                skipped = whole.rfind(b"\n", 0, int(max(start - self.offset, 0))) + 1
                step = self._step + whole.count(b"\n", 0, skipped)
                rows = list(map(_numbers, _rows(whole[skipped:])))
                steps = [step := row.pop("step", step + 1) for row in rows]
                self.offset, self._step = self.offset + len(whole), step
                yield _columns(steps, rows)
                if len(whole) < len(block):
                    return


def read_columns(file: Path) -> Iterator[Columns]:
    """Yields each block's columns, and skips torn lines. A missing step counts on by one."""
    return Tail(file).read(has_ended=True)


def names_in(lines: bytes) -> set[str]:
    return {name for row in _rows(lines) for name in row}


def add_other_ranks(curves: Path) -> None:
    """Takes from what other ranks logged only the names that rank 0 didn't, and drops the rest."""
    files = sorted(curves.parent.glob(f"{curves.name}.rank*"), key=lambda f: (len(f.name), f.name))
    known = {name for columns in read_columns(curves) for name in columns} if files else set()
    for file in files:
        new: set[str] = set()
        for _, row in numbered_rows(file, 0):
            if names := row.keys() - known - {"step"}:
                line = {name: row[name] for name in row if name in names or name == "step"}
                with curves.open("a") as stream:
                    stream.write(f"{json.dumps(line)}\n")
                new |= names
        known |= new
        file.unlink()


def numbered_rows(file: Path, start: int, end: float = math.inf) -> Iterator[tuple[int, _Row]]:
    """Yields each line's offset and its values, `step` among them if it has one."""
    with file.open("rb") as stream:
        stream.seek(start)
        while (offset := stream.tell()) < end and (line := stream.readline(MAX_LINE_BYTES)):
            if row := _row(line):
                yield offset, row


def without_superseded(points: Iterable[P], step_of: Callable[[P], Number]) -> list[P]:
    """Drops what was logged between a checkpoint and a kill, and so was logged again later."""
    kept: list[P] = []
    for point in points:
        if kept and step_of(point) < step_of(kept[-1]):
            while kept and step_of(kept[-1]) >= step_of(point):
                kept.pop()
        kept.append(point)
    return kept


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(_BLOCK_BYTES) + stream.readline(MAX_LINE_BYTES), b"")


def _rows(block: bytes, torn: Callable[[bytes], _Row] | None = None) -> list[_Row]:
    try:
        return _FLAT_ROW.decode_lines(block)
    except ValueError:
        rows = ((_row(line), line) for line in block.splitlines())
        if torn:
            return [torn(line) if row is None else row for row, line in rows]
        return [row for row, _ in rows if row is not None]


def _numbers(row: _Row) -> dict[str, Number]:
    if None not in row.values():
        return cast("dict[str, Number]", row)
    return {name: value for name, value in row.items() if value is not None}


def _unreadable(line: bytes) -> _Row:
    """Returns no value for every name that a line which isn't JSON may have been about."""
    return dict.fromkeys(map("".join, _WORD.findall(line.decode(errors="replace"))))


def _take_last(values: _Row, rows: list[_Row]) -> None:
    groups: dict[tuple[str, int], list[str]] = {}
    for row in rows:
        numbers = _numbers(row)
        for name in row.keys() - numbers.keys() if numbers is not row else ():
            if (key := (name, len(values))) not in groups:
                groups[key] = [each for each in values if f"{each}.".startswith(f"{name}.")]
            values |= dict.fromkeys(groups[key])
        has_room = len(values) <= MAX_NAMES + 1
        values |= numbers if has_room else {k: v for k, v in numbers.items() if k in values}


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


def _row(line: bytes) -> _Row | None:
    """Reads a line that may have NaN, text, nesting or a BOM, or follow another's torn end."""
    try:
        return _FLAT_ROW.decode(line)
    except ValueError:
        line = _NOT_FINITE.sub(lambda m: m[1] + (b"NaN" if m[3] else m[2] + b"Infinity"), line)
        for text in (line, line[line.rfind(b'{"step"') :]):
            with suppress(ValueError, RecursionError):
                if isinstance(parsed := json.loads(text), dict):
                    numbers, others = numbers_in(parsed)
                    if not abs(numbers.get("step", 0)) < math.inf:
                        del numbers["step"]
                    return {**dict.fromkeys(others), **numbers}
    return None
