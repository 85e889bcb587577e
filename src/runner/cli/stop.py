"""`runner stop RUN|SWEEP ...`."""

import argparse
import signal
import socket
from contextlib import suppress

from runner.errors import Refused
from runner.queue.ending import has_ended, wait_for
from runner.storage.liveness import signal_holder
from runner.storage.record import LIVE, Record
from runner.storage.store import Store
from runner.storage.sweep import Sweep
from runner.terminal import echo


def main(options: argparse.Namespace) -> int:
    named = {found.path: found for found in map(Store(options.outputs).get, options.runs)}
    live = [found for found in named.values() if found.status in LIVE]
    for found in live:
        if found.host != socket.gethostname():
            raise Refused(f"{found.name} runs on {found.host}; stop it there")
    # Those that wait go first, so that none of them takes the place of another.
    for found in sorted(live, key=lambda found: found.status != "queued"):
        _interrupt(found)
    for path, found in named.items():
        ended = wait_for(path)
        echo(f"{ended.name} {'had ended already: ' * (found not in live)}{ended.status}")
    return 0


def _interrupt(found: Record | Sweep) -> None:
    if not (signal_holder(found.path, found.pid, signal.SIGINT) or has_ended(found.path)):
        raise Refused(
            f"{found.name} isn't a process that you can signal from here; "
            "stop it as its user, and in its container if it has one"
        )
    if isinstance(found, Record):
        if found.sweep:
            echo(f"{found.name} is a job of {found.sweep}, which stops with it.")
        return
    # Ctrl-C reaches a launcher's processes too, which would otherwise get no time to save.
    for name in (job.run for job in found.jobs if job.run and job.status == "running"):
        with suppress(Refused):
            if (run := Record.load(found.path.parents[1] / name)).pid != found.pid:
                signal_holder(run.path, run.pid, signal.SIGINT)
