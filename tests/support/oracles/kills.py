"""Stops a run, or one of its workers, at a random moment, and holds what follows to a clean run."""

import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from runner import Record
from tests.support import RUNNER
from tests.support.oracles.forks import Broken, expect
from tests.support.oracles.jobs import Job, checksums

BLOWS = (
    ("runner", signal.SIGKILL),
    ("worker", signal.SIGKILL),
    ("runner", signal.SIGKILL),
    ("worker", signal.SIGKILL),
    ("runner", signal.SIGTERM),
)
_GRACE_S = 30


@dataclass(frozen=True)
class Kill:
    victim: str
    signal: signal.Signals
    seconds: float
    resumed: Record


def kill(job: Job, number: int, outputs: Path, earliest: float = 0) -> Kill:
    """Makes the kill of this number. `earliest` is a share of a clean run's time."""
    chance = random.Random(number)
    victim, blow = BLOWS[number % len(BLOWS)]
    latest = job.seconds
    while True:
        shutil.rmtree(outputs, ignore_errors=True)
        seconds = chance.uniform(earliest, 1) * latest
        if (
            status := _strike([RUNNER, *job.arguments(outputs)], seconds, victim, blow)
        ) is not None:
            break
        latest = seconds  # it had ended by then
    return Kill(victim, blow, seconds, check_aftermath(job, outputs, victim, status))


def check_aftermath(job: Job, outputs: Path, victim: str, status: int) -> Record:
    """Checks what a kill left, and returns the run of the same command after it."""
    run = outputs / job.task / "v0001"
    if victim == "worker":
        expect(status == 0, f"the run ended with status {status} when a worker was killed")
        expect(checksums(run) == job.clean, "the outputs differ from a clean run's")
    elif (run / "run.json").exists():
        expect(Record.load(run).status in ("interrupted", "succeeded"), "a wrong status")
        job.check_partial(run)
    return job.check_resumes(outputs)


def _strike(command: list[str], seconds: float, victim: str, blow: signal.Signals) -> int | None:
    """Returns the runner's exit status, or None if there was nothing left to strike."""
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as runner:
        time.sleep(seconds)
        struck = False
        while not struck and runner.poll() is None:
            family = runner.children(recursive=True)
            for target in [runner] if victim == "runner" else family[:1]:
                with suppress(psutil.NoSuchProcess):
                    target.send_signal(blow)
                    struck = True
            time.sleep(0.005)
        try:
            # Every process of the run holds this pipe, so it ends only when all have.
            _, said = runner.communicate(timeout=_GRACE_S)
        except subprocess.TimeoutExpired:
            runner.kill()
            raise Broken(f"a process is still there after {_GRACE_S} s") from None
    expect(b"Traceback" not in said, said.decode())
    return int(runner.returncode) if struck else None
