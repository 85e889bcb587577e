"""Copies found points into a run's `metrics.jsonl`, where the code may be logging too."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from runner.curves.reader import Point
from runner.storage.columns import MAX_LINE_BYTES, names_in
from runner.storage.curves import Number
from runner.storage.files import replacing

_PROVISIONAL = b" \t\n"
"""Ends a line that was copied while the run was live. JSON readers see only white space."""


class Copies:
    def __init__(self, curves: Path, inherited_bytes: int) -> None:
        self._curves = curves
        self._offset = self._inherited_bytes = inherited_bytes
        self._logged: set[str] = set()

    def logged_names(self, has_ended: bool = False) -> set[str]:
        """Returns the names that the code itself has logged."""
        with suppress(FileNotFoundError), self._curves.open("rb") as stream:
            stream.seek(self._offset if self._offset <= self._curves.stat().st_size else 0)
            while lines := stream.readlines(MAX_LINE_BYTES):
                whole = lines if has_ended or lines[-1].endswith(b"\n") else lines[:-1]
                self._logged |= names_in(b"".join(_own(whole)))
                self._offset = stream.tell() - sum(map(len, lines[len(whole) :]))
        for file in self._curves.parent.glob(f"{self._curves.name}.rank*") if has_ended else ():
            self._logged |= Copies(file, 0).logged_names()
        return self._logged

    def append(self, points: list[Point]) -> None:
        """Adds points for now. It leaves them to `replace` if the code is amid a line."""
        with self._curves.open("ab+", buffering=0) as stream:
            if _ends_a_line(stream):
                stream.write(_lines(points, _PROVISIONAL))

    def replace(self, blocks: Iterable[list[Point]]) -> None:
        """Puts the final points in the place of those that were appended."""
        with replacing(self._curves) as draft, draft.open("wb+") as kept:
            with suppress(FileNotFoundError), self._curves.open("rb") as stream:
                while data := stream.read(min(self._inherited_bytes - kept.tell(), 1 << 20)):
                    kept.write(data)
                kept.writelines(_own(stream))
            kept.write(b"" if _ends_a_line(kept) else b"\n")
            kept.writelines(_lines(points, b"\n") for points in blocks)


def _own(lines: Iterable[bytes]) -> Iterator[bytes]:
    return (line for line in lines if not line.endswith(_PROVISIONAL))


def _ends_a_line(stream: IO[bytes]) -> bool:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - 1))
    return stream.read(1) in (b"", b"\n")


def _lines(points: list[Point], ending: bytes) -> bytes:
    rows: list[dict[str, Number]] = []
    for name, step, value in points:
        if not rows or rows[-1]["step"] != step or name in rows[-1]:
            rows.append({"step": step})
        rows[-1][name] = value
    return b"".join(json.dumps(row).encode() + ending for row in rows)
