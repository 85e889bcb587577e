"""`sweep.json`. It is built from what the jobs leave on disk, so it works under any launcher."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from runner.errors import Refused
from runner.storage.json_files import write_json
from runner.storage.liveness import is_live
from runner.storage.ranking import Job, Objective, Point, Verdict, points_of, rank
from runner.storage.record import LIVE, Record, RecordedCode, Status, derived_id, read_record
from runner.storage.requirements import unmet_message
from runner.task.outputs import Metric

JOBS = ".jobs"
_MOST_COLUMNS = 4


@dataclass(frozen=True, kw_only=True)
class Sweep:
    path: Path
    task: str
    status: Status
    error: str | None = None
    signal: int | None = None
    """The signal that interrupted it."""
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
    deterministic: bool = True
    reads: list[str] = field(default_factory=list)
    """The runs that its jobs read, which `prune` must spare while it is live."""
    pins: dict[str, str] = field(default_factory=dict)
    """What each path through `latest` or a tag meant when it started."""
    cwd: str | None = None
    resumed_from: str | None = None
    planned_points: int = 0
    """How many points its grid has; 0 where the sweeper decides as it goes."""
    code: RecordedCode | None = None
    """Git's state when its code was kept."""

    @classmethod
    def load(cls, path: Path) -> "Sweep":
        """Reads a sweep. One that is live or was killed has as much as its jobs have done."""
        sweep = read_record(cls, path.resolve(), "sweep.json")
        if sweep.status not in LIVE:
            return sweep
        if is_live(sweep.path, sweep.host, sweep.pid, sweep.pid_started, sweep.path / JOBS):
            with suppress(FileNotFoundError):  # The jobs' files go when it ends.
                return sweep.with_jobs()
        sweep = read_record(cls, sweep.path, "sweep.json")  # it may have ended meanwhile
        return sweep if sweep.ended else replace(sweep, status="interrupted").with_jobs()

    @property
    def id(self) -> str:
        """Unique anywhere, and the same in every copy."""
        return derived_id(self.task, self.started, self.host, self.pid)

    @property
    def name(self) -> str:
        return f"sweeps/{self.path.name}"

    @property
    def headlines(self) -> list[str]:
        """The metrics for the table: the objective first."""
        measured = dict.fromkeys(name for point in self.points for name in point.metrics)
        declared = [name for name, metric in self.declared_metrics.items() if metric.headline]
        first = [self.objective.metric] if self.objective else []
        if not declared and len(measured) > _MOST_COLUMNS:
            # A script or a pipeline may have dozens. Those that tell the points apart come first.
            varied = [n for n in measured if len({p.metrics.get(n) for p in self.points}) > 1]
            declared = list(dict.fromkeys([*first, *varied, *measured]))[:_MOST_COLUMNS]
        return [
            name for name in dict.fromkeys(first + (declared or [*measured])) if name in measured
        ]

    def with_jobs(self) -> "Sweep":
        """Returns the sweep with the jobs that are on disk now, and their ranking."""
        files = sorted((self.path / JOBS).glob("*.json"))
        jobs = [self._current(msgspec.convert(json.loads(f.read_bytes()), Job)) for f in files]
        points = points_of(jobs)
        has_jobs_left = self.status in (*LIVE, "interrupted") or self.error
        planned = self.planned_points if has_jobs_left else None
        verdict = rank(points, self.objective, self.deterministic, planned, self.declared_metrics)
        return replace(self, jobs=jobs, points=points, verdict=verdict)

    def _current(self, job: Job) -> Job:
        if job.run is None or job.status != "running":
            return job
        try:
            return with_record(job, Record.load(self.path.parent.parent / job.run))
        except Refused as refusal:
            return replace(job, status="failed", error=str(refusal))


def with_record(job: Job, record: Record) -> Job:
    """Returns the job with what its run has come to."""
    only_unmet = record.error == unmet_message(record.requirements)
    unmet = [each["text"] for each in record.requirements if only_unmet and not each["met"]]
    facts: dict[str, Any] = {"status": record.status, "error": record.error, "unmet": unmet}
    return replace(job, run=record.name, metrics=record.metrics, seconds=record.seconds, **facts)


def order_of(number: int, round_: int) -> str:
    """Returns the name under which a job is stored."""
    return f"{round_:04}-{number:06}"


def read_job(sweep: Path, order: str) -> Job | None:
    with suppress(FileNotFoundError):
        return msgspec.convert(json.loads((sweep / JOBS / f"{order}.json").read_bytes()), Job)
    return None


def write_job(sweep: Path, order: str, job: Job) -> None:
    """Stores a job's state. The job calls this, wherever it runs, when it starts and ends."""
    write_json(sweep / JOBS / f"{order}.json", job)
