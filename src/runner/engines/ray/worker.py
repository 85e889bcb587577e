"""What a Ray worker does for one unit."""

import pickle
import socket
from functools import cache, lru_cache

from runner.errors import Failed
from runner.preflight.node import Software
from runner.units.inside import ACTIVITY, Activity
from runner.units.store import Entry
from runner.units.work import Failure, Step, perform


def work(
    software: Software, step: bytes, order: bytes, threads: int
) -> tuple[Entry | Failure, int]:
    """The outcome, and the items ticked. It never raises, so Ray repeats only what it loses."""
    ACTIVITY.set(activity := Activity(threads))
    try:
        _check(software)
        outcome = perform(_loaded(step), *pickle.loads(order))
    except Exception as error:
        outcome = Failure.of(error)
    return outcome, activity.items


@cache
def _check(software: Software) -> None:
    """A node may have joined since the run began."""
    if difference := software.difference():
        raise Failed(f"the Ray node {socket.gethostname()} {difference}")


@lru_cache(maxsize=2)
def _loaded(message: bytes) -> Step:
    step: Step = pickle.loads(message)
    return step
