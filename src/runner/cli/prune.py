"""`runner prune [TASK | RUN ...]`."""

import argparse
import sys
from itertools import chain
from pathlib import Path

from runner.cli.printing import print_json, print_table
from runner.errors import Failed, Refused
from runner.history.file_pruning import drop_files, matching_files
from runner.history.prune import Selection, choose, delete, finish_deleting, space_freed, space_in
from runner.storage.record import Record
from runner.storage.store import Store
from runner.terminal import echo, format_size, format_time

_MOST_REASONS = 10


def main(options: argparse.Namespace) -> int:
    outputs, paths = _named(options.names, options.outputs)
    selection = Selection(paths or None, options.older_than, options.status or (), options.keep)
    runs, spared = choose(outputs, selection)
    if options.files:
        return _prune_files(options, outputs, runs, spared)
    freed = space_freed(runs)
    if not options.json:
        _print_choice(runs, spared)
    question = f"Delete {_extent(runs, freed)}?"
    deleting = bool(runs) and not options.dry_run and (options.yes or _confirm(question))
    try:
        if deleting:
            deleted = delete(outputs, runs)
            gone = {run.path for run in deleted}
            freed = freed - space_freed(run for run in runs if run.path not in gone) if gone else 0
            runs = deleted
        elif not options.dry_run:
            finish_deleting(outputs)
    except OSError as error:
        raise Failed(f"can't delete {error.filename}: {error.strerror}") from None
    if options.json:
        names = [run.name for run in runs]
        print_json({"runs": names, "bytes": freed, "deleted": deleting, "spared": spared})
    elif deleting:
        echo(f"Deleted {_extent(runs, freed)}.")
    elif runs:
        echo(f"Nothing was deleted; --yes deletes {_extent(runs, freed)}.")
    else:
        echo("There is nothing to prune.")
    return 0


def _prune_files(
    options: argparse.Namespace, outputs: Path, runs: list[Record], spared: dict[str, str]
) -> int:
    matches = {run.name: files for run in runs if (files := matching_files(run, options.files))}
    runs, files = [run for run in runs if run.name in matches], [*chain(*matches.values())]
    freed = space_in(files)
    if not options.json:
        _print_choice(runs, spared)
    extent = f"{len(files):,} file{'s' * (len(files) != 1)} of {_extent(runs, freed)}"
    deleting = bool(runs) and not options.dry_run and (options.yes or _confirm(f"Delete {extent}?"))
    try:
        dropped = drop_files(outputs, runs, options.files) if deleting else matches
    except OSError as error:
        raise Failed(f"can't delete {error.filename}: {error.strerror}") from None
    if needed := matches.keys() - dropped.keys():
        spared |= dict.fromkeys(needed, "it has come to be needed")
        freed -= space_in(file for name in needed for file in matches[name])
        extent = f"the files of {_extent([run for run in runs if run.name in dropped], freed)}"
    if options.json:
        names = [str(file) for file in chain(*dropped.values())]
        result = {"runs": [*dropped], "files": names, "bytes": freed}
        print_json(result | {"deleted": deleting, "spared": spared})
    elif runs:
        echo(f"Deleted {extent}." if deleting else f"Nothing was deleted; --yes deletes {extent}.")
    else:
        echo("No file matches in the files/ of a run that may be pruned.")
    return 0


def _named(names: list[str], outputs: Path) -> tuple[Path, set[Path]]:
    """Returns the root to prune, and the runs and tasks' folders that are named in it."""
    roots, paths = set(), set()
    for name in names:
        if "/" not in name.rstrip("/") and not Path(name, "run.json").exists():
            roots.add(outputs.resolve())
            paths.add((outputs / Store(outputs).tasks(name)[0]).resolve())
        else:
            run = Store(outputs).run(name)
            # A path may lead to another root, but a link in ours never does.
            elsewhere = (
                Path(name).exists() and outputs.absolute() not in Path(name).absolute().parents
            )
            roots.add(root := run.path.parent.parent if elsewhere else outputs.resolve())
            if run.path != root / run.name:
                raise Refused(f"{run.path} doesn't lie in an outputs root; delete it by hand")
            paths.add(run.path)
    if len(roots) > 1:
        raise Refused("these runs lie in different outputs roots; prune one root at a time")
    return next(iter(roots), outputs), paths


def _print_choice(runs: list[Record], spared: dict[str, str]) -> None:
    if runs:
        print_table(None, [(run.name, run.status, format_time(run.started)) for run in runs])
        sys.stdout.flush()
    for name in list(spared)[:_MOST_REASONS]:
        echo(f"{name} stays: {spared[name]}.")
    if len(spared) > _MOST_REASONS:
        echo(f"{len(spared) - _MOST_REASONS:,} more stay; --json says why.")


def _extent(runs: list[Record], freed: int) -> str:
    return f"{len(runs):,} run{'s' * (len(runs) != 1)}, freeing {format_size(freed)}"


def _confirm(question: str) -> bool:
    print(question, "[y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    print(end="" if answer and sys.stdin.isatty() else "\n", file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")
