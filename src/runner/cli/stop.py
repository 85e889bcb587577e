"""`runner stop RUN|SWEEP ...`."""

import argparse

from runner.queue.ending import wait_for
from runner.queue.interruption import interrupt
from runner.storage.record import LIVE, Record
from runner.storage.store import Store
from runner.terminal import echo


def main(options: argparse.Namespace) -> int:
    named = {found.path: found for found in map(Store(options.outputs).get, options.runs)}
    interrupt(live := [found for found in named.values() if found.status in LIVE])
    for found in live:
        if isinstance(found, Record) and found.sweep:
            echo(f"{found.name} is a job of {found.sweep}, which stops with it.")
    for path, found in named.items():
        ended = wait_for(path)
        echo(f"{ended.name} {'had ended already: ' * (found not in live)}{ended.status}")
    return 0
