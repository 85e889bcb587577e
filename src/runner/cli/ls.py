"""`runner ls [TASK]`."""

import argparse
import shutil
import sys
import textwrap
from pathlib import Path

from runner.cli.printing import aligned, print_json, print_table
from runner.history.finding import all_runs, load_each, task_folders
from runner.storage.directory import versions
from runner.storage.record import Record, as_json
from runner.terminal import (
    echo,
    format_duration,
    format_number,
    format_time,
    format_value,
    printable,
)


def main(options: argparse.Namespace) -> int:
    if options.task == "sweeps":
        return _list_sweeps(options)
    runs = all_runs(task_folders(options.outputs, options.task))[: options.limit]
    if options.json:
        print_json([as_json(run) for run in runs])
    elif runs:
        _print_rows([["run", "status", "started", "took", "metrics", "settings"], *map(_row, runs)])
    else:
        echo(f"There are no runs in {options.outputs}.")
    return 0


def _print_rows(rows: list[list[str]]) -> None:
    """A terminal is too narrow for the settings too, so there they get a line of their own."""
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


def _row(run: Record) -> list[str]:
    changed = {key: format_value(run.settings.get(key)) for key in run.changed}
    return [
        run.name,
        run.status,
        format_time(run.started),
        "" if run.seconds is None else format_duration(run.seconds),
        " ".join(
            f"{name}={format_number(value)}" for name, value in list(run.headlines.items())[:2]
        ),
        " ".join(f"{key}={_brief(value)}" for key, value in changed.items()),
    ]


def _brief(value: str) -> str:
    """The end of a long path says the most."""
    if "/" in value and Path.cwd().name:
        value = value.replace(f"{Path.cwd()}/", "")
    return value if len(value) <= 32 else f"…{value[-31:]}"


def _list_sweeps(options: argparse.Namespace) -> int:
    from runner.storage.sweep import Sweep

    sweeps = load_each(Sweep.load, versions(options.outputs / "sweeps")[: options.limit])
    if options.json:
        print_json([as_json(sweep) for sweep in sweeps])
    else:
        rows = [(s.name, s.status, format_time(s.started), s.task, s.verdict.text) for s in sweeps]
        print_table(["sweep", "status", "started", "task", "verdict"], rows)
    return 0
