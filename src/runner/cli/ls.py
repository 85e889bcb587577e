"""`runner ls [TASK]`."""

import argparse
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path

from runner.cli.printing import aligned, print_json, print_table
from runner.errors import Refused
from runner.reports.facts import brief_settings
from runner.storage.directory import default_remote
from runner.storage.query import Query
from runner.storage.record import Record, as_json
from runner.storage.rows import Runs, csv_of
from runner.storage.store import Store, tags_of
from runner.storage.sweep import Sweep
from runner.terminal import echo, format_duration, format_number, format_time, printable

_NOTE_WIDTH = 60


def main(options: argparse.Namespace) -> int:
    store = Store(options.outputs)
    if options.csv and (options.json or options.task == "sweeps"):
        raise Refused("--csv lists runs, and not with --json; a sweep has its summary.csv")
    if options.task == "sweeps" and (options.where or options.sort):
        raise Refused("--where and --sort are for runs; name a task in place of sweeps")
    if options.remote is not None:
        _list_remote(options)
    elif options.task == "sweeps":
        _print_sweeps(store.sweeps(), options)
    else:
        query = _query(options, store.run(options.baseline) if options.baseline else None)
        runs = store.runs(options.task, query)
        if not _print_runs(runs, tags_of(runs), lambda run: run.note, query, options):
            has_runs = any(any(store.versions(task)) for task in store.tasks(options.task))
            echo("No run matches." if has_runs else f"There are no runs in {options.outputs}.")
    return 0


def _list_remote(options: argparse.Namespace) -> None:
    from runner.remotes.catalog import Catalog
    from runner.remotes.remote import opened

    if not (location := options.remote or default_remote()):
        raise Refused("give --remote a folder or a URL, or set RUNNER_REMOTE")
    with opened(location) as remote:
        catalog = Catalog(remote)
        if options.task == "sweeps":
            _print_sweeps(catalog.sweeps(), options)
            return
        query = _query(options, catalog.run(options.baseline) if options.baseline else None)
        runs, tags = catalog.runs(options.task, query)
        notes = catalog.notes(runs)
    if not _print_runs(runs, tags, lambda run: notes.get(run.id, ""), query, options):
        echo("No run matches." if query.where else f"There are no runs in {remote.name}.")


def _query(options: argparse.Namespace, baseline: Record | None) -> Query:
    return Query(tuple(options.where), tuple(options.sort), options.limit, baseline)


def _print_runs(
    runs: list[Record],
    tags: Mapping[Path, list[str]],
    note_of: Callable[[Record], str],
    query: Query,
    options: argparse.Namespace,
) -> bool:
    """Says whether it has printed anything."""
    if options.csv:
        sys.stdout.buffer.write(csv_of(Runs(runs)).encode(errors="backslashreplace"))
    elif options.json:
        print_json(
            [as_json(run) | {"tags": tags.get(run.path, []), "note": note_of(run)} for run in runs]
        )
    elif runs:
        rows = [["run", "status", "started", "took", "tags", "metrics", "settings"]]
        rows += [_row(r, tags.get(r.path, []), note_of(r), tuple(query.names)) for r in runs]
        _print_rows(rows if tags else [row[:4] + row[5:] for row in rows])
    return bool(options.csv or options.json or runs)


def _row(run: Record, tags: list[str], note: str, asked: tuple[str, ...]) -> list[str]:
    """Returns a run's cells, with the metrics and settings that were asked about first."""
    metrics = {name: run.metric(name) for name in [*asked, *islice(run.headlines, 2)]}
    return [
        run.name,
        run.status,
        format_time(run.started),
        "" if run.seconds is None else format_duration(run.seconds),
        ",".join(tags),
        " ".join(f"{name}={format_number(v)}" for name, v in metrics.items() if v is not None),
        " ".join(filter(None, [brief_settings(run, asked), _brief_note(note)])),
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


def _print_sweeps(found: Iterable[Sweep], options: argparse.Namespace) -> None:
    sweeps = islice(found, options.limit)
    if options.json:
        print_json([as_json(sweep) for sweep in sweeps])
    else:
        rows = [(s.name, s.status, format_time(s.started), s.task, s.verdict.text) for s in sweeps]
        print_table(["sweep", "status", "started", "task", "verdict"], rows)
