"""Which charts answer a sweep's question."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from runner.reports import charts
from runner.reports.charts import Series
from runner.reports.summary import setting_keys
from runner.storage.ranking import Point, label_of
from runner.storage.sweep import Sweep
from runner.terminal import format_value

_MOST_CHARTED = 4
_MOST_NOTES = 20


def sweep_charts(sweep: Sweep) -> Iterator[tuple[str, str]]:
    """Each chart's title and SVG."""
    keys = [
        key
        for key in setting_keys(sweep)
        if len({format_value(p.values[key]) for p in sweep.points}) > 1
    ]
    if not keys:
        return
    for name in sweep.headlines[:_MOST_CHARTED]:
        points = [point for point in sweep.points if name in point.metrics]
        is_grid = len(_distinct(points, keys[0])) * len(_distinct(points, keys[-1])) <= 2 * len(
            points
        )
        if len(keys) == 2 and is_grid:
            yield f"{name} by {keys[0]} and {keys[1]}", _heat_map(sweep, points, keys, name)
        else:
            yield f"{name} by {keys[0]}", _lines(sweep, points, keys, name)
    pair = [sweep.declared_metrics.get(name) for name in sweep.headlines[:2]]
    if {metric.better for metric in pair if metric} == {"higher", "lower"}:
        yield _trade_off(sweep, keys)


def _lines(sweep: Sweep, points: Sequence[Point], keys: list[str], name: str) -> str:
    series = []
    for label, group in _grouped(points, keys).items():
        spreads = [point.metrics[name] for point in group]
        x = [_place(point, keys[0]) for point in group]
        columns = zip(*((each.median, each.low, each.high) for each in spreads), strict=True)
        series.append(Series(label, x, *columns))
    places = _distinct(points, keys[0])
    numeric = all(not isinstance(place, str) and place > 0 for place in places)
    doubling = numeric and len(places) > 2 and max(places) >= 16 * min(places)
    return charts.lines(series, keys[0], _label(sweep, name), log_x=doubling)


def _heat_map(sweep: Sweep, points: Sequence[Point], keys: list[str], name: str) -> str:
    def cell(point: Point) -> tuple[str, str]:
        return str(_place(point, keys[0])), str(_place(point, keys[1]))

    columns, rows = ([str(place) for place in _distinct(sweep.points, key)] for key in keys)
    best = None if sweep.verdict.best is None else cell(sweep.points[sweep.verdict.best])
    ranks = sweep.objective if sweep.objective and sweep.objective.metric == name else None
    way = ranks or sweep.declared_metrics.get(name)
    return charts.heat_map(
        {cell(point): point.metrics[name].median for point in points},
        columns,
        rows,
        (keys[0], keys[1], _label(sweep, name)),
        best,
        lower_is_better=bool(way and way.better == "lower"),
    )


def _trade_off(sweep: Sweep, keys: list[str]) -> tuple[str, str]:
    """What more of one metric costs in the other, such as throughput against latency."""
    gain, cost = sorted(sweep.headlines[:2], key=lambda n: str(sweep.declared_metrics[n].better))
    groups = _grouped((p for p in sweep.points if {gain, cost} <= p.metrics.keys()), keys)
    series = [
        Series(label, *([point.metrics[name].median for point in group] for name in (gain, cost)))
        for label, group in groups.items()
    ]
    notes = [format_value(point.values[keys[0]]) for group in groups.values() for point in group]
    notes = notes if len(notes) <= _MOST_NOTES else []
    title = f"{cost} against {gain}" + (f"; points are labelled by {keys[0]}" if notes else "")
    return title, charts.scatter(series, _label(sweep, gain), _label(sweep, cost), notes)


def _grouped(points: Iterable[Point], keys: list[str]) -> dict[str, list[Point]]:
    """One line for each combination of the keys after the first, in order along the first."""
    points = list(points)
    order = {place: index for index, place in enumerate(_distinct(points, keys[0]))}
    groups: dict[str, list[Point]] = {}
    for point in sorted(points, key=lambda point: order[_place(point, keys[0])]):
        groups.setdefault(label_of({key: point.values[key] for key in keys[1:]}), []).append(point)
    return groups


def _place(point: Point, key: str) -> Any:
    value = point.values[key]
    return value if type(value) in (int, float) else format_value(value)


def _distinct(points: Iterable[Point], key: str) -> list[Any]:
    places = list(dict.fromkeys(_place(point, key) for point in points))
    return places if any(isinstance(place, str) for place in places) else sorted(places)


def _label(sweep: Sweep, name: str) -> str:
    return sweep.declared_metrics[name].label if name in sweep.declared_metrics else name
