"""One job of a sweep, in any process on any host, and the launcher that runs several at once."""

import json
import math
import os
import random
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf

from runner import ranks
from runner.config.hydra_internals import SWEEP_START, use_sweeps_time
from runner.config.quoting import path_literal
from runner.environment import with_variables
from runner.errors import Failed, Refused
from runner.execution.kept_code import KeptCode
from runner.execution.lifecycle import RunResult, launch
from runner.execution.pool import JobPool
from runner.execution.recorder import Origin
from runner.plugins.keys import PREFIX
from runner.preflight.target import Target
from runner.processes import ForgivingStream, outliving_readers
from runner.secrets import Secrets
from runner.signals import Interrupted, ending_with_parent
from runner.storage.directory import group_writable
from runner.storage.ranking import Job, label_of
from runner.storage.record import Record, read_record, write_record
from runner.storage.store import Store
from runner.storage.sweep import Sweep, order_of, read_job, with_record, write_job
from runner.sweeps.early_stop import Judge, curve_of
from runner.sweeps.plan import SweepPlan
from runner.terminal import echo, warn


@dataclass(frozen=True)
class Request:
    """One point, as the sweeper gives it."""

    overrides: list[str]
    number: int
    launcher_id: str


@dataclass(frozen=True)
class JobFunction:
    """What a launcher calls for each point."""

    target: Target
    plan: SweepPlan
    sweep: Path
    command: list[str]
    hydra_overrides: list[str]
    rounds: range
    """Which repeats of its point one call runs."""
    earlier: dict[tuple[str, int], Job] = field(default_factory=dict)
    """The jobs of the sweep that this one resumes, by `job_key` and round."""
    jobs: int = 1
    driver: int = field(default_factory=os.getpid)
    drivers_launch: object = field(default_factory=ranks.launch)
    started: float = 0

    def __call__(self, config: DictConfig) -> float:
        """Returns the objective. It never raises for a failed job, which would hide the others."""
        hydra = HydraConfig.get()
        overrides: Any = OmegaConf.to_container(hydra.overrides.task)
        request = Request(overrides, hydra.job.num, str(hydra.job.id))
        with _as_launchers_process() if os.getppid() == self.driver else nullcontext():
            if self.plan.isolated:
                return Launcher(self, 1).objectives([request])[0]
            jobs, signal_number = self.run(request)
        if signal_number:
            raise Interrupted(signal_number)
        return self.objective(jobs)

    def run(self, request: Request) -> tuple[list[Job], int | None]:
        """Runs a point's rounds. Returns the jobs, and the signal that stopped them if one did."""
        jobs = []
        for round_ in self.rounds:
            with group_writable(self.plan.outputs), self.plan.stdin.as_stdin():
                job, result = self._run(request, round_)
                if not (result and result.has_joined):
                    self.store(request, round_, job)
            signal_number = result.signal_number if result else None
            jobs.append(job)
            if signal_number:
                return jobs, signal_number
        return jobs, None

    def objective(self, jobs: Sequence[Job]) -> float:
        """Returns the median of the jobs' objective, or the worst value if any has none."""
        if self.plan.objective is None:
            return math.inf
        name = self.plan.objective.metric
        if all(j.status == "succeeded" and name in j.metrics and not j.other_code for j in jobs):
            return median(job.metrics[name] for job in jobs)
        return -math.inf if self.plan.objective.better == "higher" else math.inf

    def new_job(self, request: Request) -> Job:
        return self.plan.job(request.overrides, request.number)

    def label(self, request: Request, round_: int) -> str:
        count, points = f"{request.number + 1}", self.plan.points
        if points:
            count = f"{round_ * points + request.number + 1}/{points * self.plan.repeat}"
        return f"[{count}] {label_of(self.new_job(request).values)}"

    def store(self, request: Request, round_: int, job: Job) -> None:
        write_job(self.sweep, _order(request, round_), job)

    def _run(self, request: Request, round_: int) -> tuple[Job, RunResult | None]:
        job = self.new_job(request)
        # A job that was requeued finds what it stored itself.
        earlier = read_job(self.sweep, _order(request, round_))
        earlier = earlier or self.earlier.get((job_key(job), round_))
        is_done = earlier and (earlier.status in ("succeeded", "stopped") or earlier.unmet)
        if earlier and is_done and not earlier.other_code:
            echo(f"{self.label(request, round_)}: already done in {earlier.run}")
            return earlier, None
        echo(self.label(request, round_), "bold")
        place = [f"hydra.job.num={request.number}", f"hydra.job.id='{request.launcher_id}'"]
        place.append(f"hydra.sweep.dir={path_literal(self.sweep)}")
        timed = [f"{PREFIX}reuse=false"] * self.plan.timed
        try:
            started = with_variables({SWEEP_START: str(self.started)})
            with (code := KeptCode(self.sweep)).running(), self.target as target, started:
                use_sweeps_time()
                resumes = self._interrupted_run(earlier)
                if target.code:
                    target.code.resumes = resumes
                origin = Origin(
                    self.command,
                    sweep=f"sweeps/{self.sweep.name}",
                    jobs=self.jobs,
                    resumes=resumes,
                    may_join=ranks.launch() != self.drivers_launch,
                    brief=True,
                    judge=self._judge(job),
                    on_start=lambda record: self.store(request, round_, with_record(job, record)),
                    on_masked=self._mask_command,
                )
                overrides = [*self.hydra_overrides, *request.overrides, *place]
                configuration = target.configure([*overrides, *target.overrides(timed, False)])
                result = launch(configuration, target.plugins, origin)
        except (Refused, Failed) as error:
            job = replace(job, status="failed", error=self.plan.secrets.text(str(error)))
            echo(f"error: {job.error}", "red")
            return job, None
        if other_code := code.other_code(result.record):
            warn(f"{result.record.name} read another {other_code[0]} than the sweep began with")
        if result.record.status == "stopped" and (objective := self.plan.objective):
            job = replace(job, stopped_at=max(curve_of(result.record, objective).steps, default=0))
        job = replace(with_record(job, result.record), other_code=other_code)
        return replace(job, unmet=job.unmet or self._divergence(result.record)), result

    def _mask_command(self, secrets: Secrets) -> None:
        """Only a script's own parser tells that a flag such as `-k` takes a credential."""
        sweep = read_record(Sweep, self.sweep, "sweep.json")
        if (command := secrets.words(sweep.command)) != sweep.command:
            write_record(replace(sweep, command=command), self.sweep / "sweep.json")

    def _divergence(self, run: Record) -> list[str]:
        """A found curve that ends as NaN fails no run, but its point has lost."""
        objective = self.plan.objective
        if run.status != "succeeded" or not objective or objective.metric in run.metrics:
            return []
        last = (value for _, value in run.curve(objective.curve)[-1:])
        bounds = (">-inf" if value < 0 else "<inf" for value in last if not abs(value) < math.inf)
        return [objective.metric + bound for bound in bounds]

    def _judge(self, job: Job) -> Judge | None:
        rule, objective = self.plan.early_stop, self.plan.objective
        if not (rule and objective):
            return None
        return Judge(self.sweep, job.point, objective, rule, self.plan.early_stop_after)

    def _interrupted_run(self, earlier: Job | None) -> Record | None:
        if earlier and earlier.run and earlier.status in ("interrupted", "running"):
            run = Store(self.plan.outputs).recorded(earlier.run)
            return run if run.status == "interrupted" else None
        return None


def _order(request: Request, round_: int) -> str:
    return order_of(request.number, round_)


@contextmanager
def _as_launchers_process() -> Iterator[None]:
    """Has a process of a launcher, such as joblib's, end with the sweep but not with its reader.

    Between jobs it leaves Ctrl-C to the sweep, which ends it without a traceback.
    """
    sys.stdout, sys.stderr = ForgivingStream.text(1), ForgivingStream.text(2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ending_with_parent(), outliving_readers():
            yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


class Launcher:
    """Takes the place of Hydra's basic launcher, and runs `size` jobs at once."""

    def __init__(self, function: JobFunction, size: int) -> None:
        self._function, self._size = replace(function, jobs=max(size, function.jobs)), size

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        numbered = enumerate(job_overrides, initial_job_idx)
        objectives = self.objectives([Request([*each], n, str(n)) for n, each in numbered])
        return [JobReturn(status=JobStatus.COMPLETED, _return_value=each) for each in objectives]

    def objectives(self, requests: list[Request]) -> list[float]:
        function, waiting, objectives = self._function, list(reversed(range(len(requests)))), {}
        if function.plan.is_shuffled:
            random.Random(0).shuffle(waiting)
        with JobPool(function.run, self._size) as pool:
            try:
                while waiting or pool.is_busy:
                    if waiting and pool.has_room:
                        request = requests[index := waiting.pop()]
                        label = function.label(request, function.rounds[0])
                        pool.submit(index, label, request, function.plan.isolated)
                    else:
                        index, result = pool.next_result()
                        objectives[index] = self._finish(requests[index], result)
            except KeyboardInterrupt as stop:
                pool.interrupt(stop)
                raise
        return [objectives[index] for index in range(len(requests))]

    def _finish(self, request: Request, result: tuple[list[Job], int | None] | Failed) -> float:
        function, round_ = self._function, self._function.rounds[0]
        if isinstance(result, Failed):
            job = replace(function.new_job(request), status="failed", error=str(result))
            function.store(request, round_, job)
            result = [job], None
        jobs, signal_number = result
        if self._size > 1:
            job = jobs[-1]
            cause = f": {job.error.splitlines()[0]}" if job.error else ""
            line = f"{function.label(request, round_)}: {job.run or 'the job'} {job.status}{cause}"
            echo(line, "yellow" if job.status == "stopped" else "red" if cause else "green")
        if signal_number:
            raise Interrupted(signal_number)
        return function.objective(jobs)


def job_key(job: Job) -> str:
    """Returns what tells a job from the others of its round: its point, and its seed."""
    return json.dumps([job.point, job.values])
