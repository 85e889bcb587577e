"""What a Ray worker does for one unit."""

import pickle
import socket
from functools import cache, lru_cache

from runner.engines.node import Environment
from runner.errors import Failed
from runner.storage.journal import UnitRecord
from runner.units.inside import ACTIVITY, Activity
from runner.units.work import MapCall, UnitFailure, run_unit


def work(
    expected: Environment, step: bytes, order: bytes, threads: int
) -> tuple[UnitRecord | UnitFailure, int]:
    """The outcome, and the items ticked. It never raises, so Ray repeats only what it loses."""
    ACTIVITY.set(activity := Activity(threads))
    try:
        _check(expected)
        outcome = run_unit(_loaded(step), *pickle.loads(order))
    except Exception as error:
        outcome = UnitFailure.of(error)
    return outcome, activity.items


@cache
def _check(expected: Environment) -> None:
    """A node may have joined since the run began."""
    if difference := expected.difference():
        raise Failed(f"the Ray node {socket.gethostname()} {difference}")


@lru_cache(maxsize=2)
def _loaded(message: bytes) -> MapCall:
    step: MapCall = pickle.loads(message)
    return step
