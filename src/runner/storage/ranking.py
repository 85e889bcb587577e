"""From the jobs of a sweep to its points, and which of them is best."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal

from runner.errors import Refused, nearest
from runner.task.outputs import Metric
from runner.terminal import format_number, format_value


@dataclass(frozen=True)
class Objective:
    metric: str
    better: Literal["higher", "lower"]


@dataclass(frozen=True)
class Job:
    """One run of one point."""

    values: dict[str, Any]
    """Of the swept keys."""
    point: str
    """The same for the jobs that repeat each other."""
    status: str
    run: str | None = None
    """Such as `wds_resize/v0007`; None for a job that was refused."""
    error: str | None = None
    metrics: dict[str, int | float] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return label_of(self.values)


@dataclass(frozen=True)
class Spread:
    median: int | float
    low: int | float
    high: int | float


@dataclass(frozen=True)
class Point:
    values: dict[str, Any]
    runs: list[str]
    succeeded: int
    failed: int
    metrics: dict[str, Spread]
    """Over the runs that succeeded."""

    @property
    def label(self) -> str:
        return label_of(self.values)


@dataclass(frozen=True)
class Verdict:
    text: str
    best: int | None = None
    """The index of the winning point, if there is one."""
    tied: list[int] = field(default_factory=list)
    """The leading points, when they can't be told apart."""


def label_of(values: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={format_value(value)}" for key, value in values.items()) or "as given"


def objective_of(asked: str | None, declared: Mapping[str, Metric]) -> Objective | None:
    """What the key `objective` means for a task with these metrics."""
    if asked is None:
        headlines = ((name, each.better) for name, each in declared.items() if each.headline)
        return next((Objective(name, better) for name, better in headlines if better), None)
    way, _, name = asked.rpartition(":")
    if way not in ("", "min", "max"):
        raise Refused(f"objective can't be {asked!r}; use NAME, min:NAME or max:NAME")
    if declared and name not in declared:
        advice = nearest(name, declared, f"the task has {', '.join(declared)}")
        raise Refused(f"objective: there is no metric {name!r}; {advice}")
    if way:
        return Objective(name, "lower" if way == "min" else "higher")
    if name in declared and (better := declared[name].better):
        return Objective(name, better)
    raise Refused(f"say which way {name} is better: objective=min:{name} or max:{name}")


def points_of(jobs: Iterable[Job]) -> list[Point]:
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.point, []).append(job)
    return [_point(group) for group in groups.values()]


def judge(points: Sequence[Point], objective: Objective | None) -> Verdict:
    """A point wins only if its worst run beats the best run of every other."""
    if objective is None:
        return Verdict("No ranking: the task has no headline metric; name one with objective=.")
    name, sign = objective.metric, 1 if objective.better == "higher" else -1
    sound = [index for index, point in enumerate(points) if point.succeeded and not point.failed]
    spreads = {i: points[i].metrics[name] for i in sound if name in points[i].metrics}
    if len(spreads) < len(sound):
        return Verdict(
            f"No winner: {len(sound) - len(spreads)} of the points didn't measure {name}. "
            "If it is a rate, which counts computed units only, add reuse=false."
        )
    if not spreads:
        return Verdict("No winner: no point succeeded every time.")

    first = max(spreads, key=lambda index: sign * spreads[index].median)
    worst = min(sign * spreads[first].low, sign * spreads[first].high)
    tied = [i for i, each in spreads.items() if max(sign * each.low, sign * each.high) >= worst]
    if len(tied) > 1:
        labels = "; ".join(points[index].label for index in tied[:4]) + "; ..." * (len(tied) > 4)
        return Verdict(
            f"No clear winner on {name}: these are level or within noise: {labels}.", None, tied
        )
    text = f"Best: {points[first].label}, with {name} {format_number(spreads[first].median)}."
    if len(points) == 1:
        text += " No other point ran."
    elif len(spreads) > 1 and points[first].succeeded == 1:
        text += " That is one run; repeat=3 shows the noise."
    return Verdict(text, first)


def _point(jobs: list[Job]) -> Point:
    good = [job for job in jobs if job.status == "succeeded"]
    metrics = {}
    for name in dict.fromkeys(name for job in good for name in job.metrics):
        values = [job.metrics[name] for job in good if name in job.metrics]
        metrics[name] = Spread(median(values), min(values), max(values))
    runs = [job.run for job in jobs if job.run]
    failed = sum(job.status == "failed" for job in jobs)
    return Point(jobs[0].values, runs, len(good), failed, metrics)
