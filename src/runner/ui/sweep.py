"""The view of a sweep."""

from itertools import islice
from typing import Any

from runner.reports import summary
from runner.storage.record import LIVE
from runner.storage.sweep import Sweep
from runner.ui.address import ViewAddress, run_url, url
from runner.ui.charts import charts_url
from runner.ui.legend import legend_of
from runner.ui.root import Root
from runner.ui.run import log_of
from runner.ui.sweep_plots import Dimension, parallel_coordinates, scatter_plot

_MOST_ROWS = 500
_MOST_OVERLAID = 40


def sweep_view(root: Root, sweep: Sweep, address: ViewAddress) -> dict[str, Any]:
    order = _ranked(sweep)[:_MOST_ROWS]
    # The leaders and whatever runs now, which has no rank yet.
    live = [job.run for job in sweep.jobs if job.run and job.status in LIVE]
    names = dict.fromkeys([*live, *(name for n in order for name in sweep.points[n].runs)])
    runs = root.runs(islice(names, _MOST_OVERLAID))[0]
    legend = legend_of(runs, bands=True)
    entries = {run.name: entry for entry in legend for run in entry.runs}
    links = {n: _url_of(sweep.points[n].runs) for n in order}
    dimensions = {each.title: each for each in Dimension.all_of(sweep, order)}
    marks = {}
    for n in reversed(order):  # so that the best lies on top
        entry = next((entries[name] for name in sweep.points[n].runs if name in entries), None)
        marks[n] = (entry.runs[0].name, entry.colour) if entry else (f"point{n}", "grey")
    view = {
        "subject": sweep,
        "order": order,
        "marks": marks,
        "entries": entries,
        "statuses": {job.run: job.status for job in sweep.jobs},
        "runs": runs,
        "charts": charts_url(
            root, runs, ViewAddress(address.path, {**address.query, "bands": ["1"]})
        ),
        "log": log_of(root, sweep, 0),
        "dimensions": dimensions,
    }
    if len(dimensions) < 2:
        return view
    metrics = [dimensions[name] for name in summary.shown_metrics(sweep) if name in dimensions]
    x = dimensions.get(address.text("across")) or next(iter(dimensions.values()))
    y = dimensions.get(address.text("up")) or (metrics or [*dimensions.values()][1:])[0]
    shown = [each for each in dimensions.values() if each.is_setting] + metrics[::-1]
    return view | {
        "x": x,
        "y": y,
        "parallel": parallel_coordinates(sweep, shown, marks, links),
        "scatter": scatter_plot(sweep, x, y, marks, links),
    }


def _ranked(sweep: Sweep) -> list[int]:
    """Returns the points' indices: those that can win by their objective, and then the others."""

    def place(index: int) -> tuple[bool, bool, float]:
        point, objective = sweep.points[index], sweep.objective
        if not objective or objective.metric not in point.metrics:
            return True, True, 0
        is_out = point.failed > 0 or summary.standing_of(sweep, index) in ("ruled out", "stopped")
        sign = 1 if objective.better == "lower" else -1
        return False, is_out, sign * point.metrics[objective.metric].median

    return sorted(range(len(sweep.points)), key=place)


def _url_of(runs: list[str]) -> str:
    return run_url(runs[0]) if len(runs) == 1 else url("/compare", run=runs)
