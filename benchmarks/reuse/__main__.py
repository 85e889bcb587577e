"""Holds reuse to its oracles: python -m benchmarks.reuse [stale|twice|reach [FROM TO]]

Histories are seeded by their number, so any one can be run again. The first fault ends it.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import DATA, machine
from tests.support.oracles.forks import preload
from tests.support.oracles.histories import run_histories

HISTORIES = {"stale": 80, "twice": 20}
MODULES = ("wds_resize.task", "cv_augment.task", "femnist_reader.task")

_TIME_REACH = """
import importlib, sys, time
from runner.libraries.reach import reach_of

importlib.import_module(sys.argv[1])
start = time.perf_counter()
reach = reach_of(sys.argv[1])
print(time.perf_counter() - start, len(reach.modules), len(reach.libraries))
"""


def reach() -> None:
    """Times working out what a task's code reaches, each time in a new process."""
    print(machine())
    for module in MODULES:
        firsts, laters = zip(*(_first_and_later(module) for _ in range(7)), strict=True)
        first, later = (statistics.median(float(r[0]) for r in each) for each in (firsts, laters))
        size = f"{firsts[0][1]} modules, {firsts[0][2]} libraries"
        print(f"{module:<20} {later:.3f} s, and {first:.3f} s with an empty cache, for {size}")


def _first_and_later(module: str) -> list[list[str]]:
    command = [sys.executable, "-c", _TIME_REACH, f"runner_tasks.{module}"]
    with tempfile.TemporaryDirectory(dir=DATA) as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        return [subprocess.check_output(command, text=True, env=environment).split() for _ in "12"]


if __name__ == "__main__":
    DATA.mkdir(parents=True, exist_ok=True)
    preload()
    for part in sys.argv[1:2] or [*HISTORIES, "reach"]:
        if part == "reach":
            reach()
        else:
            seeds = range(*map(int, sys.argv[2:] or [HISTORIES[part]]))
            with tempfile.TemporaryDirectory(dir=DATA) as scratch:
                run_histories(part, seeds, Path(scratch).resolve())
