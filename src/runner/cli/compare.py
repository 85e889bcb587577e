"""`runner compare RUN...`."""

import argparse

from runner.cli.printing import print_json, print_table
from runner.history.finding import load_run
from runner.terminal import format_number, format_value


def main(options: argparse.Namespace) -> int:
    runs = [load_run(name, options.outputs) for name in options.runs]
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    settings = {key: [run.settings.get(key) for run in runs] for key in keys}
    settings = {key: row for key, row in settings.items() if row.count(row[0]) < len(row)}
    names = dict.fromkeys(name for run in runs for name in run.metrics)
    metrics = {name: [run.metrics.get(name) for run in runs] for name in names}
    # The same path can hold other data.
    inputs = {
        key: [run.inputs[key]["fingerprint"] for run in runs]
        for key in runs[0].inputs
        if key not in settings and all(key in run.inputs for run in runs)
    }
    inputs = {key: row for key, row in inputs.items() if len(set(row)) > 1}
    statuses = [run.status for run in runs]
    if options.json:
        differences = {"settings": settings, "inputs": inputs, "metrics": metrics}
        print_json({"runs": [run.name for run in runs], "status": statuses, **differences})
        return 0
    rows = [["status", *statuses]]
    rows += [[key, *map(format_value, row)] for key, row in settings.items()]
    rows += [[f"{key} (content)", *(str(f)[:8] for f in row)] for key, row in inputs.items()]
    rows += [
        [name, *("–" if v is None else format_number(v) for v in row)]
        for name, row in metrics.items()
    ]
    print_table(["", *(run.name for run in runs)], rows)
    return 0
