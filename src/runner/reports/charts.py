"""Draws charts as SVG, narrow enough for a phone. Every label is escaped, so it stays text.

A plotting library takes longer to import than a short sweep takes to run.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from markupsafe import Markup, escape

from runner.reports.axes import Axis, axis_of, is_numeric, name_axis, swept_axis
from runner.terminal import format_number, printable

_COLOURS = ["#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#a16207", "#475569"]
_WIDTH, _HEIGHT = 420, 280
_LETTER = 7
"""About how wide a character of a label is."""
_MOST_DOTS = 40


@dataclass(frozen=True)
class Series:
    name: str
    """Its words in the legend. Series of one name share a colour."""
    x: Sequence[Any]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    notes: Sequence[str] = ()
    """Text to put beside each point."""
    hollow: Collection[int] = ()
    """The indices of the points that are ruled out."""


def lines(
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    log_x: bool = False,
    log_y: bool = False,
    legend: Sequence[str] = (),
) -> Markup:
    """Draws lines on axes that fit them. `legend` keeps a name's colour from chart to chart."""
    ys = [value for each in series for part in (each.y, each.low, each.high) for value in part]
    xs = [value for each in series for value in each.x]
    noted = any(each.notes for each in series)
    x = axis_of(xs, 0.12) if noted else swept_axis(xs, 0.04, log_x)
    frame = Frame(x, axis_of(ys, 0.07, log_y), x_label, y_label)
    joined = is_numeric(xs) or len(series) > 1
    restarts, crowded = is_numeric(xs) and not noted, len(xs) > 5 * _MOST_DOTS
    marks = []
    for each in series:
        dotted = not joined or each.low or len(each.x) <= (1 if crowded else _MOST_DOTS)
        marks.append(_path(frame, each, restarts) * joined + (_dots(frame, each) if dotted else ""))
    return _figure(frame, series, marks, legend)


def bars(series: Sequence[Series], x_label: str, y_label: str, log_x: bool = False) -> Markup:
    """Draws bars from zero, with those of several series side by side."""
    xs = [value for each in series for value in each.x]
    gap = _narrowest_gap(axis_of(xs, 0, log_x), xs)
    x = swept_axis(xs, 0.6 * gap, log_x)
    ys = [0, *(value for each in series for value in each.y)]
    frame = Frame(x, axis_of([1.1 * y for y in ys] if any(ys) else [0, 1], 0), x_label, y_label)
    width = max(0.85 * min(_narrowest_gap(x, xs), 0.3) * frame.width / len(series), 0.6)
    marks = []
    for index, each in enumerate(series):
        rectangles = []
        for place, value in zip(each.x, each.y, strict=True):
            (left, end), (_, zero) = frame.at(place, value), frame.at(place, 0)
            left += width * (index - len(series) / 2)
            rectangles.append(
                f'<rect x="{left:.1f}" y="{min(end, zero):.1f}" width="{width:.1f}" '
                f'height="{abs(end - zero):.1f}">{_tooltip(place, value)}</rect>'
            )
            if width > 40 and len(series) == 1:
                rectangles.append(text(left + width / 2, min(end, zero) - 9, format_number(value)))
        marks.append("".join(rectangles))
    return _figure(frame, series, marks)


def heat_map(
    cells: Mapping[tuple[str, str], float],
    columns: Sequence[str],
    rows: Sequence[str],
    labels: tuple[str, str, str],
    standings: Mapping[tuple[str, str], str],
    lower_is_better: bool,
) -> Markup:
    """Draws a grid in which darker is better. `labels` name the columns, rows and colours."""
    frame = Frame(name_axis(columns), name_axis(rows), labels[0], labels[1], grid=False)
    width, height = frame.width / len(columns), frame.height / len(rows)
    shade = axis_of(list(cells.values()), 0).place
    marks = []
    # The best comes last, so that its outline lies on top.
    for cell in sorted(cells, key=lambda cell: standings[cell] == "best"):
        (x, y), value, standing = frame.at(*cell), cells[cell], standings[cell].replace(" ", "-")
        depth = 1 - shade(value) if lower_is_better else shade(value)
        marks.append(
            f'<g class="cell {standing}{" dark" * (depth > 0.5)}">'
            f"{_tooltip(', '.join(cell), value)}"
            f'<rect x="{x - width / 2:.1f}" y="{y - height / 2:.1f}" width="{width:.1f}" '
            f'height="{height:.1f}" fill="hsl(217 80% {96 - 68 * depth:.0f}%)"/>'
            + (text(x, y, format_number(value)) if width > 48 and height > 14 else "")
            + "</g>"
        )
    ends = sorted([min(cells.values()), max(cells.values())], reverse=lower_is_better)
    caption = Markup('<p class="quiet">{}, from {} (light) to {} (dark)</p>')
    return frame.svg(marks) + caption.format(labels[2], *map(format_number, ends))


def text(x: float, y: float, words: str, anchor: str = "middle", turn: int = 0) -> str:
    """Returns an SVG text element."""
    turned = f' transform="rotate({turn} {x:.1f} {y:.1f})"' if turn else ""
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{turned}>{escape(words)}</text>'


def shortened(words: str, limit: int) -> str:
    words = printable(" ".join(words.split()))
    return words if len(words) <= limit else f"…{words[1 - limit :]}"


class Frame:
    """The area inside the axes, with room around it for their labels."""

    def __init__(self, x: Axis, y: Axis, x_label: str, y_label: str, grid: bool = True) -> None:
        self.x, self.y, self.x_label, self.y_label, self.grid = x, y, x_label, y_label, grid
        self.left = 28 + _LETTER * max((min(len(words), 16) for _, words in y.ticks), default=0)
        self.width = _WIDTH - self.left - 22
        longest = max((min(len(words), 16) for _, words in x.ticks), default=0)
        self.slanted = (longest * _LETTER + 4) * len(x.ticks) > self.width
        self.height = _HEIGHT - 50 - (4 * longest if self.slanted else 0)
        self.bottom = 8 + self.height

    def at(self, x: Any, y: Any) -> tuple[float, float]:
        return self.left + self.x.place(x) * self.width, self.bottom - self.y.place(y) * self.height

    def svg(self, marks: Iterable[str]) -> Markup:
        label = escape(f"{self.y_label} by {self.x_label}")
        start = f'<svg class="chart" viewBox="0 0 {_WIDTH} {_HEIGHT}" aria-label="{label}">'
        return Markup("".join([start, *self._axes(), *marks, "</svg>"]))

    def _axes(self) -> Iterator[str]:
        for place, words in self.x.ticks:
            x, words = self.left + place * self.width, shortened(words, 16)
            yield f'<path class="grid" d="M{x:.1f} 8v{self.height}"/>' * self.grid
            yield text(
                x, self.bottom + 12, words, *(("end", -35) if self.slanted else ("middle", 0))
            )
        for place, words in self.y.ticks:
            y = self.bottom - place * self.height
            yield f'<path class="grid" d="M{self.left} {y:.1f}h{self.width}"/>' * self.grid
            yield text(self.left - 6, y, shortened(words, 16), "end")
        yield f'<path class="axis" d="M{self.left} 8v{self.height}h{self.width}"/>' * self.grid
        yield text(self.left + self.width / 2, _HEIGHT - 9, shortened(self.x_label, 48))
        yield text(9, _HEIGHT / 2 - 15, shortened(self.y_label, 36), turn=-90)


def _path(frame: Frame, series: Series, restarts: bool) -> str:
    """Returns a series' line. With `restarts`, it breaks where x goes back."""
    points = list(map(frame.at, series.x, series.y))
    moves = ["M", *("M" if restarts and b[0] < a[0] else " " for a, b in pairwise(points))]
    path = "".join(f"{move}{x:.1f},{y:.1f}" for move, (x, y) in zip(moves, points, strict=True))
    return f'<path class="line" d="{path}"/>'


def _dots(frame: Frame, series: Series) -> str:
    """Returns a series' points, with their ranges and notes."""
    points = list(map(frame.at, series.x, series.y))
    marks = []
    for place, low, high in zip(series.x, series.low, series.high, strict=False):
        (x, start), (_, end) = frame.at(place, low), frame.at(place, high)
        marks.append(f'<path class="range" d="M{x:.1f} {start:.1f}V{end:.1f}"/>')
    for index, (x, y) in enumerate(points):
        kind = ' class="hollow"' * (index in series.hollow)
        tooltip = _tooltip(series.x[index], series.y[index])
        marks.append(f'<circle{kind} cx="{x:.1f}" cy="{y:.1f}" r="3">{tooltip}</circle>')
    for note, (x, y) in zip(series.notes, points, strict=False):
        marks.append(text(x + 5, y - 8, shortened(note, 12), "start"))
    return "".join(marks)


def _figure(
    frame: Frame, series: Sequence[Series], marks: Sequence[str], legend: Sequence[str] = ()
) -> Markup:
    """Returns the chart, followed by its legend if there are several names."""
    numbers = {name: n for n, name in enumerate(dict.fromkeys(legend or (s.name for s in series)))}

    def keyed(name: str) -> str:
        number = numbers[name]
        # Past the palette, the golden angle keeps neighbours apart.
        colour = _COLOURS[number] if number < 8 else f"hsl({number * 137.5 % 360:.0f} 65% 45%)"
        return f'data-series="{number}" style="color:{colour}"'

    groups = [
        f"<g {keyed(each.name)}><title>{escape(each.name)}</title>{mark}</g>"
        for each, mark in zip(series, marks, strict=True)
    ]
    names = dict.fromkeys(each.name for each in series)
    items = "".join(f"<li {keyed(name)}><span>{escape(name)}</span></li>" for name in names)
    return frame.svg(groups) + Markup(f'<ul class="legend">{items}</ul>' * (len(numbers) > 1))


def _narrowest_gap(axis: Axis, values: Iterable[Any]) -> float:
    return min((b - a for a, b in pairwise(sorted(set(map(axis.place, values))))), default=1)


def _tooltip(place: Any, value: float) -> str:
    where = format_number(place) if isinstance(place, float) else str(place)
    return f"<title>{escape(where)}: {format_number(value)}</title>"
