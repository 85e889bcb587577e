"""Kills and full disks across the data tasks: python -m benchmarks.faults [PART [FROM TO]]

The parts are `crashes`, `kills` and `disk`.
Trials are seeded by their number, so any one can be run again. The first broken promise ends it.
"""

import os
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

from benchmarks.faults.crashes import count_operations, crash
from benchmarks.faults.disk import fill
from benchmarks.faults.jobs import TASKS, Job
from benchmarks.faults.kills import kill
from benchmarks.forking import Broken, preload, run_forked
from benchmarks.timing import DATA

TRIALS = {"crashes": 1000, "kills": 30, "disk": 6}
UNITS = 12

_INSIDE = "BENCHMARK_HAS_OWN_MOUNTS"


def crashes(numbers: range, folder: Path) -> None:
    preload(*(f"runner_tasks.{name}" for name in (*TASKS, "imaging", "shards")))
    jobs = [Job.prepare(task, folder / task, 4, copies=1, execute=run_forked) for task in TASKS]
    operations = [count_operations(job, folder / "outputs") for job in jobs]
    tally = Counter[str]()
    for number in numbers:
        turn = number % len(jobs)
        try:
            tally += crash(jobs[turn], number, folder / "outputs", operations[turn])
        except Broken as broken:
            raise SystemExit(f"crash {number}, of {jobs[turn].task}: {broken}") from None
    print(*(f"{count:5} {where}" for where, count in sorted(tally.items())), sep="\n")
    print(f"crashes: all {len(numbers)} ended in a clean run's bytes")


def main(kind: str, numbers: range, folder: Path) -> None:
    if kind == "crashes":
        crashes(numbers, folder)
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
    DATA.mkdir(parents=True, exist_ok=True)
    for kind in sys.argv[1:2] or TRIALS:
        with tempfile.TemporaryDirectory(dir=DATA) as scratch:
            main(kind, range(*map(int, sys.argv[2:] or [TRIALS[kind]])), Path(scratch).resolve())
