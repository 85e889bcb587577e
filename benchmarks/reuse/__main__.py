"""Holds reuse to its oracles: python -m benchmarks.reuse [stale|twice|reach [FROM TO]]

Histories are seeded by their number, so any one can be run again. The first fault ends it.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.forking import preload
from benchmarks.reuse.histories import STEPS, never_stale, never_twice
from benchmarks.timing import DATA, machine

ORACLES = {"stale": (never_stale, 80), "twice": (never_twice, 20)}
MODULES = ("wds_resize.task", "cv_augment.task", "femnist_reader.task")

_TIME_REACH = """
import importlib, sys, time
from runner.libraries import reach_of

importlib.import_module(sys.argv[1])
start = time.perf_counter()
reach = reach_of(sys.argv[1])
print(time.perf_counter() - start, len(reach.modules), len(reach.libraries))
"""


def histories(name: str, seeds: range) -> None:
    tally = Counter[str]()
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        for seed in seeds:
            tally += ORACLES[name][0](seed, folder := Path(scratch, "project").resolve())
            shutil.rmtree(folder)
    counts = ", ".join(f"{what} {count}" for what, count in sorted(tally.items()))
    print(f"{name}: all {len(seeds) * STEPS} steps held; {counts}")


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
    for part in sys.argv[1:2] or [*ORACLES, "reach"]:
        if part == "reach":
            reach()
        else:
            histories(part, range(*map(int, sys.argv[2:] or [ORACLES[part][1]])))
