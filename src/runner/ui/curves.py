"""Holds runs' curves in memory, and reads only what has been appended since the last look."""

import math
import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from operator import itemgetter, le
from pathlib import Path

from runner.storage.columns import MAX_NAMES, Tail, without_superseded
from runner.storage.record import LIVE, USAGE_CURVES, Record
from runner.storage.stats import Stat, stat_of
from runner.ui.root import Root

MAX_POINTS = 30_000_000
"""Past this many in memory, the files that were looked at longest ago are dropped."""


@dataclass
class Curve:
    """The finite points, in the order in which they were logged."""

    xs: "array[float]" = field(default_factory=lambda: array("d"))
    ys: "array[float]" = field(default_factory=lambda: array("d"))
    not_finite: int = 0
    is_sorted: bool = True

    def extend(self, xs: Sequence[float], ys: Sequence[float]) -> None:
        if not all(finite := list(map(math.isfinite, ys))):
            self.not_finite += finite.count(False)
            xs, ys = list(compress(xs, finite)), list(compress(ys, finite))
        new = array("d", xs)
        joined = self.xs[-1:] + new
        self.is_sorted &= all(map(le, joined, joined[1:]))
        self.xs += new
        self.ys.extend(ys)

    def drop_superseded(self) -> None:
        if not self.is_sorted:
            kept = without_superseded(zip(self.xs, self.ys, strict=True), itemgetter(0))
            self.xs, self.ys = (array("d", map(itemgetter(n), kept)) for n in (0, 1))
            self.is_sorted = True


@dataclass(frozen=True)
class CurvesFile:
    """A file of curves."""

    run: Record
    file: Path
    is_resumed: bool = False

    @property
    def version(self) -> tuple[Stat | None, bool]:
        """Changes whenever reading the file would give something else."""
        return stat_of(self.file), self.run.status not in LIVE


def sources_of(root: Root, run: Record) -> Iterator[tuple[str, CurvesFile]]:
    """Yields each file with what its names get in front. A pipeline has its steps' `STEP.NAME`."""
    steps = {f"{name}.": step for name, step in root.steps(run).items()}
    for prefix, each in {"": run, **steps}.items():
        if each.curves and (file := each.path / each.curves).is_file():
            yield prefix, CurvesFile(each, file, bool(each.resumed_from))


def usage_of(root: Root, run: Record) -> CurvesFile | None:
    file = run.path / USAGE_CURVES
    return CurvesFile(run, file) if root.holds(file) and file.is_file() else None


class _File:
    def __init__(self, path: Path) -> None:
        self.lock, self.points = threading.Lock(), 0
        self.curves: dict[str, Curve] = {}
        self._tail = Tail(path)
        self._version: tuple[Stat | None, bool] = (None, False)

    def update(self, source: CurvesFile) -> None:
        if (version := source.version) == self._version:
            return
        (before, _), (now, has_ended) = self._version, version
        # When a run ends, its file is written afresh.
        is_same = before and now and before.inode == now.inode and not has_ended
        if not (is_same and now and (now.size or 0) >= self._tail.offset):
            self.curves, self._tail = {}, Tail(source.file)
        for columns in self._tail.read(has_ended):
            for name, (steps, values) in columns.items():
                with suppress(OverflowError):  # a whole number that no float can hold
                    if name in self.curves or len(self.curves) < MAX_NAMES:
                        self.curves.setdefault(name, Curve()).extend(steps, values)
        for curve in self.curves.values() if source.is_resumed else ():
            curve.drop_superseded()
        self._version, self.points = version, sum(len(each.xs) for each in self.curves.values())


class Curves:
    """Shared by all requests."""

    def __init__(self) -> None:
        self._files: dict[Path, _File] = {}
        self._lock = threading.Lock()

    def counts(self, source: CurvesFile) -> dict[str, int]:
        """Returns how many values each name has."""
        with (file := self._file(source)).lock:
            file.update(source)
            return {name: len(each.xs) + each.not_finite for name, each in file.curves.items()}

    def curve(self, source: CurvesFile, name: str) -> Curve | None:
        """Returns a copy, which later points don't change."""
        with (file := self._file(source)).lock:
            file.update(source)
            found = file.curves.get(name)
            return found and Curve(found.xs[:], found.ys[:], found.not_finite, found.is_sorted)

    def _file(self, source: CurvesFile) -> _File:
        with self._lock:
            file = self._files.pop(source.file, None) or _File(source.file)
            while sum(each.points for each in self._files.values()) > MAX_POINTS:
                del self._files[next(iter(self._files))]
            self._files[source.file] = file
            return file
