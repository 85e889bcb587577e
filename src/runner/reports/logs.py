"""Which files hold what a run or a sweep has printed."""

from pathlib import Path

from runner.storage.directory import TERMINAL_LOG
from runner.storage.record import Record
from runner.storage.sweep import Sweep


def logs_of(found: Record | Sweep) -> list[Path]:
    """A sweep that has a terminal keeps no log but its jobs'."""
    if (found.path / TERMINAL_LOG).exists():
        return [found.path / TERMINAL_LOG]
    if isinstance(found, Sweep):
        return [found.path.parents[1] / job.run / "run.log" for job in found.jobs if job.run]
    return [] if found.status == "queued" else [found.path / "run.log"]
