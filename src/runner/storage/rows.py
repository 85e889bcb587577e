"""Runs as flat rows, for a data frame or a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from runner.storage.record import Record
from runner.terminal import format_value

_FIRST = ("run", "status")


class Runs(list[Record]):
    """A list of records."""

    def rows(self) -> list[dict[str, Any]]:
        """Returns a dict for each run: `run`, `status`, its metrics and its settings.

        Where two columns would have one name, the later is `metrics.NAME` or `settings.NAME`.
        """
        taken = {*_FIRST, *(name for run in self for name in run.metrics)}
        return [
            {
                "run": run.name,
                "status": run.status,
                **{f"metrics.{k}" if k in _FIRST else k: v for k, v in run.metrics.items()},
                **{f"settings.{k}" if k in taken else k: v for k, v in _flat(run.settings, "")},
            }
            for run in self
        ]


def csv_of(runs: Runs) -> str:
    """Returns the rows under one header, with the metrics before the settings."""
    rows, metrics = runs.rows(), {name for run in runs for name in run.metrics}
    names = dict.fromkeys([*_FIRST, *(name for row in rows for name in row)])
    header = sorted(names, key=lambda name: name not in _FIRST and name not in metrics)
    cells = (["" if row.get(name) is None else row[name] for name in header] for row in rows)
    return csv_text([header, *cells])


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    """Returns a cell's text, with an apostrophe first where a spreadsheet would run it."""
    if not isinstance(value, str):
        return format_value(value)
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value


def _flat(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
