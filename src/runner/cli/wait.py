"""`runner wait [RUN|SWEEP ...]`."""

import argparse
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from runner.cli.start import exit_status
from runner.queue.ending import POLL_S, wait_for
from runner.queue.tickets import entries, queue_folder
from runner.storage.store import Store
from runner.terminal import echo


def main(options: argparse.Namespace) -> int:
    named = [Store(options.outputs).locate(name) for name in options.runs]
    statuses = []
    for ended in map(wait_for, named or _whole_queue()):
        cause = f": {ended.error.splitlines()[0]}" if ended.error else ""
        style = {"succeeded": "green", "failed": "red"}.get(ended.status, "yellow")
        echo(f"{ended.name} {ended.status}{cause}", style)
        number = ended.signal or (signal.SIGINT if ended.ended else signal.SIGKILL)
        statuses.append(exit_status(ended.status, number * (ended.status == "interrupted")))
    return next(filter(None, statuses), 0)


def _whole_queue() -> Iterator[Path]:
    """Yields all that is in the queue, and all that joins it before it is empty."""
    folder, seen = queue_folder(), set[Path]()
    while live := entries(folder).values():
        new = [each.path for each in live if each.path and each.path not in seen]
        seen.update(new)
        yield from (path for path in new if path.exists())
        time.sleep(0 if new else POLL_S)
