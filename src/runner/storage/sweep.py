"""`sweep.json`. It is built from what the jobs leave on disk, so it works under any launcher."""

import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import msgspec

from runner.errors import Refused
from runner.storage.files import write_atomically
from runner.storage.ranking import Job, Objective, Point, Verdict, judge, points_of
from runner.storage.record import Record, Status, is_live, read_stored
from runner.task.outputs import Metric

JOBS = ".jobs"


@dataclass(frozen=True, kw_only=True)
class Sweep:
    path: Path
    task: str
    status: Status
    error: str | None = None
    command: list[str]
    keys: list[str]
    """The swept keys."""
    repeat: int
    objective: Objective | None
    declared_metrics: dict[str, Metric]
    verdict: Verdict = field(default_factory=lambda: Verdict(""))
    points: list[Point] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    started: datetime
    ended: datetime | None = None
    host: str = ""
    pid: int = 0
    pid_started: float = 0.0

    @classmethod
    def load(cls, path: Path) -> "Sweep":
        """Of one that hasn't ended, or was killed, as much as its jobs have done."""
        sweep = read_stored(cls, path.resolve(), "sweep.json")
        if sweep.status != "running":
            return sweep
        live = is_live(sweep.host, sweep.pid, sweep.pid_started, sweep.path / JOBS)
        return replace(sweep.with_jobs(), status="running" if live else "interrupted")

    @property
    def name(self) -> str:
        return f"sweeps/{self.path.name}"

    @property
    def headlines(self) -> list[str]:
        """The metrics for the table: the objective first."""
        measured = dict.fromkeys(name for point in self.points for name in point.metrics)
        declared = [name for name, metric in self.declared_metrics.items() if metric.headline]
        first = [self.objective.metric] if self.objective else []
        return [
            name for name in dict.fromkeys(first + (declared or [*measured])) if name in measured
        ]

    def with_jobs(self) -> "Sweep":
        files = sorted((self.path / JOBS).glob("*.json"))
        jobs = [self._current(msgspec.convert(json.loads(f.read_bytes()), Job)) for f in files]
        points = points_of(jobs)
        return replace(self, jobs=jobs, points=points, verdict=judge(points, self.objective))

    def _current(self, job: Job) -> Job:
        if job.run is None or job.status != "running":
            return job
        try:
            return with_record(job, Record.load(self.path.parent.parent / job.run))
        except Refused as refusal:
            return replace(job, status="failed", error=str(refusal))


def with_record(job: Job, record: Record) -> Job:
    return replace(
        job, status=record.status, run=record.name, error=record.error, metrics=record.metrics
    )


def note_job(sweep: Path, order: str, job: Job) -> None:
    """Called by a job, wherever it runs, when it starts and when it ends."""
    write_atomically(sweep / JOBS / f"{order}.json", json.dumps(msgspec.to_builtins(job)))
