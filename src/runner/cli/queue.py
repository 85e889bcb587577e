"""`runner queue`."""

import argparse
import os
import shlex
from contextlib import suppress

from runner.cli.printing import print_json, print_table
from runner.errors import Refused
from runner.queue.tickets import entries, queue_folder
from runner.storage.record import LIVE, as_json, now
from runner.storage.store import load
from runner.terminal import echo, format_duration


def main(options: argparse.Namespace) -> int:
    rows, records, root = [], [], options.outputs.resolve()
    for entry in entries(queue_folder()).values():
        if not entry.path:
            rows.append(["", "being checked", "", "", f"pid {entry.pid}"])
            continue
        with suppress(Refused):  # Its directory has been deleted.
            if (found := load(entry.path)).status in LIVE:
                # Each is a name that `logs` and `stop` take here.
                is_here = found.path.parents[1] == root
                name = found.name if is_here else os.fspath(found.path)
                since = format_duration((now() - found.started).total_seconds())
                gpus = f"{entry.gpus:g}" if entry.gpus else ""
                rows.append([name, found.status, since, gpus, shlex.join(found.command[1:])])
                records.append(as_json(found))
    if options.json:
        print_json(records)
    elif rows:
        print_table(["run", "status", "for", "gpus", "command"], rows)
    else:
        echo("The queue is empty; `runner --queue ...` adds to it.")
    return 0
