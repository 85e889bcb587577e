"""The task of a pipeline's run: starts each step once those that it needs have succeeded."""

import graphlib
from collections.abc import Mapping, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from runner.errors import Failed, Refused
from runner.execution.pool import JobPool
from runner.execution.recorder import LiveRun, Origin
from runner.execution.tracing import keep_file
from runner.observer.region import preloading
from runner.pipelines.definition import Step
from runner.pipelines.request import StepRequest, is_on
from runner.pipelines.steps import Decision, StepResult, StepRunner, link_step
from runner.signals import Interrupted
from runner.storage.directory import prune_lock
from runner.storage.record import Record, RecordedStep
from runner.terminal import echo

if TYPE_CHECKING:
    from runner.pipelines.remote_steps import RemoteSteps

_AFTER_A_PULL = Decision(reason="the remote is asked once its needs are here", is_certain=False)


@dataclass(frozen=True)
class PipelineSettings:
    file: Path
    steps: Mapping[str, Step]
    shared: Sequence[str]
    jobs: int
    runner: StepRunner
    remote_location: str | None

    @cached_property
    def remote(self) -> "RemoteSteps | None":
        if not self.remote_location:
            return None
        from runner.pipelines.remote_steps import RemoteSteps  # which most pipelines never need

        return RemoteSteps(self.remote_location, self.runner)

    def decisions(self, ask_remote: bool = False) -> dict[str, Decision]:
        """Checks every step, and says for each whether it would run."""
        decisions: dict[str, Decision] = {}
        runs: dict[str, str] = {}
        with chdir(self.file.parent):
            for name, step in self.steps.items():
                needed = {each: runs[each] for each in step.needs if each in runs}
                request = StepRequest(step, self.shared, needed)
                try:
                    decisions[name] = self.runner.check(request)
                except Refused as refusal:
                    raise Refused(f"{self.file.name}: {refusal}") from None
                if record := decisions[name].reused:
                    runs[name] = str(record.path)
                elif ask_remote and self.remote and (address := self.remote.find(request)):
                    decisions[name] = Decision(pulled=address.name)
                elif any(decisions[n].pulled or decisions[n] is _AFTER_A_PULL for n in step.needs):
                    decisions[name] = _AFTER_A_PULL
        return decisions


def run_pipeline(settings: PipelineSettings, run: LiveRun) -> dict[str, float]:
    schedule = _Schedule(settings, run)
    with chdir(settings.file.parent):
        try:
            keep_file(run.recorder, settings.file)
            schedule.run()
            misordered = schedule.misordered()
        finally:
            settings.runner.clear_caches()
            schedule.store(final=True)
    failed = {name: each for name, each in schedule.results.items() if not _succeeded(each)}
    if failed or misordered:
        lines = [
            f"the step {name} failed: {each.error}".partition("\n")[0]
            for name, each in failed.items()
        ]
        if skipped := [name for name in settings.steps if name not in schedule.results]:
            lines.append(f"skipped: {', '.join(skipped)}")
        raise Failed("\n".join([*lines, *misordered]), schedule.metrics)
    return schedule.metrics


class _Schedule:
    def __init__(self, settings: PipelineSettings, run: LiveRun) -> None:
        self.results: dict[str, StepResult] = {}
        self._settings, self._recorder = settings, run.recorder
        self._running: set[str] = set()
        self._finished_before: dict[str, int] = {}
        """For each step, how many had finished when its turn came."""
        # Where a sweep's jobs already run side by side, each takes its steps in turn.
        self._jobs = 1 if run.recorder.origin.sweep else settings.jobs
        self._order = graphlib.TopologicalSorter({n: s.needs for n, s in settings.steps.items()})

    @property
    def metrics(self) -> dict[str, float]:
        records = (
            (name, self.results[name].record)
            for name in self._settings.steps
            if name in self.results
        )
        return {f"{step}.{k}": v for step, each in records if each for k, v in each.metrics.items()}

    def run(self) -> None:
        runner, ready = self._settings.runner, list[str]()
        places = {name: number for number, name in enumerate(self._settings.steps)}
        self._order.prepare()
        with JobPool(runner.run, self._jobs) as pool:
            try:
                while True:
                    ready = sorted([*ready, *self._order.get_ready()], key=places.__getitem__)
                    if not (ready or pool.is_busy):
                        return
                    if not (ready and pool.has_room):
                        self.store()
                        self._finish(*pool.next_result())
                        runner.clear_caches()
                        continue
                    request = self._request(name := ready.pop(0))
                    self._finished_before[name] = len(self.results)
                    if record := self._reusable(request):
                        self._finish(name, StepResult(record, reused=True))
                        continue
                    self._running.add(name)
                    self.store()
                    if request.step.is_plugin:
                        runner.clear_caches()
                        environment = preloading() if is_on(request, "observe") else {}
                        pool.submit(name, name, request, True, environment)
                    elif self._jobs > 1:
                        runner.clear_caches()
                        pool.submit(name, name, request)
                    else:
                        self._finish(name, runner.run(request))
            except KeyboardInterrupt as stop:
                for name, result in pool.interrupt(stop):
                    with suppress(KeyboardInterrupt):
                        self._finish(name, result)
                raise

    def misordered(self) -> list[str]:
        """Returns each case of a step that had its turn before another wrote what it reads."""
        runs = {name: each.record for name, each in self.results.items() if each.record}
        computed = [(n, name) for n, (name, r) in enumerate(self.results.items()) if not r.reused]
        if not computed:
            return []
        early = {
            reader: {name for number, name in computed if number >= count}
            for reader, count in self._finished_before.items()
        }
        return self._settings.runner.misordered(self._settings.steps, runs, early)

    def store(self, final: bool = False) -> None:
        """Writes the steps into the pipeline's record, which keeps `prune` from their runs."""
        steps = {name: self._recorded(step, final) for name, step in self._settings.steps.items()}
        with prune_lock(self._recorder.plan.outputs, shared=True):
            self._recorder.update(steps=steps)

    def _reusable(self, request: StepRequest) -> Record | None:
        runner, remote = self._settings.runner, self._settings.remote
        with suppress(Refused):  # Running the step says what is wrong.
            if not (record := runner.reusable(request)) and remote and remote.pull(request):
                runner.clear_caches()
                record = runner.reusable(request)
            return record
        return None

    def _request(self, name: str) -> StepRequest:
        step, ours = self._settings.steps[name], self._recorder.origin
        records = {each: self.results[each].record for each in step.needs}
        runs = {each: str(record.path) for each, record in records.items() if record}
        jobs = max(self._jobs, ours.jobs)
        origin = Origin(ours.command, ours.sweep, jobs, self._unfinished(name), brief=True)
        link = self._recorder.record.path / "steps" / name
        return StepRequest(step, self._settings.shared, runs, origin, link)

    def _unfinished(self, name: str) -> Record | None:
        """Returns the step's run in the pipeline that this one resumes, if that didn't succeed."""
        earlier = self._recorder.origin.resumes
        if earlier and (earlier.path / "steps" / name).exists():
            record = Record.load(earlier.path / "steps" / name)
            return None if record.status == "succeeded" else record
        return None

    def _finish(self, name: str, result: StepResult | Failed) -> None:
        if isinstance(result, Failed):
            result = StepResult(self._linked(name), error=str(result))
        self._running.discard(name)
        self.results[name] = result
        if result.record and result.reused:
            link_step(self._recorder.record.path / "steps" / name, result.record)
            echo(f"{name}: reused {result.record.name}")
        elif self._jobs > 1:
            what = f"{result.record.name} {result.record.status}" if result.record else "failed"
            echo(f"{name}: {what}", "green" if _succeeded(result) else "red")
        if result.signal_number:
            raise Interrupted(result.signal_number)
        if _succeeded(result):
            self._order.done(name)

    def _linked(self, name: str) -> Record | None:
        link = self._recorder.record.path / "steps" / name
        return Record.load(link) if link.exists() else None

    def _recorded(self, step: Step, final: bool) -> RecordedStep:
        result = self.results.get(step.name)
        record = result.record if result else None
        if step.name in self._running:
            record, status = self._linked(step.name), "interrupted" if final else "running"
        elif result:
            status = record.status if record else "failed"
        else:
            status = "skipped" if final else "waiting"
        return RecordedStep(
            run=record.name if record else None,
            status=status,
            reused=bool(result and result.reused),
            needs=step.needs,
            seconds=record.seconds if record else None,
        )


def _succeeded(result: StepResult) -> bool:
    return result.record is not None and result.record.status == "succeeded"
