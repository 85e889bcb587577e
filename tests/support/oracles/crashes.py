"""Kills a run, or one of its workers, at a chosen operation of its work or of its finishing."""

import json
import random
import shutil
import signal
from collections import Counter
from pathlib import Path

from tests.support.oracles.forks import Broken, Tripwire, expect, preload, run_forked
from tests.support.oracles.jobs import TASKS, Job
from tests.support.oracles.kills import BLOWS, check_aftermath


def run_crashes(numbers: range, folder: Path) -> None:
    """Makes the kills of these numbers, on each task in turn, and prints where they fell."""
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


def count_operations(job: Job, outputs: Path) -> dict[str, int]:
    """Returns how many operations on files the runner makes from its first unit on, and workers."""
    counts = {}
    for victim in ("runner", "worker"):
        tripwire = Tripwire(victim, outputs, outputs.with_name("operations"))
        _start(job, outputs, tripwire)
        counts[victim] = len(tripwire.operations())
    return counts


def crash(job: Job, number: int, outputs: Path, operations: dict[str, int]) -> Counter[str]:
    """Makes the kill of this number, holds what follows to a clean run, and says where it fell."""
    chance = random.Random(number)
    victim, blow = BLOWS[number % len(BLOWS)]
    while True:
        # The runner mostly waits during the work, so the workers' operations time half its kills.
        counted = chance.choice([victim, "worker"])
        nth = chance.randint(1, operations[counted])
        delay = chance.choice([0, chance.random() / 100])
        note = outputs.with_name("operations")
        tripwire = Tripwire(victim, outputs, note, nth, blow, delay, counted)
        status = _start(job, outputs, tripwire)
        if tripwire.take_struck():
            break
    if victim == "runner":
        where = _stage(job, outputs / job.task / "v0001")
    else:
        where = "between operations" if delay else f"at {tripwire.operations()[nth - 1]}"
    check_aftermath(job, outputs, victim, status)
    return Counter([f"{signal.Signals(blow).name} to the {victim} {where}"])


def _start(job: Job, outputs: Path, tripwire: Tripwire) -> int:
    shutil.rmtree(outputs, ignore_errors=True)
    result = run_forked(job.arguments(outputs), tripwire.install)
    expect("Traceback" not in result.stderr, result.stderr)
    return result.returncode


def _stage(job: Job, run: Path) -> str:
    if json.loads((run / "run.json").read_text())["status"] == "succeeded":
        return "in finishing, with the record written"
    is_working = len(list(run.glob(".units/*.json"))) < job.units
    return "in the work" if is_working else "in finishing, after the last unit"
