"""Lays the curves that runs have logged over each other."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import median

from runner.errors import Refused
from runner.reports import charts
from runner.reports.cards import Card
from runner.reports.thinning import ThinnedCurve
from runner.storage.columns import read_columns
from runner.storage.record import Record
from runner.storage.store import Store

MAX_CURVES = 48
MAX_RUNS = 200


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
    for name, curves in found.items():
        # What was logged once is a metric, and the table has it.
        if any(curve.count + curve.not_finite > 1 for _, curve in curves):
            yield _card(name, curves, legend)
    if left_out or (found and len(runs) > MAX_RUNS):
        yield Card("More curves", note=f"A page draws {MAX_CURVES} names of {MAX_RUNS} runs.")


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
    curves: dict[str, ThinnedCurve] = {}
    if not run.curves:
        return curves
    with suppress(OSError, OverflowError):
        for columns in read_columns(run.path / run.curves):
            for name, (steps, values) in columns.items():
                if name in curves or len(curves) <= MAX_CURVES:
                    curve = curves.setdefault(name, ThinnedCurve(spans, bool(run.resumed_from)))
                    curve.extend(steps, values)
    return curves
