"""What a reader of one format of logs is."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from runner.storage.columns import MAX_LINE_BYTES

Point = tuple[str, int | float, int | float]
"""A curve's name, a step and the value there."""

_ATTEMPT = re.compile(r"version_\d+|checkpoint-\d+")


class NotCurves(Exception):
    """A reader raises this for a file that is no log, such as a table of data. Nothing warns."""


class CurveReader:
    """Reads one file as it grows. For a log of lines, override `read_line`; otherwise `feed`."""

    is_snapshot = False
    """Whether the file is written whole each time, so that only the newest one counts."""
    names_by_folder = False
    """Whether every name gets its folder in front where there are several, or only shared ones."""
    began_ns = 0
    """When the run began, to hold against the times of other files. It is set before any read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.series = Path(*(part for part in path.parts if not _ATTEMPT.fullmatch(part)))
        """The same for the files that continue each other's curves."""
        self.problem = ""
        """What to warn of, for a file that is damaged and yet has points."""
        self._rest = b""

    def read_line(self, line: str) -> Iterable[Point]:
        """Returns the points in one line that isn't blank."""
        raise NotImplementedError

    def feed(self, data: bytes) -> Iterator[Point]:
        """Takes the file's next bytes, which may end anywhere, and yields what they complete."""
        data = self._rest + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._rest = data[end:]
        if len(self._rest) > MAX_LINE_BYTES:
            raise NotCurves
        for line in data[:end].splitlines():
            if (text := line.decode("utf-8-sig", "replace")).strip():
                yield from self.read_line(text)

    def skip(self, data: bytes) -> None:
        """Takes bytes that an earlier run wrote, which give no points but may hold a header."""
        list(self.feed(data))

    def finish(self) -> Iterable[Point]:
        """Returns the points of a last line without an ending. It is called only after success."""
        return self.feed(b"\n")

    def other_names(self, name: str) -> Iterable[str]:
        """Returns the names under which the same library logs this curve in other formats."""
        return ()
