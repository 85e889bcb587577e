"""`runner prune`."""

import argparse
import sys

from runner.cli.printing import print_json, print_table
from runner.errors import Failed
from runner.history.finding import all_runs, task_folders
from runner.history.pruning import Selection, choose, delete, space_freed
from runner.storage.record import Record
from runner.terminal import echo, format_size, format_time


def main(options: argparse.Namespace) -> int:
    task_folders(options.outputs, options.task)  # refuses a task that has no runs
    selection = Selection(options.task, options.older_than, options.status or (), options.keep)

    def chosen() -> list[Record]:
        folders = [folder for folder in task_folders(options.outputs) if not folder.is_symlink()]
        return choose(all_runs(folders), selection)

    runs = chosen()
    freed = space_freed(runs)
    if runs and not options.json:
        print_table(None, [(run.name, run.status, format_time(run.started)) for run in runs])
        sys.stdout.flush()
    what = f"{len(runs):,} run{'s' * (len(runs) != 1)}, freeing {format_size(freed)}"
    deleting = bool(runs) and not options.dry_run and (options.yes or _agrees(f"Delete {what}?"))
    if deleting:
        if not options.yes:
            # A run that reads one of them may have started while the question stood.
            still = {run.path for run in chosen()}
            runs = [run for run in runs if run.path in still]
        try:
            delete(runs)
        except OSError as error:
            raise Failed(f"can't delete {error.filename}: {error.strerror}") from None
    if options.json:
        print_json({"runs": [run.name for run in runs], "bytes": freed, "deleted": deleting})
    elif deleting:
        echo(f"Deleted {what}.")
    else:
        echo(
            f"Nothing was deleted; --yes deletes {what}." if runs else "There is nothing to prune."
        )
    return 0


def _agrees(question: str) -> bool:
    print(question, "[y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    print(end="" if answer and sys.stdin.isatty() else "\n", file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")
