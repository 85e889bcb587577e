"""Stops runs and sweeps from outside, as Ctrl-C would."""

import signal
import socket
from collections.abc import Collection
from contextlib import suppress

from runner.errors import Refused
from runner.queue.ending import has_ended
from runner.storage.liveness import signal_holder
from runner.storage.record import Record
from runner.storage.sweep import Sweep


def interrupt(live: Collection[Record | Sweep]) -> None:
    """Asks each to stop, and doesn't wait. One that was asked before is killed."""
    for found in live:
        if found.host != socket.gethostname():
            raise Refused(f"{found.name} runs on {found.host}; stop it there")
    # Those that wait go first, so that none of them takes the place of another.
    for found in sorted(live, key=lambda found: found.status != "queued"):
        if not (signal_holder(found.path, found.pid, signal.SIGINT) or has_ended(found.path)):
            raise Refused(
                f"{found.name} isn't a process that you can signal from here; "
                "stop it as its user, and in its container if it has one"
            )
        if isinstance(found, Sweep):
            _interrupt_jobs(found)


def _interrupt_jobs(sweep: Sweep) -> None:
    # Ctrl-C reaches a launcher's processes too, which would otherwise get no time to save.
    for name in (job.run for job in sweep.jobs if job.run and job.status == "running"):
        with suppress(Refused):
            if (run := Record.load(sweep.path.parents[1] / name)).pid != sweep.pid:
                signal_holder(run.path, run.pid, signal.SIGINT)
