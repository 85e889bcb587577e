"""The lines that a run prints, read through the patterns of `scrape`."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise
from pathlib import Path

from runner.curves.reader import CurveReader, Point
from runner.curves.readers.rows import NUMBER, number_in
from runner.task.settings import SCRAPED_NAME

_LONGEST_LINE = 4096
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?"  # as in 1,234.5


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
        for before, after in pairwise(literals):
            number = NUMBER if after[:1] == "," or before == "," else f"{_GROUPED}|{NUMBER}"
            start += rf"{before}\s*+((?>{number}))\s*+"
        self._expression = re.compile(start + literals[-1], re.ASCII)

    def points_in(self, line: str) -> Iterator[Point]:
        if match := self._expression.search(line):
            self.has_matched = True
            numbers = (number_in(text.replace(",", "")) for text in match.groups())
            row = dict(zip(self._names, numbers, strict=True))
            step = row.pop("step", next(self._counter))
            for name, value in row.items():
                if name and step is not None and value is not None and abs(step) < math.inf:
                    yield name, step, value
