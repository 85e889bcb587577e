"""`runner show RUN`."""

import argparse
import shlex

from runner.cli.printing import print_heading, print_json, print_table
from runner.history.finding import is_sweep
from runner.reports.summary import summary_rows
from runner.storage.directory import locate
from runner.storage.record import Record, as_json
from runner.storage.sweep import Sweep
from runner.terminal import (
    console,
    format_duration,
    format_extent,
    format_number,
    format_time,
    format_value,
    printable,
)


def main(options: argparse.Namespace) -> int:
    folder = locate(options.run, options.outputs)
    subject = Sweep.load(folder) if is_sweep(folder) else Record.load(folder)
    if options.json:
        print_json(as_json(subject))
    elif isinstance(subject, Sweep):
        print_sweep(subject)
    else:
        _print_run(subject)
    return 0


def print_sweep(sweep: Sweep) -> None:
    def print_line(text: str, style: str | None = None) -> None:
        console(stderr=False).print(printable(text), style=style, soft_wrap=True)

    spread = f"; the median (lowest–highest) of {sweep.repeat} runs" if sweep.repeat > 1 else ""
    print_heading(f"{sweep.name} of {sweep.task}: {sweep.status}{spread}")
    print_table(*summary_rows(sweep))
    print_line(sweep.verdict.text, "yellow" if sweep.verdict.best is None else "green")
    for job in sweep.jobs:
        if job.status == "failed":
            print_line(f"failed: {job.label} ({job.run or 'refused'}): {job.error}", "red")
    if sweep.error:
        print_line(f"error: {sweep.error}", "red")


def _print_run(run: Record) -> None:
    took = "" if run.seconds is None else f", took {format_duration(run.seconds)}"
    facts = {
        "run": run.name,
        "status": run.status + (f": {run.error}" if run.error else ""),
        "started": format_time(run.started) + took,
        "command": shlex.join(run.command),
        "sweep": run.sweep,
        "device": run.device,
        "units": ", ".join(f"{count:,} {what}" for what, count in run.units.items() if count),
        "path": str(run.path),
    }
    print_table(None, [(name, text) for name, text in facts.items() if text])
    sections: dict[str, list[tuple[str, ...]]] = {
        "Settings (* differs from its default)": [
            (name + " *" * (name in run.changed), format_value(value))
            for name, value in run.settings.items()
        ],
        "Inputs": [
            (
                name,
                " ".join(given["spec"]),
                format_extent(given) + "".join(f", from {each['run']}" for each in given["runs"]),
            )
            for name, given in run.inputs.items()
        ],
        "Outputs": [
            (out["path"], format_extent(out), out["description"]) for out in run.outputs.values()
        ],
        "Metrics": [(name, format_number(value)) for name, value in run.metrics.items()],
    }
    for title, rows in sections.items():
        if rows:
            print_heading(title)
            print_table(None, rows)
