"""Decides for one step whether an earlier run can stand for it, and otherwise starts it."""

import fcntl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from runner.config.arguments import name_of
from runner.config.composer import ConfigFlags
from runner.config.quoting import path_literal
from runner.config.stored import absolute
from runner.errors import BadValue, Refused
from runner.execution.lifecycle import launch
from runner.inputs.input import Input
from runner.pipelines.definition import Step, with_runs
from runner.pipelines.order import misordered
from runner.pipelines.plugin_step import observe_plugin
from runner.pipelines.request import (
    StepRequest,
    arguments_digest,
    arguments_of,
    is_on,
    is_pending,
    program_digest,
    program_of,
    settings_of,
    still_passes,
)
from runner.pipelines.step_key import StepKey, StepState, differing, ended_steps, is_intact
from runner.pipelines.step_tracing import StepTracing
from runner.plugins.keys import PREFIX
from runner.plugins.registry import Plugins
from runner.preflight.composed import PluginTarget
from runner.preflight.paths import runs_named_in
from runner.preflight.plan import Resolver
from runner.preflight.target import Configuration, Pins, Target
from runner.scripts.kinds import open_code
from runner.scripts.program import Program, start_of
from runner.storage.files import replacing
from runner.storage.pulled import Pulled, files_not_pulled
from runner.storage.record import Record
from runner.storage.store import Store
from runner.terminal import echo
from runner.traces.readings import digest
from runner.traces.trace import Trace

_OPEN_TARGETS = 4


@dataclass(frozen=True)
class Decision:
    reused: Record | None = None
    reason: str = ""
    """Why the step runs."""
    configuration: Configuration | None = None
    is_certain: bool = True
    """False if the steps before it may leave their files as they are, so that it is reused."""
    pulled: str | None = None
    """The run on the remote that can stand for it."""

    def __str__(self) -> str:
        if self.pulled:
            return f"will pull {self.pulled}"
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

    def __init__(self, plugins: Plugins | None, outputs: Path, pins: Pins) -> None:
        """Without `plugins`, it loads them for its first step."""
        self._loaded, self.outputs, self._pins = plugins, outputs, pins
        self._store, self._resolver = Store(outputs), Resolver()
        self._state = StepState(outputs, pins)
        self._targets: dict[Program | str, Target] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return StepRunner, (None, self.outputs, self._pins)

    @property
    def _plugins(self) -> Plugins:
        self._loaded = self._loaded or Plugins.load()
        return self._loaded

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
        if request.pending or not is_on(request, "reuse"):
            return None
        same = self._earlier(request, arguments=arguments_digest(request))
        record = self._first_unchanged(same, request)
        return record if record and still_passes(record, request, self._store, self._pins) else None

    def can_stand_for(self, request: StepRequest, run: Record, key: StepKey, trace: Trace) -> bool:
        """Says whether a run on a remote would be reused, once it was pulled."""
        return (
            _can_be_checked(key, request)
            and not any(self._state.changes(run, key, trace, request.runs))
            and still_passes(run, request, self._store, self._pins)
        )

    def decide(self, request: StepRequest, check_only: bool = False) -> Decision:
        for dep in (with_runs(each, request.step_folders) for each in request.step.deps):
            if not (is_pending(dep) or request.awaits_files):
                _check_dep(dep)
        if record := self.reusable(request):
            return Decision(record)
        configuration = self._configure(request, check_only)
        if configuration.task.live:
            return Decision(None, "it measures a live system", configuration)
        if not configuration.run_settings.reuse:
            return Decision(None, "reuse=false", configuration)
        settings = settings_of(configuration, request)
        same = self._earlier(request, settings=settings)
        if not request.pending and (record := self._first_unchanged(same, request)):
            return Decision(record)
        return replace(self._why(request, settings), configuration=configuration)

    def run(self, request: StepRequest) -> StepResult:
        """Reuses or runs a step whose needs have all been met. A plugin's needs a new process."""
        observation = None
        if request.step.is_plugin:
            task, observe = str(request.step.task), is_on(request, "observe")
            self._loaded, observation = observe_plugin(task, self.outputs, observe)
        with self._step_lock(request):
            self._state = StepState(self.outputs, self._pins)
            try:
                decision = self.decide(request)
                if decision.reused or not decision.configuration:
                    return StepResult(decision.reused, reused=True)
                echo(f"{request.step.name}: runs; {decision.reason}", "bold")
                step = StepTracing(decision.configuration, request, self._state, self._pins)
                on_start = partial(_on_start, request.link, step)
                origin = replace(
                    request.origin,
                    reason=decision.reason,
                    on_start=on_start,
                    step=step,
                    observation=observation,
                )
                result = launch(decision.configuration, self._plugins, origin)
            except Refused as refusal:
                echo(f"error: {request.step.name}: {refusal}", "red")
                return StepResult(None, error=str(refusal))
            finally:
                self.clear_caches()
        return StepResult(result.record, False, result.record.error, result.signal_number)

    def last_traces(self, steps: Iterable[Step]) -> dict[str, Trace]:
        """Returns the trace of each step's newest run, however that ended."""
        traces: dict[str, Trace] = {}
        for step in steps:
            with suppress(Refused):
                for run, _ in islice(self._earlier(StepRequest(step, (), {}), step=step.name), 1):
                    traces |= {step.name: trace} if (trace := self._state.trace(run)) else {}
        return traces

    def misordered(
        self, steps: Mapping[str, Step], runs: Mapping[str, Record], early: Mapping[str, set[str]]
    ) -> list[str]:
        traces = {name: trace for name in runs if (trace := self._state.trace(runs[name]))}
        return list(misordered(steps, traces, early, self._state.state(".").listing))

    def clear_caches(self) -> None:
        """Drops what was loaded or looked at, since a step may have changed any file."""
        self._state = StepState(self.outputs, self._pins)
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

    def _earlier(self, request: StepRequest, **fields: Any) -> Iterator[tuple[Record, StepKey]]:
        what = program_of(request.step, request.step_folders)
        names = [what if isinstance(what, str) else what.name]
        names += [
            a.partition("=")[2].strip("'\"")
            for a in arguments_of(request)
            if name_of(a) in ("name", f"{PREFIX}name")
        ]
        tasks = [name for name in names if "/" not in name]
        found = ended_steps(self._store, tasks, program=program_digest(request.step), **fields)
        return (
            (run, key)
            for run, key in found
            if _can_be_checked(key, request) or not Pulled.read(run.path)
        )

    def _first_unchanged(
        self, earlier: Iterable[tuple[Record, StepKey]], request: StepRequest
    ) -> Record | None:
        sound = (
            (run, key)
            for run, key in earlier
            if run.status == "succeeded"
            # In the root that it was made in, its baseline's name meant another run.
            and (not Pulled.read(run.path) or still_passes(run, request, self._store, self._pins))
        )
        same = (run for run, key in sound if not self._state.change_since(run, key, request.runs))
        return next(filter(is_intact, same), None)

    def _why(self, request: StepRequest, settings: dict[str, str]) -> Decision:
        """Says how the step differs from the earlier run that is most like it."""
        same, own = {"settings": settings}, {"step": request.step.name}
        alike: list[dict[str, Any]] = [{**same, **own}, same, own, {}]
        found = next((pair for each in alike for pair in self._earlier(request, **each)), None)
        if not found:
            return Decision(reason="it has no earlier run with this task or command")
        run, key = found
        if keys := differing(key.settings, settings):
            old, new = (
                each.get(keys[0], "nothing").partition("\0")[0] for each in (key.settings, settings)
            )
            more = f", and {len(keys) - 1} more" if keys[1:] else ""
            return Decision(reason=f"{keys[0]} changed from {old} to {new}{more}")
        if change := self._state.change_since(run, key, request.runs):
            return Decision(reason=change)
        if request.pending and is_intact(run):
            return _waiting(request)
        lacks = "was pulled without its files" if files_not_pulled(run.path) else None
        return Decision(reason=f"{run.name} {lacks or 'is damaged or unfinished'}")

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
                    if is_on(request, "reuse"):
                        echo(f"{request.step.name}: waiting for another job that is computing it")
                        fcntl.lockf(file, fcntl.LOCK_EX, 1, place)
            yield


def _on_start(link: Path | None, step: StepTracing, record: Record) -> None:
    link_step(link, record)
    step.write_key(record)


def link_step(link: Path | None, record: Record) -> None:
    if link:
        link.parent.mkdir(exist_ok=True)
        with replacing(link) as draft:
            draft.symlink_to(Path("../../..", record.name))


def _can_be_checked(key: StepKey, request: StepRequest) -> bool:
    """Checking starts a Python, so a remote's key may name only the step's own, and its project."""
    what = program_of(request.step, request.step_folders)
    if key.start != (start_of(what.kind, what.words) if isinstance(what, Program) else "."):
        return False
    if not (python := key.python and key.python[0]):
        return True
    typed = (a for a in arguments_of(request) if name_of(a).removeprefix(PREFIX) == "python")
    return any(python == each.partition("=")[2].strip("'\"") for each in typed)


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
    inputs = {} if request.awaits_files else inputs
    return replace(configuration, inputs=inputs, task=replace(configuration.task, check=None))
