"""Kills a run, or one of its workers, at a chosen operation of its work or of its finishing."""

import json
import random
import shutil
import signal
from collections import Counter
from pathlib import Path

from benchmarks.faults.jobs import Job
from benchmarks.faults.kills import BLOWS, check_aftermath
from benchmarks.forking import Tripwire, expect, run_forked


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
