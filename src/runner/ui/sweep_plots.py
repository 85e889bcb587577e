"""Draws a sweep's points as parallel coordinates and as a scatter plot. Each links to its runs."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, Self

from markupsafe import Markup, escape

from runner.reports import summary
from runner.reports.axes import Axis, axis_of, name_axis, swept_axis
from runner.reports.charts import Frame, shortened, text
from runner.storage.requirements import as_number
from runner.storage.sweep import Sweep
from runner.terminal import format_value

Marks = Mapping[int, tuple[str, str]]
"""For each point's index, in the order of drawing, its key in the legend and its colour."""

_WIDTH, _HEIGHT, _TOP, _SIDE = 640, 290, 34, 64
_MOST_METRICS = 100


@dataclass(frozen=True)
class Dimension:
    """A swept key or a metric."""

    title: str
    values: dict[int, Any]
    """By the index of each point that has one."""
    is_setting: bool

    @classmethod
    def all_of(cls, sweep: Sweep, indices: Sequence[int]) -> Iterator[Self]:
        points = {n: sweep.points[n] for n in sorted(indices) if sweep.points[n].metrics}
        titles = summary.setting_titles(sweep) if points else []
        for key, title in zip(summary.setting_keys(sweep), titles, strict=False):
            values = {n: as_number(point.values[key]) for n, point in points.items()}
            names = {n: format_value(point.values[key]) for n, point in points.items()}
            yield cls(title, names if None in values.values() else values, True)
        measured = (name for point in points.values() for name in point.metrics)
        for name in list(dict.fromkeys([*sweep.headlines, *measured]))[:_MOST_METRICS]:
            if medians := {
                n: p.metrics[name].median for n, p in points.items() if name in p.metrics
            }:
                yield cls(name, medians, False)

    def axis(self, margin: float) -> Axis:
        if isinstance((values := list(self.values.values()))[0], str):
            return name_axis(values)
        # Learning rates and the like are swept by factors, and crowd at the low end otherwise.
        low, high = min(values), max(values)
        is_log = 0 < 9 * low < high < sys.float_info.max and median({*values}) < high / 3
        return (swept_axis if self.is_setting else axis_of)(values, margin, is_log)


def parallel_coordinates(
    sweep: Sweep, dimensions: Sequence[Dimension], marks: Marks, links: Mapping[int, str]
) -> Markup:
    gap, length = (_WIDTH - 2 * _SIDE) / max(len(dimensions) - 1, 1), _HEIGHT - _TOP - 8
    axes = [(_SIDE + n * gap, each, each.axis(0.04)) for n, each in enumerate(dimensions)]
    parts = []
    for index in marks:
        places = [
            f"{x:.1f},{_TOP + length * (1 - axis.place(each.values[index])):.1f}"
            for x, each, axis in axes
            if index in each.values
        ]
        if places:
            shape = f'<path class="line" d="M{" ".join(places)}"/>'
            parts.append(_linked(sweep, index, shape, marks, links))
    for x, each, axis in axes:
        parts.append(f'<path class="axis" d="M{x:.1f} {_TOP}v{length}"/>')
        parts.append(
            f'<g class="title">{text(x, 14, shortened(each.title, min(18, int(gap / 7))))}</g>'
        )
        for place, words in axis.ticks:
            parts.append(text(x - 6, _TOP + length * (1 - place), shortened(words, 10), "end"))
    start = (
        f'<svg class="chart" viewBox="0 0 {_WIDTH} {_HEIGHT}" aria-label="Parallel coordinates">'
    )
    return Markup(f"{start}{''.join(parts)}</svg>")


def scatter_plot(
    sweep: Sweep, x: Dimension, y: Dimension, marks: Marks, links: Mapping[int, str]
) -> Markup:
    frame = Frame(x.axis(0.08), y.axis(0.08), x.title, y.title)
    dots = []
    for index in (each for each in marks if each in x.values and each in y.values):
        left, top = frame.at(x.values[index], y.values[index])
        shape = f'<circle cx="{left:.1f}" cy="{top:.1f}" r="5"/>'
        dots.append(_linked(sweep, index, shape, marks, links))
    return frame.svg(dots)


def _linked(sweep: Sweep, index: int, shape: str, marks: Marks, links: Mapping[int, str]) -> str:
    (key, colour), standing = marks[index], summary.standing_of(sweep, index).replace(" ", "-")
    return (
        f'<a href="{escape(links[index])}" data-key="{escape(key)}" class="{standing}" '
        f'style="color:{colour}"><title>{escape(sweep.points[index].label)}</title>{shape}</a>'
    )
