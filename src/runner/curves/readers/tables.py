"""Tables with a `step` or `epoch` column, as Lightning, timm, Ultralytics and Keras write them."""

import csv
from collections.abc import Iterable
from pathlib import Path

from runner.curves.reader import CurveReader, NotCurves, Point
from runner.curves.readers.rows import number_in, points_in, step_name
from runner.storage.curves import Number

_KNOWN_LOGS = ("metrics.csv", "summary.csv", "results.csv")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 5
_UNIX_TIME = 1e9


class Table(CurveReader):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._header: list[str] = []
        self._separator = ","
        self._titles = self._rows = self._repeats = 0
        self._last_steps: dict[str, Number] = {}

    def read_line(self, line: str) -> Iterable[Point]:
        if not self._header:
            self._read_header(line)
            return ()
        cells = _cells(line, self._separator)
        if cells == self._header or not any(cells):  # timm repeats its header after a resume
            return ()
        if len(cells) < len(self._header) or any(cells[len(self._header) :]):
            self.problem = "a row doesn't fit the header, and was skipped"
            return ()
        if self._separator != ",":  # which leaves the comma free to be a decimal mark
            cells = [cell.replace(",", ".") for cell in cells]
        pairs = zip(self._header, map(number_in, cells), strict=False)
        points = points_in({name: value for name, value in pairs if name and value is not None})
        if points and self.path.name.lower() not in _KNOWN_LOGS:
            self._check_is_log(points)
        return points

    def _read_header(self, line: str) -> None:
        for separator in _SEPARATORS:
            if len(names := _cells(line, separator)) > 1 and step_name(names):
                self._header, self._separator = names, separator
                return
        self._titles += 1
        if self._titles > _MOST_TITLE_LINES:
            raise NotCurves

    def _check_is_log(self, points: list[Point]) -> None:
        """A log's steps rise. Data has many rows for a step, or has the time under `epoch`."""
        step = points[0][1]
        self._rows += 1
        self._repeats += any(step <= self._last_steps.get(name, step - 1) for name, _, _ in points)
        self._last_steps |= {name: step for name, _, _ in points}
        is_time = step > _UNIX_TIME and str(step_name(self._header)).lower() == "epoch"
        if is_time or self._repeats > 1 + self._rows / 4:
            raise NotCurves


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
