"""A sweep as a table, for the terminal and for CSV."""

import csv
import io

from runner.storage.ranking import Point, Spread
from runner.storage.sweep import Sweep
from runner.terminal import format_number, format_value


def setting_keys(sweep: Sweep) -> list[str]:
    """Returns the swept keys that tell its points apart, which leaves out the seeds."""
    return [key for key in sweep.keys if all(key in point.values for point in sweep.points)]


def has_repeats(sweep: Sweep) -> bool:
    return sweep.repeat > 1 or len(sweep.jobs) > len(sweep.points)


def summary_rows(sweep: Sweep) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, with `*` on the best and `=` on leaders that are level."""
    keys = setting_keys(sweep)
    header = ["", *keys, *sweep.headlines, "runs"]
    rows = [
        [
            mark_of(sweep, index),
            *(format_value(point.values[key]) for key in keys),
            *(figure(point.metrics.get(name)) for name in sweep.headlines),
            runs_of(point),
        ]
        for index, point in enumerate(sweep.points)
    ]
    return header, rows


def mark_of(sweep: Sweep, index: int) -> str:
    return "*" if index == sweep.verdict.best else "=" if index in sweep.verdict.tied else ""


def figure(spread: Spread | None) -> str:
    if spread is None:
        return "–"
    if spread.low == spread.high:
        return format_number(spread.low)
    return (
        f"{format_number(spread.median)} ({format_number(spread.low)}–{format_number(spread.high)})"
    )


def runs_of(point: Point) -> str:
    versions = " ".join(run.rpartition("/")[2] for run in point.runs)
    stopped = len(point.runs) > point.succeeded + point.failed
    notes = [f"({point.failed} failed)"] * bool(point.failed) + ["(interrupted)"] * stopped
    return " ".join([versions, *notes]).strip()


def summary_csv(sweep: Sweep) -> str:
    """A row for each point, with every metric: its median, and with repeats its range."""
    measured = (name for point in sweep.points for name in point.metrics)
    names = list(dict.fromkeys([*sweep.headlines, *measured]))
    parts = {"": "median", "_low": "low", "_high": "high"} if has_repeats(sweep) else {"": "median"}
    columns = [(name, suffix) for name in names for suffix in parts]
    header = [name + suffix for name, suffix in columns]
    keys = setting_keys(sweep)
    rows: list[list[object]] = [[*keys, *header, "best", "runs_ok", "runs_failed", "runs"]]
    for index, point in enumerate(sweep.points):
        figures = [getattr(point.metrics.get(name), parts[suffix], "") for name, suffix in columns]
        facts = [index == sweep.verdict.best, point.succeeded, point.failed, " ".join(point.runs)]
        rows.append([*(point.values[key] for key in keys), *figures, *facts])
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return format_value(value)
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
