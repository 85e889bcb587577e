"""`runner compare RUN...`."""

import argparse

from runner.cli.printing import print_json, print_table
from runner.reports.comparison import Comparison
from runner.storage.store import Store
from runner.terminal import format_number


def main(options: argparse.Namespace) -> int:
    runs = list(map(Store(options.outputs).run, options.runs))
    comparison = Comparison.of(runs)
    names, statuses = [run.name for run in runs], [run.status for run in runs]
    if options.json:
        parts = ("settings", "inputs", "code", "libraries", "metrics")
        print_json(
            {"runs": names, "status": statuses, **{p: getattr(comparison, p) for p in parts}}
        )
        return 0
    rows = [["status", *statuses], *([name, *row] for name, row in comparison.differences.items())]
    rows += [
        [name, *("–" if value is None else format_number(value) for value in row)]
        for name, row in comparison.metrics.items()
    ]
    print_table(["", *names], rows)
    return 0
