"""Chooses the charts that answer a sweep's question."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from markupsafe import Markup

from runner.errors import Refused
from runner.reports import charts
from runner.reports.cards import Card
from runner.reports.charts import Series
from runner.reports.curves import MAX_RUNS, curve_cards
from runner.reports.summary import setting_keys, shown_metrics, standing_of
from runner.storage.ranking import Point, label_of
from runner.storage.record import Record
from runner.storage.requirements import as_number
from runner.storage.store import Store
from runner.storage.sweep import Sweep
from runner.terminal import format_value

_MOST_CHARTED = 4
_MOST_NOTES = 20


def sweep_cards(sweep: Sweep) -> Iterator[Card]:
    """Yields the headline metrics against the swept keys, and then the runs' curves."""
    if keys := [key for key in setting_keys(sweep) if len(_distinct(sweep.points, key)) > 1]:
        yield from _metric_cards(sweep, keys)
    yield from curve_cards(list(islice(_labelled_runs(sweep), MAX_RUNS + 1)))


def _metric_cards(sweep: Sweep, keys: list[str]) -> Iterator[Card]:
    ruled_out = any(point.unmet or point.other_code for point in sweep.points)
    hollow = "A hollow point misses a requirement." * ruled_out
    for name in shown_metrics(sweep)[:_MOST_CHARTED]:
        if not (points := [point for point in sweep.points if name in point.metrics]):
            continue
        cells = len(_distinct(points, keys[0])) * len(_distinct(points, keys[-1]))
        if len(keys) == 2 and cells <= 2 * len(points):
            struck = "A grey cell misses a requirement." * ruled_out
            if any(point.stopped_at for point in sweep.points):
                struck = f"{struck} A point that was stopped early has no cell.".strip()
            yield Card(f"{name} by {keys[0]} and {keys[1]}", struck, _heat_map(sweep, keys, name))
        else:
            yield Card(f"{name} by {keys[0]}", hollow, _lines(sweep, points, keys, name))
    pair = {
        each.better: name
        for name in sweep.headlines[:2]
        if (each := sweep.declared_metrics.get(name))
    }
    if pair.keys() == {"higher", "lower"}:
        yield from _trade_off(sweep, keys, pair["higher"], pair["lower"])


def _labelled_runs(sweep: Sweep) -> Iterator[tuple[str, Record]]:
    """Yields the runs that are still there, the best point's first, with their point's label."""
    for index in sorted(range(len(sweep.points)), key=lambda index: index != sweep.verdict.best):
        point = sweep.points[index]
        seeds = {job.run: job.label for job in sweep.jobs} if not point.values else {}
        for name in point.runs:
            with suppress(Refused):
                yield seeds.get(name, point.label), Store.holding(sweep.path).recorded(name)


def _lines(sweep: Sweep, points: Sequence[Point], keys: list[str], name: str) -> Markup:
    series = []
    for label, group in _grouped(points, keys).items():
        spreads = [point.metrics[name] for point in group]
        middle, low, high = zip(*((s.median, s.low, s.high) for s in spreads), strict=True)
        x = [_place(point, keys[0]) for point in group]
        series.append(Series(label, x, middle, low, high, hollow=_ruled_out(group)))
    places = _distinct(points, keys[0])
    positive = all(not isinstance(place, str) and place > 0 for place in places)
    doubling = positive and len(places) > 2 and max(places) >= 16 * min(places)
    return charts.lines(series, keys[0], _label(sweep, name), log_x=doubling)


def _heat_map(sweep: Sweep, keys: list[str], name: str) -> Markup:
    cells = [(str(_place(each, keys[0])), str(_place(each, keys[1]))) for each in sweep.points]
    columns, rows = ([str(place) for place in _distinct(sweep.points, key)] for key in keys)
    ranks = sweep.objective if sweep.objective and sweep.objective.metric == name else None
    way = ranks or sweep.declared_metrics.get(name)
    return charts.heat_map(
        {
            cell: point.metrics[name].median
            for cell, point in zip(cells, sweep.points, strict=True)
            if name in point.metrics
        },
        columns,
        rows,
        (keys[0], keys[1], _label(sweep, name)),
        {cell: standing_of(sweep, index) for index, cell in enumerate(cells)},
        lower_is_better=bool(way and way.better == "lower"),
    )


def _trade_off(sweep: Sweep, keys: list[str], gain: str, cost: str) -> Iterator[Card]:
    """Yields what more of one metric costs in the other, such as throughput against latency."""
    points = [point for point in sweep.points if {gain, cost} <= point.metrics.keys()]
    noted = len(points) <= _MOST_NOTES
    series = [
        Series(
            label,
            [point.metrics[gain].median for point in group],
            [point.metrics[cost].median for point in group],
            notes=[format_value(point.values[keys[0]]) * noted for point in group],
            hollow=_ruled_out(group),
        )
        for label, group in _grouped(points, keys).items()
    ]
    if series:
        chart = charts.lines(series, _label(sweep, gain), _label(sweep, cost))
        yield Card(f"{cost} against {gain}", f"Points are labelled by {keys[0]}." * noted, chart)


def _grouped(points: Sequence[Point], keys: list[str]) -> dict[str, list[Point]]:
    """Returns a line's points for each combination of the later keys, in order of the first."""
    order = {place: index for index, place in enumerate(_distinct(points, keys[0]))}
    groups: dict[str, list[Point]] = {}
    for point in sorted(points, key=lambda point: order[_place(point, keys[0])]):
        groups.setdefault(label_of({key: point.values[key] for key in keys[1:]}), []).append(point)
    return groups


def _ruled_out(points: Iterable[Point]) -> set[int]:
    return {index for index, point in enumerate(points) if point.unmet or point.other_code}


def _place(point: Point, key: str) -> Any:
    number = as_number(point.values[key])
    return format_value(point.values[key]) if number is None else number


def _distinct(points: Iterable[Point], key: str) -> list[Any]:
    places = list(dict.fromkeys(_place(point, key) for point in points))
    return places if any(isinstance(place, str) for place in places) else sorted(places)


def _label(sweep: Sweep, name: str) -> str:
    return sweep.declared_metrics[name].label if name in sweep.declared_metrics else name
