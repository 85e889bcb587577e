"""Holds reuse to its oracles: python -m benchmarks.reuse [stale|twice [FROM TO]]

Histories are seeded by their number, so any one can be run again. The first fault ends it.
"""

import sys
import tempfile
from pathlib import Path

from tests.support.oracles.forks import preload, start_with_observer
from tests.support.oracles.histories import run_histories

HISTORIES = {"stale": 80, "twice": 20}

if __name__ == "__main__":
    start_with_observer("benchmarks.reuse")
    preload()
    for part in sys.argv[1:2] or HISTORIES:
        seeds = range(*map(int, sys.argv[2:] or [HISTORIES[part]]))
        # Outside the checkout, whose modules a forked worker keeps and so doesn't import.
        with tempfile.TemporaryDirectory() as scratch:
            run_histories(part, seeds, Path(scratch).resolve())
