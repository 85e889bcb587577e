"""JSON Lines with a `step` or an `epoch`."""

import json
from collections.abc import Iterable
from pathlib import Path

from runner.curves.reader import CurveReader, NotCurves, Point
from runner.curves.readers.rows import numbers_of, points_in

_MOST_LINES_BEFORE_A_POINT = 100


class JsonLines(CurveReader):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._lines, self._has_points = 0, False

    def read_line(self, line: str) -> Iterable[Point]:
        try:
            points = points_in(numbers_of(json.loads(line)))
        except (ValueError, RecursionError):
            points = []
            if self._has_points and line.lstrip().startswith("{"):
                self.problem = "a line isn't JSON, and was skipped"
        self._lines += 1
        self._has_points |= bool(points)
        if not self._has_points and self._lines > _MOST_LINES_BEFORE_A_POINT:
            raise NotCurves
        return points


class LightningLog(JsonLines):
    """What the guest writes of Lightning. As a format of its own, it shares names with any."""
