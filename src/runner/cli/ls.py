"""`runner ls [TASK]`."""

import argparse
import shutil
import sys
import textwrap
from itertools import islice

from runner.cli.printing import aligned, print_json, print_table
from runner.errors import Refused
from runner.reports.facts import brief_settings
from runner.storage.query import Query
from runner.storage.record import Record, as_json
from runner.storage.rows import Runs, csv_of
from runner.storage.store import Store, tags_of
from runner.terminal import echo, format_duration, format_number, format_time, printable

_NOTE_WIDTH = 60


def main(options: argparse.Namespace) -> int:
    store = Store(options.outputs)
    if options.csv and (options.json or options.task == "sweeps"):
        raise Refused("--csv lists runs, and not with --json; a sweep has its summary.csv")
    if options.task == "sweeps":
        return _list_sweeps(store, options)
    baseline = store.run(options.baseline) if options.baseline else None
    query = Query(tuple(options.where), tuple(options.sort), options.limit, baseline)
    runs, asked = store.runs(options.task, query), query.names
    tags = tags_of(runs)
    if options.csv:
        sys.stdout.buffer.write(csv_of(Runs(runs)).encode(errors="backslashreplace"))
    elif options.json:
        print_json(
            [as_json(run) | {"tags": tags.get(run.path, []), "note": run.note} for run in runs]
        )
    elif runs:
        rows = [["run", "status", "started", "took", "tags", "metrics", "settings"]]
        rows += [_row(run, tags.get(run.path, []), tuple(asked)) for run in runs]
        _print_rows(rows if tags else [row[:4] + row[5:] for row in rows])
    else:
        has_runs = any(any(store.versions(task)) for task in store.tasks(options.task))
        echo("No run matches." if has_runs else f"There are no runs in {options.outputs}.")
    return 0


def _row(run: Record, tags: list[str], asked: tuple[str, ...]) -> list[str]:
    """Returns a run's cells, with the metrics and settings that were asked about first."""
    metrics = {name: run.metric(name) for name in [*asked, *islice(run.headlines, 2)]}
    return [
        run.name,
        run.status,
        format_time(run.started),
        "" if run.seconds is None else format_duration(run.seconds),
        ",".join(tags),
        " ".join(f"{name}={format_number(v)}" for name, v in metrics.items() if v is not None),
        " ".join(filter(None, [brief_settings(run, asked), _brief_note(run.note)])),
    ]


def _brief_note(note: str) -> str:
    line = " ".join(note.split())
    return line and f"# {line[:_NOTE_WIDTH]}{'…' * (len(line) > _NOTE_WIDTH)}"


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


def _list_sweeps(store: Store, options: argparse.Namespace) -> int:
    if options.where or options.sort:
        raise Refused("--where and --sort are for runs; name a task in place of sweeps")
    sweeps = islice(store.sweeps(), options.limit)
    if options.json:
        print_json([as_json(sweep) for sweep in sweeps])
    else:
        rows = [(s.name, s.status, format_time(s.started), s.task, s.verdict.text) for s in sweeps]
        print_table(["sweep", "status", "started", "task", "verdict"], rows)
    return 0
