"""Waits for a run or a sweep, from outside."""

import time
from pathlib import Path

from runner.storage.liveness import is_held
from runner.storage.record import LIVE, Record
from runner.storage.store import load
from runner.storage.sweep import Sweep

POLL_S = 0.1


def has_ended(path: Path) -> bool:
    """Says whether it has written all that it will. On another host, only its record tells."""
    return not is_held(path) and load(path).status not in LIVE


def wait_for(path: Path) -> Record | Sweep:
    while not has_ended(path):
        time.sleep(POLL_S)
    return load(path)
