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


class CsvLog(CurveReader):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._header: list[str] = []
        self._separator = ","
        self._titles = self._rows = self._repeats = 0
        self._last_steps: dict[str, Number] = {}
        self._numeric: set[str] = set()
        self._odd_cells: dict[str, str] = {}
        """For each column, a cell that has digits and yet is no number."""
        self._is_skipping = False

    def skip(self, data: bytes) -> None:
        self._is_skipping = True
        super().skip(data)
        self._is_skipping = False

    def read_line(self, line: str) -> Iterable[Point]:
        if not self._header:
            self._read_header(line)
            return ()
        cells = [] if self._is_skipping else _cells(line, self._separator)
        if cells == self._header or not any(cells):  # timm repeats its header after a resume
            return ()
        if len(cells) < len(self._header) or any(cells[len(self._header) :]):
            self.problem = "a row doesn't fit the header, and was skipped"
            return ()
        points = points_in(self._numbers(cells))
        if points and self.path.name.lower() not in _KNOWN_LOGS:
            self._check_is_log(points)
        return points

    def _numbers(self, cells: list[str]) -> dict[str, Number]:
        row = {}
        for name, cell in zip(self._header, cells, strict=False):
            # Any other separator leaves the comma free to be a decimal mark.
            number = number_in(cell if self._separator == "," else cell.replace(",", "."))
            if name and number is not None:
                row[name] = number
            elif any(map(str.isdigit, cell)):
                self._odd_cells[name] = cell
        self._numeric.update(row)
        for name in self._numeric & self._odd_cells.keys():
            self.problem = f"{self._odd_cells[name][:40]!r} under {name} is no plain number"
        return row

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
