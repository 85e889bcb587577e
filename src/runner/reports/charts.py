"""Draws charts as SVG, narrow enough to read on a phone. Labels are always plain text."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from runner.terminal import format_number, printable

_COLOURS = ["#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#65a30d", "#64748b"]
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in _COLOURS]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#94a3b8",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8edf3",
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_MOST_TICKS = 12


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[Any]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()


def lines(series: Sequence[Series], x_label: str, y_label: str, log_x: bool = False) -> str:
    with _drawing(x_label, y_label) as (axes, svg):
        place = _x_axis(axes, series, log_x)
        for each in series:
            x = [place(value) for value in each.x]
            style = "o-" if len(x) <= 40 else "-"
            (line,) = axes.plot(x, each.y, style, markersize=4, label=_short(each.name))
            if each.low:
                axes.vlines(x, each.low, each.high, color=line.get_color(), linewidth=5, alpha=0.3)
        _y_from_zero(axes)
        _legend(axes, series)
    return svg.getvalue()


def bars(series: Sequence[Series], x_label: str, y_label: str, log_x: bool = False) -> str:
    with _drawing(x_label, y_label) as (axes, svg):
        place = _x_axis(axes, series, log_x)
        for each in series:
            x = [place(value) for value in each.x]
            widths = [0.85 * gap for gap in _gaps(x, log_x)]
            alpha = 0.6 if series[1:] else 1
            axes.bar(x, each.y, widths, label=_short(each.name), alpha=alpha)
        axes.grid(axis="x", visible=False)
        _y_from_zero(axes)
        _legend(axes, series)
    return svg.getvalue()


def scatter(series: Sequence[Series], x_label: str, y_label: str, notes: Sequence[str]) -> str:
    """Points joined within each series, with a note beside each."""
    with _drawing(x_label, y_label) as (axes, svg):
        for each in series:
            axes.plot(each.x, each.y, "o-", markersize=5, linewidth=1, label=_short(each.name))
        places = [place for each in series for place in zip(each.x, each.y, strict=True)]
        for note, place in zip(notes, places, strict=False):
            axes.annotate(_short(note), place, (4, 4), textcoords="offset points", fontsize=8)
        axes.xaxis.set_major_formatter(_figures())
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5))
        axes.margins(0.12)
        _y_from_zero(axes)
        _legend(axes, series)
    return svg.getvalue()


def heat_map(
    cells: Mapping[tuple[str, str], float],
    columns: Sequence[str],
    rows: Sequence[str],
    labels: tuple[str, str, str],
    best: tuple[str, str] | None,
    lower_is_better: bool,
) -> str:
    """Darker is better. `labels` name the columns, the rows and the colours."""
    with _drawing(labels[0], labels[1]) as (axes, svg):
        grid = [[cells.get((column, row), math.nan) for column in columns] for row in rows]
        colours = "Blues_r" if lower_is_better else "Blues"
        mesh = axes.pcolormesh(grid, cmap=colours, edgecolors="white")
        axes.figure.colorbar(mesh, label=_short(labels[2], 44), format=_figures())
        axes.set_xticks([n + 0.5 for n in range(len(columns))], [_short(c, 12) for c in columns])
        axes.set_yticks([n + 0.5 for n in range(len(rows))], [_short(row, 12) for row in rows])
        axes.grid(False)
        middle = 0.45 * mesh.get_clim()[0] + 0.55 * mesh.get_clim()[1]
        for (column, row), value in cells.items():
            x, y = columns.index(column), rows.index(row)
            if len(columns) <= 6 and len(rows) <= _MOST_TICKS:
                ink = "white" if (value > middle) != lower_is_better else "#0f172a"
                axes.text(
                    x + 0.5,
                    y + 0.5,
                    format_number(value),
                    color=ink,
                    ha="center",
                    va="center",
                    size=9,
                )
            if (column, row) == best:
                outline = Rectangle((x, y), 1, 1, fill=False, color=_COLOURS[1], linewidth=2.5)
                axes.add_patch(outline).set(clip_on=False, zorder=3)
    return svg.getvalue()


@contextmanager
def _drawing(x_label: str, y_label: str) -> Iterator[tuple[Axes, io.StringIO]]:
    with rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, so a glyph that matplotlib's own font lacks is no loss.
        warnings.simplefilter("ignore", UserWarning)
        figure, drawn, svg = Figure((4.8, 3.4), layout="constrained"), io.StringIO(), io.StringIO()
        axes = figure.add_subplot(xlabel=_short(x_label, 56), ylabel=_short(y_label, 44))
        axes.yaxis.set_major_formatter(_figures())
        yield axes, svg
        figure.savefig(
            drawn, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
        svg.write("<svg" + drawn.getvalue().partition("<svg")[2])


def _x_axis(axes: Axes, series: Sequence[Series], log_x: bool) -> Any:
    """Sets the axis up for numbers or for names, and returns what places a value on it."""
    values = list(dict.fromkeys(value for each in series for value in each.x))
    if not all(type(value) in (int, float) for value in values):
        places = {value: place for place, value in enumerate(values)}
        shown = values[:: math.ceil(len(values) / _MOST_TICKS)]
        names = [_short(str(value), 16) for value in shown]
        axes.set_xticks([places[value] for value in shown], names)
        if sum(map(len, names)) > 40:
            for label in axes.get_xticklabels():
                label.set(rotation=35, ha="right")
        return places.get
    if log_x and min(values, default=0) > 0:
        axes.set_xscale("log")
        narrow = max(values) < 50 * min(values)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if narrow else (1,)))
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        whole = all(isinstance(value, int) for value in values)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(7, integer=whole))
    if len(values) <= 7 and all(isinstance(value, int) for value in values):
        axes.set_xticks(values)
    axes.xaxis.set_major_formatter(_figures())
    return float


def _gaps(x: Sequence[float], log_x: bool) -> list[float]:
    """How wide a bar at each place can be."""
    ordered = sorted(set(x))
    pairs = list(pairwise(ordered))
    if log_x and ordered[0] > 0:
        share = min((2 * (b - a) / (b + a) for a, b in pairs), default=0.1)
        return [place * share for place in x]
    return [min((b - a for a, b in pairs), default=1)] * len(x)


def _y_from_zero(axes: Axes) -> None:
    """So that a small difference looks small."""
    if axes.dataLim.ymin >= 0:
        axes.set_ylim(0, 1.1 * axes.dataLim.ymax or 1)


def _legend(axes: Axes, series: Sequence[Series]) -> None:
    if 1 < len(series) <= _MOST_TICKS:
        columns = 2 if max(len(each.name) for each in series) > 14 else 3
        axes.figure.legend(loc="outside upper center", ncols=columns)


def _figures() -> ticker.Formatter:
    return ticker.FuncFormatter(lambda value, _: format_number(round(float(value), 12)))


def _short(text: str, limit: int = 26) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= limit else f"…{text[1 - limit :]}"
