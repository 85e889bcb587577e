"""Turns curves of any length into the few hundred points that a chart has room for."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, compress, pairwise
from operator import itemgetter
from statistics import median

from runner.reports.thinning import ThinnedCurve
from runner.storage.columns import without_superseded
from runner.ui.curves import Curve

Window = tuple[float, float]
"""The lowest and the highest x in view."""


def smoothed(curve: Curve, weight: float) -> Curve:
    """Returns the moving average that TensorBoard draws: exponential, without a pull to zero."""
    rest = 1 - weight
    sums = accumulate(curve.ys, lambda before, y: before * weight + y * rest, initial=0.0)
    ys = array("d", sums)[1:]
    for place in range(len(ys)):
        if (share := 1 - weight ** (place + 1)) == 1:
            break
        ys[place] /= share
    return replace(curve, ys=ys)


def thinned(curve: Curve, window: Window, spans: int) -> tuple[list[float], list[float]]:
    """Returns the points in view and one beyond each side: all, or each span's two extremes."""
    if curve.is_sorted:
        start, end = max(bisect_left(curve.xs, window[0]) - 1, 0), bisect_right(curve.xs, window[1])
        xs, ys = curve.xs[start : end + 1].tolist(), curve.ys[start : end + 1].tolist()
    else:
        inside = [window[0] <= x <= window[1] for x in curve.xs]
        xs, ys = list(compress(curve.xs, inside)), list(compress(curve.ys, inside))
    if len(xs) <= 2 * spans:
        return xs, ys
    kept = ThinnedCurve(spans)
    kept.extend(xs, ys)
    return kept.points()


def band(curves: Sequence[Curve], window: Window, spans: int) -> dict[str, list[float]]:
    """Returns `x`, and there the curves' median as `y`, with their `low` and their `high`.

    Each curve counts from its first point to its last. Where a long one has many points near an x,
    the median takes their mean, and the band their extremes.
    """
    curves = list(map(_sorted, curves))
    xs = sorted({x for curve in curves for x in thinned(curve, window, spans)[0]})
    xs = [*xs[: -1 : math.ceil(len(xs) / (2 * spans)) or 1], *xs[-1:]]
    edges = [*xs[:1], *(a / 2 + b / 2 for a, b in pairwise(xs)), *xs[-1:]]
    result: dict[str, list[float]] = {"x": xs, "y": [], "low": [], "high": []}
    for x, (left, right) in zip(xs, pairwise(edges), strict=True):
        near = [
            each.ys[bisect_left(each.xs, left) : bisect_right(each.xs, right)] or [_at(each, x)]
            for each in curves
            if each.xs[0] <= x <= each.xs[-1]
        ]
        result["y"].append(median(sum(values) / len(values) for values in near))
        result["low"].append(min(map(min, near)))
        result["high"].append(max(map(max, near)))
    return result


def by_time(curve: Curve, reached: Curve | None, seconds: float) -> Curve:
    """Returns the curve against seconds, given the step that it had `reached` at some of them.

    The points between two of those are spread evenly, and without any over the run's `seconds`.
    """
    samples = zip(reached.ys, reached.xs, strict=True) if reached else ()
    times: dict[int, float] = {}  # by a point's place
    for step, time in without_superseded(samples, itemgetter(0)):
        times.setdefault(max(bisect_right(curve.xs, step) - 1, 0), time)
    # What came before the first sample, or after the last, was within a second of it.
    times.setdefault(0, max(min(times.values(), default=0) - 1, 0))
    times.setdefault(len(curve.xs) - 1, max(times.values()) + (1 if reached else max(seconds, 0)))
    xs = array("d", [times[0]])
    for (first, start), (last, end) in pairwise(sorted(times.items())):
        pace = (end - start) / (last - first)
        xs.extend([start + count * pace for count in range(1, last - first + 1)])
    return replace(curve, xs=xs, is_sorted=True)


def _at(curve: Curve, x: float) -> float:
    """Returns the value on the straight line between the points on either side."""
    xs, ys, place = curve.xs, curve.ys, bisect_left(curve.xs, x)
    if xs[place] == x:
        return ys[place]
    share = (x - xs[place - 1]) / (xs[place] - xs[place - 1])
    return ys[place - 1] * (1 - share) + ys[place] * share


def _sorted(curve: Curve) -> Curve:
    if curve.is_sorted:
        return curve
    xs, ys = zip(*sorted(zip(curve.xs, curve.ys, strict=True)), strict=True)
    return Curve(array("d", xs), array("d", ys))
