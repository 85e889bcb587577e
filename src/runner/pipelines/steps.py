"""Decides for one step whether an earlier run can stand for it, and otherwise starts it."""

import fcntl
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from runner.config.arguments import name_of
from runner.config.composer import ConfigFlags
from runner.config.quoting import path_literal
from runner.config.stored import absolute
from runner.errors import BadValue, Refused
from runner.execution.lifecycle import launch
from runner.inputs.input import Input
from runner.pipelines.content import digest
from runner.pipelines.definition import with_runs
from runner.pipelines.request import (
    StepRequest,
    arguments_digest,
    arguments_of,
    forbids_reuse,
    is_pending,
    program_digest,
    program_of,
    settings_of,
    still_passes,
)
from runner.pipelines.trace import (
    CurrentState,
    Trace,
    differing,
    ended_traces,
    intact_run,
)
from runner.pipelines.trace_writer import Tracer
from runner.plugins.keys import PREFIX
from runner.plugins.registry import Plugins
from runner.preflight.composed import PluginTarget
from runner.preflight.paths import runs_named_in
from runner.preflight.plan import Resolver
from runner.preflight.target import Configuration, Pins, Target
from runner.scripts.kinds import open_code
from runner.scripts.program import Program
from runner.storage.files import replacing
from runner.storage.record import Record
from runner.storage.store import Store
from runner.terminal import echo

_OPEN_TARGETS = 4


@dataclass(frozen=True)
class Decision:
    reused: Record | None = None
    reason: str = ""
    """Why the step runs."""
    configuration: Configuration | None = None
    is_certain: bool = True
    """False if the steps before it may leave their files as they are, so that it is reused."""

    def __str__(self) -> str:
        if self.reused:
            return f"reused:   {self.reused.name}"
        return f"{'will run:' if self.is_certain else 'may run: '} {self.reason}"


@dataclass(frozen=True)
class StepResult:
    record: Record | None
    reused: bool = False
    error: str | None = None
    signal_number: int | None = None


class StepRunner:
    """Checks, reuses and runs steps, in the current folder, which is the pipeline's."""

    def __init__(self, plugins: Plugins, outputs: Path, pins: Pins) -> None:
        self._plugins, self.outputs, self._pins = plugins, outputs, pins
        self._store, self._resolver = Store(outputs), Resolver()
        self._state = CurrentState(outputs, pins)
        self._targets: dict[Program | str, Target] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.outputs, self._pins)

    def check(self, request: StepRequest) -> Decision:
        """Decides, and refuses a step that can't start, as far as that can be known yet."""
        try:
            decision = self.decide(request, check_only=True)
            if configuration := decision.configuration:
                self._resolver.resolve(_as_far_as_known(configuration, request))
        except Refused as refusal:
            if not (isinstance(refusal, BadValue) and any(map(is_pending, refusal.values))):
                raise Refused(f"step {request.step.name}: {refusal}") from None
            return _waiting(request)
        return decision

    def reusable(self, request: StepRequest) -> Record | None:
        """Returns an earlier run with the same arguments, without loading the step's code."""
        if request.pending or forbids_reuse(request):
            return None
        same = self._traces(request, arguments=arguments_digest(request))
        record = self._first_unchanged(same, request)
        return record if record and still_passes(record, request, self._store, self._pins) else None

    def decide(self, request: StepRequest, check_only: bool = False) -> Decision:
        for dep in (with_runs(each, request.step_folders) for each in request.step.deps):
            if not is_pending(dep):
                _check_dep(dep)
        if record := self.reusable(request):
            return Decision(record)
        configuration = self._configure(request, check_only)
        if configuration.task.live:
            return Decision(None, "it measures a live system", configuration)
        if not configuration.run_settings.reuse:
            return Decision(None, "reuse=false", configuration)
        settings = settings_of(configuration, request)
        same = self._traces(request, settings=settings)
        if not request.pending and (record := self._first_unchanged(same, request)):
            return Decision(record)
        return replace(self._why(request, settings), configuration=configuration)

    def needs_new_process(self, request: StepRequest) -> bool:
        """Says whether the step is a plugin's task with `gpus`. A script has its own process."""
        with suppress(Refused):  # Running the step says what is wrong.
            is_plugin = isinstance(program_of(request.step, request.step_folders), str)
            return is_plugin and self._configure(request, check_only=True).needs_new_process
        return False

    def run(self, request: StepRequest) -> StepResult:
        """Reuses or runs a step whose needs have all been met."""
        with self._step_lock(request):
            self._state = CurrentState(self.outputs, self._pins)
            try:
                decision = self.decide(request)
                if decision.reused or not decision.configuration:
                    return StepResult(decision.reused, reused=True)
                echo(f"{request.step.name}: runs; {decision.reason}", "bold")
                tracer = Tracer(decision.configuration, request, self._state)
                origin = replace(
                    request.origin,
                    on_start=partial(_on_start, request.link, tracer),
                    on_success=tracer.finish,
                )
                result = launch(decision.configuration, self._plugins, origin)
            except Refused as refusal:
                echo(f"error: {request.step.name}: {refusal}", "red")
                return StepResult(None, error=str(refusal))
            finally:
                self.clear_caches()
        return StepResult(result.record, False, result.record.error, result.signal_number)

    def clear_caches(self) -> None:
        """Drops what was loaded or looked at, since a step may have changed any file."""
        self._state = CurrentState(self.outputs, self._pins)
        while self._targets:
            self._targets.popitem()[1].close()

    def _configure(self, request: StepRequest, check_only: bool) -> Configuration:
        root = path_literal(self.outputs)
        arguments = [f"{PREFIX}outputs={root}", *arguments_of(request)]
        what = program_of(request.step, request.step_folders)
        if isinstance(what, Program) and what.kind == "script":
            arguments = [each for each in arguments if name_of(each) != "args"]
        if what not in self._targets:
            if len(self._targets) >= _OPEN_TARGETS:
                self._targets.popitem()[1].close()  # The first steps' code stays loaded.
            self._targets[what] = (
                PluginTarget(self._plugins, [what], ConfigFlags())
                if isinstance(what, str)
                else open_code(what, lambda: self._plugins, arguments)
            )
        target = self._targets[what]
        target.pins = self._pins
        task_override = [f"task={what}"] if isinstance(what, str) else []
        configuration = target.configure(
            target.overrides([*task_override, *arguments], False), check_only=check_only
        )
        if isinstance(what, Program) and what.kind == "command":
            del self._targets[what]  # Another step may give it other keys.
        if absolute(configuration.run_settings.outputs) != self.outputs:
            raise Refused("a step's runs go where the pipeline's do; remove its outputs")
        deps = [with_runs(each, request.step_folders) for each in request.step.deps]
        named = {**configuration.named_runs, **runs_named_in({f"{PREFIX}deps": deps})}
        return replace(configuration, named_runs=named, passed_secrets=request.step.secrets)

    def _traces(self, request: StepRequest, **fields: Any) -> Iterator[tuple[Path, Trace]]:
        what = program_of(request.step, request.step_folders)
        names = [what if isinstance(what, str) else what.name]
        names += [
            a.partition("=")[2].strip("'\"")
            for a in arguments_of(request)
            if name_of(a) in ("name", f"{PREFIX}name")
        ]
        tasks = [name for name in names if "/" not in name]
        return ended_traces(self._store, tasks, program=program_digest(request.step), **fields)

    def _first_unchanged(
        self, traces: Iterable[tuple[Path, Trace]], request: StepRequest
    ) -> Record | None:
        unchanged = (
            run for run, each in traces if not self._state.change_since(each, request.runs)
        )
        return next(filter(None, map(intact_run, unchanged)), None)

    def _why(self, request: StepRequest, settings: dict[str, str]) -> Decision:
        """Says how the step differs from the earlier run that is most like it."""
        same, own = {"settings": settings}, {"step": request.step.name}
        alike: list[dict[str, Any]] = [{**same, **own}, same, own, {}]
        found = next((pair for each in alike for pair in self._traces(request, **each)), None)
        if not found:
            return Decision(reason="it has no earlier run with this task or command")
        run, trace = found
        if keys := differing(trace.settings, settings):
            old, new = (
                each.get(keys[0], "nothing").partition("\0")[0]
                for each in (trace.settings, settings)
            )
            more = f", and {len(keys) - 1} more" if keys[1:] else ""
            return Decision(reason=f"{keys[0]} changed from {old} to {new}{more}")
        if change := self._state.change_since(trace, request.runs):
            return Decision(reason=change)
        if request.pending and intact_run(run):
            return _waiting(request)
        return Decision(reason=f"{run.parent.name}/{run.name} is damaged or unfinished")

    @contextmanager
    def _step_lock(self, request: StepRequest) -> Iterator[None]:
        """Waits while another job computes the same step, by locking one byte of a shared file."""
        same = [program_digest(request.step), arguments_digest(request), request.runs, Path.cwd()]
        place = int(digest(same)[:12], 16)
        with ExitStack() as stack:
            with suppress(OSError):  # Without locks, each job computes the step itself.
                file = stack.enter_context((self.outputs / ".steps.lock").open("ab"))
                try:
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
                except (BlockingIOError, PermissionError):
                    if not forbids_reuse(request):
                        echo(f"{request.step.name}: waiting for another job that is computing it")
                        fcntl.lockf(file, fcntl.LOCK_EX, 1, place)
            yield


def _on_start(link: Path | None, tracer: Tracer, record: Record) -> None:
    link_step(link, record)
    tracer.start(record)


def link_step(link: Path | None, record: Record) -> None:
    if link:
        link.parent.mkdir(exist_ok=True)
        with replacing(link) as draft:
            draft.symlink_to(Path("../../..", record.name))


def _check_dep(dep: str) -> None:
    try:
        Input(dep).files()
    except Refused as refusal:
        raise Refused(f"deps: {refusal} (a step is written ${{step:NAME}})") from None


def _waiting(request: StepRequest) -> Decision:
    reason = f"it needs {' and '.join(request.pending)}, whose files may change"
    return Decision(reason=reason, is_certain=False)


def _as_far_as_known(configuration: Configuration, request: StepRequest) -> Configuration:
    """Leaves out the checks that need the files of a step that hasn't run."""
    if not request.pending:
        return configuration
    given = configuration.inputs.items()
    inputs = {name: each for name, each in given if not any(map(is_pending, each.specs))}
    return replace(configuration, inputs=inputs, task=replace(configuration.task, check=None))


def _reopen(outputs: Path, pins: Pins) -> StepRunner:
    return StepRunner(Plugins.load(), outputs, pins)
