"""The lines that a run prints, read through the patterns of `scrape`."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from runner.curves.reader import CurveReader, Point
from runner.curves.readers.rows import NUMBER, number_in
from runner.task.settings import SCRAPED_NAME

_LONGEST_LINE = 4096


class Printed(CurveReader):
    def __init__(self, patterns: Sequence[str], path: Path) -> None:
        super().__init__(path)
        self._patterns = [_Pattern(each) for each in patterns]

    @property
    def unmatched(self) -> list[str]:
        return [each.text for each in self._patterns if not each.has_matched]

    def read_line(self, line: str) -> Iterable[Point]:
        return [point for each in self._patterns for point in each.points_in(line[:_LONGEST_LINE])]


class _Pattern:
    def __init__(self, text: str) -> None:
        self.text, self.has_matched = text, False
        pieces = SCRAPED_NAME.split(text.strip())
        self._names, self._counter = pieces[1::2], count()
        literals = [r"\s+".join(map(re.escape, each.split())) for each in pieces[::2]]
        # `loss {loss}` must not match in `val_loss 0.3`, nor `{n} it` in the middle of a number.
        start = r"(?<![\w.])" if re.match(r"[\w{]", text.strip()) else ""
        self._expression = re.compile(start + rf"\s*+((?>{NUMBER}))\s*+".join(literals), re.ASCII)

    def points_in(self, line: str) -> Iterator[Point]:
        if match := self._expression.search(line):
            self.has_matched = True
            row = dict(zip(self._names, map(number_in, match.groups()), strict=True))
            step = row.pop("step", next(self._counter))
            for name, value in row.items():
                if name and step is not None and value is not None and abs(step) < math.inf:
                    yield name, step, value
