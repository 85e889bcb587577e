"""`runner ls [TASK]`."""

import argparse
import shutil
import sys
import textwrap
from itertools import islice

from runner.cli.printing import aligned, print_json, print_table
from runner.errors import Refused
from runner.history.finding import all_runs, all_sweeps, load_run, task_folders
from runner.history.searching import check_name, matching, sorted_by
from runner.reports.facts import brief_settings
from runner.storage.lineage import tags_of
from runner.storage.record import Record, as_json
from runner.storage.requirements import split_comparison
from runner.terminal import echo, format_duration, format_number, format_time, printable


def main(options: argparse.Namespace) -> int:
    if options.task == "sweeps":
        return _list_sweeps(options)
    asked = [order.removeprefix("-") for order in options.sort]
    asked += [split_comparison(condition)[0] for condition in options.where]
    baseline = load_run(options.baseline, options.outputs) if options.baseline else None
    runs = everything = all_runs(task_folders(options.outputs, options.task))
    for condition in options.where:
        runs = matching(runs, condition, baseline)
    for name in asked:
        check_name(everything, name)
    for order in reversed(options.sort):
        runs = sorted_by(runs, order)
    runs = runs[: options.limit]
    tags = tags_of(runs)
    if options.json:
        print_json([as_json(run) | {"tags": tags.get(run.path, [])} for run in runs])
    elif runs:
        rows = [["run", "status", "started", "took", "tags", "metrics", "settings"]]
        rows += [_row(run, tags.get(run.path, []), tuple(asked)) for run in runs]
        _print_rows(rows if tags else [row[:4] + row[5:] for row in rows])
    else:
        echo("No run matches." if everything else f"There are no runs in {options.outputs}.")
    return 0


def _row(run: Record, tags: list[str], asked: tuple[str, ...]) -> list[str]:
    """Returns a run's cells, with the metrics and settings that were asked about first."""
    metrics = dict.fromkeys([*filter(run.metrics.__contains__, asked), *islice(run.headlines, 2)])
    return [
        run.name,
        run.status,
        format_time(run.started),
        "" if run.seconds is None else format_duration(run.seconds),
        ",".join(tags),
        " ".join(f"{name}={format_number(run.metrics[name])}" for name in metrics),
        brief_settings(run, asked),
    ]


def _print_rows(rows: list[list[str]]) -> None:
    """Prints the table. A terminal is narrow, so there the settings get a line of their own."""
    if not sys.stdout.isatty():
        print_table(None, rows)
        return
    width = max(shutil.get_terminal_size().columns - 5, 40)
    header, *lines = aligned([[printable(cell) for cell in row[:-1]] for row in rows])
    print(header)
    for line, (*_, settings) in zip(lines, rows[1:], strict=True):
        print(line)
        if settings:
            print("   ", textwrap.shorten(printable(settings), width, placeholder=" …"))


def _list_sweeps(options: argparse.Namespace) -> int:
    if options.where or options.sort:
        raise Refused("--where and --sort are for runs; name a task in place of sweeps")
    sweeps = islice(all_sweeps(options.outputs), options.limit)
    if options.json:
        print_json([as_json(sweep) for sweep in sweeps])
    else:
        rows = [(s.name, s.status, format_time(s.started), s.task, s.verdict.text) for s in sweeps]
        print_table(["sweep", "status", "started", "task", "verdict"], rows)
    return 0
