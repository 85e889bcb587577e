"""Tells when a job's curve has fallen behind the others'. The rules are Optuna's pruners'."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

from runner.errors import Refused
from runner.storage.curves import Number
from runner.storage.extremes import split_extreme
from runner.storage.ranking import Job, Objective
from runner.storage.record import Record
from runner.storage.sweep import JOBS, order_of, read_job

_FEWEST_FOR_A_MEDIAN = 2
_REDUCTION = 3
"""Under `asha`, one job in this many goes on from each rung, to a step this many times as high."""
_DEFAULT_SHARE = 0.1
"""The part of a whole job's steps after which jobs are judged, without `early_stop_after`."""


@dataclass(frozen=True)
class ObjectiveCurve:
    """The objective by rising step, with its sign such that lower is better."""

    steps: list[Number]
    values: list[Number]

    @classmethod
    def of(cls, points: Sequence[tuple[Number, Number]], better: str) -> "ObjectiveCurve":
        # Of the values at one step the first counts, since a live job may not have the others yet.
        by_step, sign = dict(reversed(points)), -1 if better == "higher" else 1
        steps = sorted(by_step)
        return cls(steps, [sign * by_step[step] for step in steps])

    @cached_property
    def best_so_far(self) -> list[Number]:
        best: list[Number] = []
        for value in self.values:
            is_worse = best and (math.isnan(value) or best[-1] < value)
            best.append(best[-1] if is_worse else value)
        return best

    def reaching(self, step: Number) -> Number:
        """Returns the first value at or after a step; NaN if it hasn't got that far."""
        place = bisect_left(self.steps, step)
        return self.values[place] if place < len(self.steps) else math.nan


def is_behind(
    rule: str, own: ObjectiveCurve, place: int, others: Sequence[ObjectiveCurve], after: Number
) -> bool:
    """Says whether a job stops at the point of its curve that has this index."""
    step = own.steps[place]
    if step < after:
        return False
    if rule == "median":
        theirs, best = _reaching(others, step), own.best_so_far[place]
        return len(theirs) >= _FEWEST_FOR_A_MEDIAN and not best <= median(theirs)
    rung, value = max(after, 1), own.values[place]
    while rung <= step:
        if place == 0 or own.steps[place - 1] < rung:
            ranked = sorted([*_reaching(others, rung), value])
            if not value <= ranked[max(len(ranked) // _REDUCTION - 1, 0)]:
                return True
        rung *= _REDUCTION
    return False


def _reaching(curves: Sequence[ObjectiveCurve], step: Number) -> list[Number]:
    return [value for each in curves if not math.isnan(value := each.reaching(step))]


class Judge:
    """Follows one live job, in that job's process. All that it knows of the others is on disk."""

    def __init__(
        self, sweep: Path, point: str, objective: Objective, rule: str, after: Number | None
    ) -> None:
        self._sweep, self._point, self._objective = sweep, point, objective
        self._rule, self._after = rule, after
        self._judged = 0
        """How many points of its curve have passed."""
        self._ended: dict[str, tuple[str, ObjectiveCurve] | None] = {}

    def __call__(self, run: Path) -> str | None:
        """Returns the reason to stop the run, if there is one."""
        if len((own := curve_of(Record.load(run), self._objective)).steps) <= self._judged:
            return None
        rivals = list(self._rivals())
        others = [curve for _, curve in rivals]
        whole = [curve.steps[-1] for status, curve in rivals if status == "succeeded"]
        if whole and own.steps[-1] >= max(whole):
            return None  # It is at its end, so stopping would save nothing and lose its result.
        if (after := self._after) is None:
            if not whole:
                return None
            after = max(whole) * _DEFAULT_SHARE
        furthest = max((curve.steps[-1] for curve in others), default=-math.inf)
        while self._judged < len(own.steps) and (step := own.steps[self._judged]) < furthest:
            if is_behind(self._rule, own, self._judged, others, after):
                return f"its {self._objective.metric} was behind the other jobs' at step {step:g}"
            self._judged += 1
        return None

    def _rivals(self) -> Iterator[tuple[str, ObjectiveCurve]]:
        """Yields the status and the curve of each job of another point that hasn't failed."""
        for order in [file.stem for file in (self._sweep / JOBS).glob("*.json")]:
            if order in self._ended:
                rival = self._ended[order]
            elif job := read_job(self._sweep, order):
                rival = self._rival(job)
                if job.status != "running":
                    self._ended[order] = rival
            else:
                continue
            if rival:
                yield rival

    def _rival(self, job: Job) -> tuple[str, ObjectiveCurve] | None:
        if job.run and job.point != self._point and not job.other_code:
            with suppress(Refused):
                run = Record.load(self._sweep.parents[1] / job.run)
                curve = curve_of(run, self._objective)
                if curve.steps and run.status in ("running", "succeeded", "stopped"):
                    return run.status, curve
        return None


def curve_of(run: Record, objective: Objective) -> ObjectiveCurve:
    return ObjectiveCurve.of(_points(run, objective), objective.better)


def _points(run: Record, objective: Objective) -> list[tuple[Number, Number]]:
    """Returns what the objective would have been, had the run ended at each step."""
    points = run.curve(objective.curve)
    if not (way := split_extreme(objective.metric)[0]):
        return points
    sign = -1 if way == "max" else 1
    curve = ObjectiveCurve.of(points, "higher" if way == "max" else "lower")
    return [(step, sign * best) for step, best in zip(curve.steps, curve.best_so_far, strict=True)]


def lacks_curves(sweep: Path, jobs: Sequence[Job], objective: Objective) -> bool:
    """Says whether jobs succeeded, and none of them logged the objective more than once."""
    runs = [sweep.parents[1] / job.run for job in jobs if job.run and job.status == "succeeded"]
    curves = (curve_of(Record.load(run), objective) for run in runs if run.exists())
    return bool(runs) and all(len(curve.steps) < 2 for curve in curves)


@contextmanager
def telling_optuna(sweep: Path, objective: Objective, repeat: int) -> Iterator[None]:
    """Has each trial with a stopped job count as pruned. Hydra's sweeper has no word for that."""
    from optuna.study import Study
    from optuna.trial import TrialState

    tell, numbers = Study.tell, dict[int, int]()

    def tell_of_stops(study: Any, trial: Any, values: Any = None, state: Any = None) -> Any:
        # Trials are told in the order of their jobs. A stored study's don't count from 0.
        number = numbers.setdefault(trial.number, len(numbers))
        for job in (read_job(sweep, order_of(number, each)) for each in range(repeat)):
            if job and job.run and job.status == "stopped":
                run = Record.load(sweep.parents[1] / job.run)
                for step, value in _points(run, objective)[-1:]:
                    trial.report(value, max(int(step), 0))
                return tell(study, trial, state=TrialState.PRUNED)
        return tell(study, trial, values, state)

    Study.tell = tell_of_stops  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        Study.tell = tell  # type: ignore[method-assign]
