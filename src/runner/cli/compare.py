"""`runner compare RUN...`."""

import argparse
import sys
from itertools import islice

from runner.cli.printing import print_json, print_table
from runner.errors import Refused
from runner.history.differences import code_diff, files_read_differently
from runner.reports.comparison import Comparison
from runner.storage.store import Store
from runner.terminal import format_number, printable

_MOST_FILES = 20


def main(options: argparse.Namespace) -> int:
    runs = list(map(Store(options.outputs).run, options.runs))
    if options.diff:
        if len(runs) != 2 or options.json:
            raise Refused("--diff prints a patch between two runs; name two, without --json")
        lines = (printable(line.replace("\r\n", "\n")) for line in code_diff(*runs))
        sys.stdout.writelines(lines)
        return 0
    comparison, files = Comparison.of(runs), files_read_differently(runs)
    names, statuses = [run.name for run in runs], [run.status for run in runs]
    if options.json:
        parts = ("settings", "inputs", "code", "libraries", "metrics")
        facts = {part: getattr(comparison, part) for part in parts}
        print_json({"runs": names, "status": statuses, **facts, "files": files})
        return 0
    rows = [["status", *statuses], *([name, *row] for name, row in comparison.differences.items())]
    rows += [[f"{name} (read)", *row] for name, row in islice(files.items(), _MOST_FILES)]
    if len(files) > _MOST_FILES:
        rows.append([f"{len(files) - _MOST_FILES:,} more files (read)", *["…"] * len(runs)])
    rows += [
        [name, *("–" if value is None else format_number(value) for value in row)]
        for name, row in comparison.metrics.items()
    ]
    print_table(["", *names], rows)
    return 0
