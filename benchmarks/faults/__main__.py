"""Kills and full disks across the data tasks: python -m benchmarks.faults [PART [FROM TO]]

The parts are `crashes`, `kills` and `disk`.
Trials are seeded by their number, so any one can be run again. The first broken promise ends it.
"""

import os
import sys
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.faults.disk import fill
from benchmarks.timing import DATA
from tests.support.oracles.crashes import run_crashes
from tests.support.oracles.forks import start_with_observer
from tests.support.oracles.jobs import TASKS, Job
from tests.support.oracles.kills import kill

TRIALS = {"crashes": 1000, "kills": 30, "disk": 6}
UNITS = 12

_INSIDE = "BENCHMARK_HAS_OWN_MOUNTS"


def main(kind: str, numbers: range, folder: Path) -> None:
    if kind == "crashes":
        run_crashes(numbers, folder)
        return
    prepared = cache(lambda task: Job.prepare(task, folder / task, UNITS))
    for number in numbers:
        job = prepared(TASKS[number % len(TASKS)])
        print(f"{number:3} {job.task:<14} ", end="", flush=True)
        if kind == "kills":
            done = kill(job, number, folder / "outputs")
            fault = f"{done.signal.name} to the {done.victim} at {done.seconds:.2f} s"
            units = done.resumed.units
        else:
            free, resumed = fill(job, number, folder / "disk")
            fault, units = f"{free / 1e6:.1f} MB free for {job.size / 1e6:.1f}", resumed.units
        print(f"{fault}; then {units['reused']} reused, {units['computed']} computed", flush=True)
    print(f"{kind}: all {len(numbers)} ended in a clean run's bytes")


if __name__ == "__main__":
    if not os.environ.get(_INSIDE):
        # The small disks are mounted where nothing else sees them.
        private = ["unshare", "--map-root-user", "--mount", *sys.orig_argv]
        os.execvpe(private[0], private, os.environ | {_INSIDE: "1"})
    start_with_observer("benchmarks.faults")
    DATA.mkdir(parents=True, exist_ok=True)
    for kind in sys.argv[1:2] or TRIALS:
        with tempfile.TemporaryDirectory(dir=DATA) as scratch:
            main(kind, range(*map(int, sys.argv[2:] or [TRIALS[kind]])), Path(scratch).resolve())
