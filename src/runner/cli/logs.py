"""`runner logs [-f] RUN|SWEEP`."""

import argparse
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from runner.queue.ending import POLL_S, has_ended
from runner.storage.directory import TERMINAL_LOG
from runner.storage.store import Store, load
from runner.storage.sweep import Sweep
from runner.terminal import echo


def main(options: argparse.Namespace) -> int:
    path = Store(options.outputs).locate(options.run)
    if (found := load(path)).status == "queued":
        echo(f"{found.name} is queued; `runner queue` shows what is before it.")
    shown, last = Counter[Path](), None
    while True:
        is_all = not options.follow or has_ended(path)
        for file in _logs_of(path):
            with suppress(FileNotFoundError), file.open("rb") as stream:
                stream.seek(shown[file])
                while data := stream.read(1 << 20):
                    if file != last and file.parent != path:
                        _write(f"==> {file.parent.parent.name}/{file.parent.name} <==\n".encode())
                    _write(data)
                    shown[file], last = stream.tell(), file
        if is_all:
            return 0
        time.sleep(2 * POLL_S)


def _logs_of(path: Path) -> list[Path]:
    """A sweep that has a terminal keeps no log but its jobs'."""
    if (path / TERMINAL_LOG).exists():
        return [path / TERMINAL_LOG]
    if isinstance(found := load(path), Sweep):
        return [found.path.parents[1] / job.run / "run.log" for job in found.jobs if job.run]
    return [] if found.status == "queued" else [path / "run.log"]


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
