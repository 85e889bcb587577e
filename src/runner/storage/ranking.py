"""Groups the jobs of a sweep into points, and finds the best of them."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal

from runner.errors import Refused, nearest
from runner.storage.extremes import split_extreme
from runner.task.outputs import Metric
from runner.terminal import format_number, format_value


@dataclass(frozen=True)
class Objective:
    metric: str
    """A metric's name, or `max(NAME)` or `min(NAME)`."""
    better: Literal["higher", "lower"]

    @property
    def curve(self) -> str:
        """The name of the curve that it is taken from."""
        return split_extreme(self.metric)[1]


@dataclass(frozen=True)
class Job:
    """One run of one point."""

    values: dict[str, Any]
    """The value of each swept key, seeds included."""
    point: str
    """The same for the jobs that repeat each other."""
    status: str
    run: str | None = None
    """Such as `wds_resize/v0007`; None for a job that was refused."""
    error: str | None = None
    metrics: dict[str, int | float] = field(default_factory=dict)
    unmet: list[str] = field(default_factory=list)
    """The requirements that it missed, if that is its only fault. `loss<inf` if it diverged."""
    other_code: list[str] = field(default_factory=list)
    """The sources that it read in another form than the sweep began with."""
    seconds: float | None = None
    stopped_at: int | float | None = None
    """The last step of its objective's curve, if `early_stop` stopped it."""

    @property
    def label(self) -> str:
        return label_of(self.values)


@dataclass(frozen=True)
class Spread:
    median: int | float
    low: int | float
    high: int | float

    def __str__(self) -> str:
        middle, low, high = map(format_number, (self.median, self.low, self.high))
        return middle if self.low == self.high else f"{middle} ({low}–{high})"


@dataclass(frozen=True)
class Point:
    """One combination of settings, with the runs that repeat it."""

    values: dict[str, Any]
    """The value of each swept key but the seeds."""
    runs: list[str]
    succeeded: int
    failed: int
    metrics: dict[str, Spread]
    """Over the runs that succeeded or only missed a requirement."""
    unmet: list[str] = field(default_factory=list)
    """The requirements that any of its runs missed, which rule it out."""
    other_code: list[str] = field(default_factory=list)
    """The sources that any of its runs read in another form, which rule it out too."""
    stopped_at: list[int | float] = field(default_factory=list)
    """The last step of each of its runs that `early_stop` stopped. With one, it can't win."""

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
    """Returns what the key `objective` means for a task that declares these metrics."""
    if asked is None:
        headlines = ((name, each.better) for name, each in declared.items() if each.headline)
        return next((Objective(name, better) for name, better in headlines if better), None)
    way, name = split_objective(asked)
    if way not in ("", "min", "max"):
        raise Refused(
            f"objective can't be {asked!r}; use NAME, min:NAME, max:NAME, min(NAME) or max(NAME)"
        )
    if declared and not {name, split_extreme(name)[1]} & declared.keys():
        advice = nearest(name, declared, f"the task has {', '.join(declared)}")
        raise Refused(f"objective: there is no metric {name!r}; {advice}")
    if way:
        return Objective(name, "lower" if way == "min" else "higher")
    if name in declared and (better := declared[name].better):
        return Objective(name, better)
    raise Refused(f"say which way {name} is better: objective=min:{name} or max:{name}")


def split_objective(asked: str) -> tuple[str, str]:
    """Returns which way is better, if the text says so, and the metric."""
    if way := split_extreme(asked)[0]:
        return way, asked
    way, _, name = asked.rpartition(":")
    return way, name


def is_seed(key: str) -> bool:
    """Tells whether a swept key is noise: `seed`, `runner.seed`, or one such as `train.seed`."""
    return key.rpartition(".")[2] == "seed"


def point_of(values: Mapping[str, Any]) -> str:
    """Returns the `point` of the job that has these values."""
    return json.dumps(_settings(values))


def points_of(jobs: Iterable[Job]) -> list[Point]:
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.point, []).append(job)
    return [_point(group) for group in groups.values()]


def sweep_failed(jobs: Sequence[Job]) -> bool:
    """Tells whether a job had a fault besides a missed requirement, or no point is left."""
    if any(job.status not in ("succeeded", "stopped") and not job.unmet for job in jobs):
        return True
    return bool(jobs) and all(point.unmet for point in points_of(jobs))


def rank(
    points: Sequence[Point],
    objective: Objective | None,
    deterministic: bool = True,
    planned: int | None = None,
    declared: Collection[str] = (),
) -> Verdict:
    """Returns the verdict. A point wins only if its worst run beats every other's best.

    `planned` is given for a sweep that has jobs left: the number of its points, or 0 if unknown.
    """
    ended = sum(bool(point.succeeded or point.failed or point.stopped_at) for point in points)
    among = "" if planned is None else " so far"
    if planned and ended < planned:
        among = f" of the {ended} of {planned} points that ended"
    ruled_out = sum(bool(point.unmet) for point in points)
    unmet = ", ".join(dict.fromkeys(text for point in points for text in point.unmet))
    if points and ruled_out == len(points):
        return Verdict(f"No winner{among}: every point is ruled out by {unmet}.")
    verdict = _leader(points, objective, deterministic, among, declared)
    note = f" Ruled out by {unmet}: {ruled_out} of {len(points)} points." if ruled_out else ""
    if other := sum(bool(point.other_code) for point in points):
        note += f" Ruled out for having read edited code: {other} of {len(points)} points."
    return Verdict(verdict.text + note, verdict.best, verdict.tied)


def is_unmeasured(points: Sequence[Point], objective: Objective) -> bool:
    """Tells whether jobs succeeded, and yet no point has the objective."""
    has_it = any(objective.metric in point.metrics for point in points)
    return any(point.succeeded for point in points) and not has_it


def _how_to_measure(name: str, points: Sequence[Point], declared: Collection[str]) -> str:
    if name in declared:
        return "If it is a rate, which counts computed units only, add reuse=false."
    measured = list(dict.fromkeys(each for point in points for each in point.metrics))
    others = f" The metrics are {', '.join(measured[:8])}." * bool(
        measured and name not in measured
    )
    line = json.dumps({split_extreme(name)[1]: 0.9})
    return f"Return {line}, give it to log_metrics, or append it to $RUNNER_METRICS.{others}"


def _leader(
    points: Sequence[Point],
    objective: Objective | None,
    deterministic: bool,
    among: str,
    declared: Collection[str],
) -> Verdict:
    if objective is None:
        return Verdict("No ranking: name a metric with objective=min:NAME or objective=max:NAME.")
    name, sign = objective.metric, 1 if objective.better == "higher" else -1
    whole = [(i, p) for i, p in enumerate(points) if p.succeeded and not p.stopped_at]
    sound = [i for i, p in whole if not (p.failed or p.unmet or p.other_code)]
    spreads = {i: points[i].metrics[name] for i in sound if name in points[i].metrics}
    if len(spreads) < len(sound):
        who = f"{len(sound) - len(spreads)} of the points didn't measure"
        who = "no point measured" if is_unmeasured(points, objective) else who
        return Verdict(f"No winner{among}: {who} {name}. {_how_to_measure(name, points, declared)}")
    if not spreads:
        with_code = " with the sweep's code" * any(point.other_code for point in points)
        return Verdict(f"No winner{among}: no point succeeded every time{with_code}.")

    first = max(spreads, key=lambda index: sign * spreads[index].median)
    worst = min(sign * spreads[first].low, sign * spreads[first].high)
    tied = [i for i, each in spreads.items() if max(sign * each.low, sign * each.high) >= worst]
    if len(tied) > 1:
        labels = "; ".join(points[index].label for index in tied[:4]) + "; ..." * (len(tied) > 4)
        text = f"No clear winner on {name}{among}: these are level or within noise: {labels}."
        return Verdict(text, None, tied)
    if not points[first].values and len(points) == 1:
        return Verdict(f"No setting was swept: {name} is {spreads[first]}.", first)
    text = (
        f"Best{among}: {points[first].label}, with {name} {format_number(spreads[first].median)}."
    )
    if len(points) == 1 and not among:
        text += " No other point ran."
    elif len(spreads) > 1 and points[first].succeeded == 1:
        text += (
            " That is one run; repeat=3 shows the noise."
            if deterministic
            else " This lead is unconfirmed: it is one run; sweep the seed too, or add repeat=3."
        )
    return Verdict(text, first)


def _settings(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not is_seed(key)}


def _point(jobs: list[Job]) -> Point:
    measured = [job for job in jobs if job.status == "succeeded" or job.unmet]
    metrics = {}
    for name in dict.fromkeys(name for job in measured for name in job.metrics):
        values = [job.metrics[name] for job in measured if name in job.metrics]
        metrics[name] = Spread(median(values), min(values), max(values))
    return Point(
        values=_settings(jobs[0].values),
        runs=[job.run for job in jobs if job.run],
        succeeded=sum(job.status == "succeeded" for job in jobs),
        failed=sum(job.status == "failed" for job in jobs),
        metrics=metrics,
        unmet=list(dict.fromkeys(text for job in jobs for text in job.unmet)),
        other_code=list(dict.fromkeys(name for job in jobs for name in job.other_code)),
        stopped_at=[job.stopped_at or 0 for job in jobs if job.status == "stopped"],
    )
