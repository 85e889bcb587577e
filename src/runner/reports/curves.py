"""Lays the curves that runs have logged over each other."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

from runner.errors import Refused
from runner.reports import charts
from runner.reports.cards import Card
from runner.reports.thinning import ThinnedCurve
from runner.storage.columns import read_columns
from runner.storage.found import useful_first
from runner.storage.record import USAGE_CURVES, Record
from runner.storage.store import Store

MAX_CURVES = 48
MAX_RUNS = 200

_PREFIX = re.compile(r"[^/.]+(?=[/.])|(train|val|valid|eval|test)(?=_)")
USAGE = {
    # The title, the unit, and how many of the stored values make one.
    "cpu_cores": ("CPU", "cores", 1),
    "memory": ("Memory", "MB", 1e6),
    "gpu_utilisation": ("GPU", "% busy", 1),
    "gpu_memory": ("GPU memory", "MB", 1e6),
}


def curve_cards(runs: Sequence[tuple[str, Record]]) -> Iterator[Card]:
    """Yields a chart for each logged name, given each run with its words for the legend."""
    spans = max(64, min(500, 10_000 // max(len(runs), 1)))
    found: dict[str, list[tuple[str, ThinnedCurve]]] = {}
    left_out = False
    for label, run in runs[:MAX_RUNS]:
        for name, curve in _curves_of(run, spans).items():
            if name in found or len(found) < MAX_CURVES:
                found.setdefault(name, []).append((label, curve))
            left_out |= name not in found
    legend = [label for label, _ in runs[:MAX_RUNS]]
    # What was logged once is a metric, and the table has it.
    drawn = [name for name in found if any(c.count + c.not_finite > 1 for _, c in found[name])]
    for group, names in by_prefix(drawn).items():
        yield from (replace(_card(name, found[name], legend), group=group) for name in names)
    if left_out or (found and len(runs) > MAX_RUNS):
        yield Card("More curves", note=f"A page draws {MAX_CURVES} names of {MAX_RUNS} runs.")


def by_prefix(names: Iterable[str]) -> dict[str, list[str]]:
    """Returns the names under their headings, such as `train` for `train/loss`."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(match[0] if (match := _PREFIX.match(name)) else "", []).append(name)
    return {prefix or "Other curves" * (len(groups) > 1): each for prefix, each in groups.items()}


def usage_cards(runs: Sequence[tuple[str, Record]]) -> Iterator[Card]:
    """Yields a chart of each thing that the runs were sampled to use."""
    spans, legend = max(64, 500 // len(runs)), [label for label, _ in runs[:MAX_RUNS]]
    files = (run.path / USAGE_CURVES for _, run in runs[:MAX_RUNS])
    sampled = [_thinned(file, spans, USAGE.__contains__) for file in files]
    for name, (title, unit, size) in USAGE.items():
        curves = [
            (label, each[name]) for label, each in zip(legend, sampled, strict=True) if name in each
        ]
        if any(curve.count > 1 for _, curve in curves):
            points = [(label, *curve.points()) for label, curve in curves]
            series = [charts.Series(label, xs, [y / size for y in ys]) for label, xs, ys in points]
            yield Card(
                title, chart=charts.lines(series, "seconds", unit, legend=legend), group="Usage"
            )


def _card(name: str, curves: list[tuple[str, ThinnedCurve]], legend: list[str]) -> Card:
    series = [charts.Series(label, *curve.points()) for label, curve in curves if curve.count]
    lost = [label for label, curve in curves if curve.not_finite]
    note = None
    if lost:
        where = f", in {'; '.join(lost[:5])}{'; …' * (len(lost) > 5)}" * (len(legend) > 1)
        note = f"NaN or infinite, and not drawn: {sum(c.not_finite for _, c in curves):,}{where}."
    if not series:
        return Card(f"{name} by step", note=note)
    values = [value for each in series for value in each.y]
    # One spike or a steep start would press all the rest flat.
    log = min(values) > 0 and max(values) > 50 * median(values)
    chart = charts.lines(series, "step", name + " (log scale)" * log, log_y=log, legend=legend)
    return Card(f"{name} by step", chart=chart, note=note)


def _curves_of(run: Record, spans: int) -> dict[str, ThinnedCurve]:
    """Returns a run's curves by name. A pipeline has those of its steps, as `STEP.NAME`."""
    curves = _own_curves(run, spans)
    for step, facts in run.steps.items():
        with suppress(Refused):
            if facts["run"]:
                own = _own_curves(Store.holding(run.path).recorded(facts["run"]), spans)
                curves |= {f"{step}.{name}": curve for name, curve in own.items()}
    return curves


def _own_curves(run: Record, spans: int) -> dict[str, ThinnedCurve]:
    if not run.curves:
        return {}
    useful = useful_first(run.found, run.found)
    left_out = set(useful[MAX_CURVES + 1 :])
    curves = _thinned(
        run.path / run.curves, spans, lambda name: name not in left_out, bool(run.resumed_from)
    )
    return {name: curves[name] for name in useful_first(curves, run.found)}


def _thinned(
    file: Path, spans: int, is_wanted: Callable[[str], bool], is_resumed: bool = False
) -> dict[str, ThinnedCurve]:
    curves: dict[str, ThinnedCurve] = {}
    with suppress(OSError, OverflowError):
        for columns in read_columns(file):
            for name, (steps, values) in columns.items():
                if name in curves or (len(curves) <= MAX_CURVES and is_wanted(name)):
                    curve = curves.setdefault(name, ThinnedCurve(spans, is_resumed))
                    curve.extend(steps, values)
    return curves
