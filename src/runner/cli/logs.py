"""`runner logs [-f] RUN|SWEEP`."""

import argparse
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from runner.queue.ending import POLL_S, has_ended
from runner.reports.logs import logs_of
from runner.storage.store import Store, load
from runner.terminal import echo


def main(options: argparse.Namespace) -> int:
    path = Store(options.outputs).locate(options.run)
    if (found := load(path)).status == "queued":
        echo(f"{found.name} is queued; `runner queue` shows what is before it.")
    shown, last = Counter[Path](), None
    while True:
        is_all = not options.follow or has_ended(path)
        for file in logs_of(load(path)):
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


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
