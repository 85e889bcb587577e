"""Thins a curve of any length in fixed memory, and keeps its spikes."""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from runner.storage.columns import without_superseded

_Point = tuple[int, Any, float]
"""A point's place in the stream, its x and its y."""


class ThinnedCurve:
    """Cuts a stream of points into equal spans, and keeps the lowest and highest of each."""

    def __init__(self, most_spans: int, resumed: bool = False) -> None:
        self.count = 0
        self.not_finite = 0
        """How many values were left out as NaN or infinite."""
        self._most_spans = most_spans
        self._resumed = resumed
        self._length = 1
        self._spans: dict[int, list[_Point]] = {}
        self._ends: list[_Point] = []

    def extend(self, xs: Sequence[Any], ys: Sequence[float]) -> None:
        if not all(map(math.isfinite, ys)):
            finite = [index for index, y in enumerate(ys) if math.isfinite(y)]
            self.not_finite += len(ys) - len(finite)
            xs, ys = [xs[index] for index in finite], [ys[index] for index in finite]
        if not ys:
            return
        before, self.count = self.count, self.count + len(ys)
        self._ends = [*(self._ends[:1] or [(0, xs[0], ys[0])]), (self.count - 1, xs[-1], ys[-1])]
        while self.count > self._length * self._most_spans:
            self._length *= 2
            spans, self._spans = self._spans, {}
            for points in spans.values():
                self._keep(points)
        for start in range(-(before % self._length), len(ys), self._length):
            span = ys[(first := max(start, 0)) : start + self._length]
            extremes = (first + span.index(min(span)), first + span.index(max(span)))
            self._keep([(before + index, xs[index], ys[index]) for index in extremes])

    def points(self) -> tuple[list[Any], list[float]]:
        """Returns the x and y of the points kept, in order, with the first and the last."""
        kept = {point[0]: point for span in (*self._spans.values(), self._ends) for point in span}
        ordered = [kept[index] for index in sorted(kept)]
        if self._resumed:
            ordered = without_superseded(ordered, itemgetter(1))
        return [x for _, x, _ in ordered], [y for _, _, y in ordered]

    def _keep(self, points: list[_Point]) -> None:
        number = points[0][0] // self._length
        points = [*self._spans.get(number, ()), *points]
        self._spans[number] = [min(points, key=itemgetter(2)), max(points, key=itemgetter(2))]
