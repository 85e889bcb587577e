"""One log that a run writes, read as far as it has got, and read again if it is rewritten."""

import marshal
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from runner.curves.reader import CurveReader, NotCurves, Point
from runner.errors import describe
from runner.storage.curves import Number

MAX_NAMES = 2_000
MAX_NAME_LENGTH = 200
MAX_POINTS = 10_000_000
"""These hold for each file."""

_BLOCK_BYTES = 1 << 18
_ENDING_BYTES = 256


class Spool:
    """Keeps blocks of points on disk, so that memory stays flat and a log may be deleted."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._size = 0

    def put(self, points: list[Point]) -> tuple[int, int]:
        data, start = marshal.dumps(points), self._size
        if os.pwrite(self._file.fileno(), data, start) < len(data):
            raise OSError("the disk is full")
        self._size += len(data)
        return len(data), start

    def get(self, place: tuple[int, int]) -> list[Point]:
        points: list[Point] = marshal.loads(os.pread(self._file.fileno(), *place))
        return points

    def close(self) -> None:
        self._file.close()


class LogFile:
    def __init__(
        self, path: Path, make_reader: Callable[[], CurveReader], spool: Spool, start: int = 0
    ) -> None:
        """The first `start` bytes are of an earlier run."""
        self.path, self._make_reader, self._spool = path, make_reader, spool
        self.status: os.stat_result | None = None
        """The file's, when it was last read to its end."""
        self.modified_ns = 0
        self.is_closed = False
        """Whether nothing more will be read of it."""
        self._problem = ""
        self._begin(start)

    @property
    def problem(self) -> str:
        return self._problem or self.reader.problem

    def points(self) -> Iterator[list[Point]]:
        """Yields all that has been read, in blocks."""
        return map(self._spool.get, self._blocks)

    def read_on(self, most_blocks: float, has_succeeded: bool = False) -> Iterator[list[Point]]:
        """Reads on and yields the new points. Whatever goes wrong closes only this file."""
        try:
            yield from self._read_on(most_blocks)
            if has_succeeded and not self.is_closed and self._offset > self._start:
                yield self._keep(self.reader.finish())
        except FileNotFoundError:
            pass
        except NotCurves:
            self.discard("")
        except Exception as error:
            self.is_closed, self._problem = True, f"it can't be read on: {describe(error)}"

    def discard(self, problem: str) -> None:
        self._begin(0)
        self.is_closed, self._problem = True, problem

    def _begin(self, start: int) -> None:
        self.reader = self._make_reader()
        self.counts: Counter[str] = Counter()
        self.first_steps: dict[str, Number] = {}
        self._start, self._offset, self._ending = 0 if self.reader.is_snapshot else start, 0, b""
        self._blocks: list[tuple[int, int]] = []

    def _read_on(self, most_blocks: float) -> Iterator[list[Point]]:
        if self.is_closed or _version(status := self.path.stat()) == _version(self.status):
            return
        self.modified_ns = status.st_mtime_ns
        # Without waiting, should it have become a pipe.
        with os.fdopen(os.open(self.path, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
            stream.seek(self._offset - len(self._ending))
            is_appended = stream.read(len(self._ending)) == self._ending
            if self.reader.is_snapshot or not is_appended or status.st_size < self._start:
                self._begin(0)
                stream.seek(0)
            while most_blocks > 0 and not self.is_closed:
                old = self._start - self._offset
                size = min(old, _BLOCK_BYTES) if old > 0 else _BLOCK_BYTES
                if not (data := stream.read(size * 256 if self.reader.is_snapshot else size)):
                    self.status = status
                    return
                self._offset += len(data)
                self._ending = (self._ending + data[-_ENDING_BYTES:])[-_ENDING_BYTES:]
                most_blocks -= 1
                if old > 0:
                    self.reader.skip(data)
                else:
                    yield self._keep(self.reader.feed(data))

    def _keep(self, found: Iterable[Point]) -> list[Point]:
        points = list(found)
        for name, step, _ in points:
            if name not in self.first_steps and name != "step":
                if len(self.first_steps) < MAX_NAMES and 0 < len(name) <= MAX_NAME_LENGTH:
                    self.first_steps[name] = step
                else:
                    self._problem = (
                        f"only {MAX_NAMES:,} names of up to {MAX_NAME_LENGTH} characters are kept"
                    )
        points = [(name, step, float(v) if type(v) is not int else v) for name, step, v in points]
        points = [point for point in points if point[0] in self.first_steps]
        if len(points) > (room := MAX_POINTS - self.counts.total()):
            points, self.is_closed = points[:room], True
            self._problem = f"only its first {MAX_POINTS:,} points are kept"
        if points:
            self._blocks.append(self._spool.put(points))
            self.counts.update(name for name, _, _ in points)
        return points


def _version(status: os.stat_result | None) -> tuple[int, ...] | None:
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)
