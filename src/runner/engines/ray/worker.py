"""What a Ray worker does for one unit."""

import pickle
import socket
from functools import cache, lru_cache

from runner.engines.ray.node import DriverEnvironment
from runner.errors import Failed
from runner.units.inside import ACTIVITY, Activity
from runner.units.work import MapCall, Outcome, UnitFailure, run_unit


def compute(
    expected: DriverEnvironment, call: bytes, unit: bytes, threads: int
) -> tuple[Outcome, int]:
    """Returns the outcome and the items ticked. It never raises, so Ray repeats only a loss."""
    ACTIVITY.set(activity := Activity(threads))
    try:
        _check(expected)
        outcome = run_unit(_loaded(call), pickle.loads(unit))
    except Exception as error:
        outcome = UnitFailure.of(error)
    return outcome, activity.items


@cache
def _check(expected: DriverEnvironment) -> None:
    """Checks this node's software, as it may have joined since the run began."""
    if difference := expected.difference():
        raise Failed(f"the Ray node {socket.gethostname()} {difference}")


@lru_cache(maxsize=2)
def _loaded(message: bytes) -> MapCall:
    call: MapCall = pickle.loads(message)
    return call
