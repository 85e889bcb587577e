"""Decides for one step whether an earlier run can stand for it, and otherwise starts it."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from runner.config.arguments import is_hydra_setting, name_of
from runner.config.composer import ConfigFlags
from runner.config.quoting import escape_interpolation, literal
from runner.config.secrets import masked_value
from runner.config.stored import absolute, flattened
from runner.errors import Refused
from runner.execution.lifecycle import launch
from runner.execution.recorder import Origin, Recorder
from runner.inputs.input import Input
from runner.masking import mask
from runner.pipelines.content import digest
from runner.pipelines.definition import Step, with_runs
from runner.pipelines.traces import (
    Present,
    Trace,
    TraceIndex,
    differing,
    intact_run,
    variables_in,
    with_imports,
)
from runner.plugins.keys import PREFIX
from runner.plugins.registry import DISTRIBUTION, Plugins
from runner.preflight.composed import PluginTarget
from runner.preflight.plan import Resolver
from runner.preflight.target import Configuration, Pins, Target, path_like
from runner.scripts.opening import open_script
from runner.scripts.program import Program, is_program
from runner.storage.files import replacing
from runner.storage.record import Record
from runner.terminal import echo, format_value

_OPEN_TARGETS = 4
_CHANGE_NO_RESULT = ("outputs", "reuse", "workers", "engine", "grace", "gpus", "jobs")
_NOT_YET = "/step-that-has-not-run"
"""Stands for the directory of a step that will run, while a later one is checked."""


@dataclass(frozen=True)
class StepRequest:
    step: Step
    shared: Sequence[str]
    """The pipeline's own values of runner's keys, which a step's keys may override."""
    runs: Mapping[str, str]
    """The directory of each step that it needs, where that is known."""
    origin: Origin = field(default_factory=lambda: Origin([]))
    link: Path | None = None
    """Where to link to its run."""

    @property
    def pending(self) -> list[str]:
        return [name for name in self.step.needs if name not in self.runs]

    @property
    def places(self) -> dict[str, str]:
        return {**{name: f"{_NOT_YET}/{name}" for name in self.pending}, **self.runs}

    def portable(self, text: str) -> str:
        """Puts `${step:NAME}` back in the place of each directory."""
        for name, path in sorted(self.places.items(), key=lambda each: -len(each[1])):
            text = text.replace(path, f"${{step:{name}}}")
        return text


@dataclass(frozen=True)
class Decision:
    reused: Record | None = None
    reason: str = ""
    """Why the step runs."""
    configuration: Configuration | None = None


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
        self._index, self._resolver = TraceIndex(outputs), Resolver()
        self._present = Present(outputs, pins)
        self._targets: dict[Program | str, Target] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.outputs, self._pins)

    def check(self, request: StepRequest) -> Decision:
        """Decides, and refuses a step that can't start, as far as that can be known yet."""
        try:
            decision = self.decide(request, quick=True)
            if configuration := decision.configuration:
                inputs = {k: v for k, v in configuration.inputs.items() if _NOT_YET not in str(v)}
                task = (
                    replace(configuration.task, check=None)
                    if request.pending
                    else configuration.task
                )
                self._resolver.resolve(replace(configuration, inputs=inputs, task=task))
        except Refused as refusal:
            if _NOT_YET not in str(refusal):
                raise Refused(f"step {request.step.name}: {refusal}") from None
            return Decision(reason=_waits_for(request))
        return decision

    def reusable(self, request: StepRequest) -> Record | None:
        """Returns an earlier run with the same arguments, without loading the step's code."""
        if request.pending or _forbids_reuse(request):
            return None
        arguments = _arguments_digest(request)
        same = [
            (run, trace) for run, trace in self._traces(request) if trace.arguments == arguments
        ]
        return self._first_unchanged(same, request)

    def decide(self, request: StepRequest, quick: bool = False) -> Decision:
        for dep in (with_runs(each, request.places) for each in request.step.deps):
            if _NOT_YET not in dep:
                _check_dep(dep)
        if record := self.reusable(request):
            return Decision(record)
        configuration = self._configure(request, quick)
        if configuration.task.live:
            return Decision(None, "it measures a live system", configuration)
        if not configuration.run_settings.reuse:
            return Decision(None, "reuse=false", configuration)
        settings, traces = _settings(configuration, request), self._traces(request)
        same = [(run, trace) for run, trace in traces if trace.settings == settings]
        if not request.pending and (record := self._first_unchanged(same, request)):
            return Decision(record)
        return Decision(None, self._reason(request, settings, same or traces), configuration)

    def run(self, request: StepRequest) -> StepResult:
        """Reuses or runs a step whose needs have all been met."""
        with self._alone(request):
            self._present = Present(self.outputs, self._pins)
            try:
                decision = self.decide(request)
                if decision.reused or not decision.configuration:
                    return StepResult(decision.reused, reused=True)
                echo(f"{request.step.name}: runs; {decision.reason}", "bold")
                trace = self._trace(decision.configuration, request)
                origin = replace(
                    request.origin,
                    on_start=partial(link_step, request.link),
                    on_end=partial(self._finish_trace, trace),
                )
                result = launch(decision.configuration, self._plugins, origin)
            except Refused as refusal:
                echo(f"error: {request.step.name}: {refusal}", "red")
                return StepResult(None, error=str(refusal))
            finally:
                self.forget()
        return StepResult(result.record, False, result.record.error, result.signal_number)

    def forget(self) -> None:
        """Drops what was loaded or looked at, since a step may have changed any file."""
        self._present = Present(self.outputs, self._pins)
        while self._targets:
            self._targets.popitem()[1].close()

    def _configure(self, request: StepRequest, quick: bool) -> Configuration:
        root = literal(escape_interpolation(str(self.outputs)))
        arguments = [f"{PREFIX}outputs={root}", *_arguments(request)]
        what = _program(request.step, request.places)
        if what not in self._targets:
            if len(self._targets) >= _OPEN_TARGETS:
                self._targets.popitem()[1].close()  # The first steps' code stays loaded.
            self._targets[what] = (
                PluginTarget(self._plugins, [what], ConfigFlags())
                if isinstance(what, str)
                else open_script(what, lambda: self._plugins, arguments)
            )
        target = self._targets[what]
        target.pins = self._pins
        chosen = [f"task={what}"] if isinstance(what, str) else []
        configuration = target.configure(
            target.overrides([*chosen, *arguments], False), quick=quick
        )
        if isinstance(what, Program) and what.kind == "command":
            del self._targets[what]  # Another step may give it other keys.
        if absolute(configuration.run_settings.outputs) != self.outputs:
            raise Refused("a step's runs go where the pipeline's do; remove its outputs")
        return configuration

    def _traces(self, request: StepRequest) -> list[tuple[Path, Trace]]:
        what = _program(request.step, request.places)
        names = [what if isinstance(what, str) else what.name]
        names += [
            a.partition("=")[2].strip("'\"")
            for a in _arguments(request)
            if name_of(a) in ("name", f"{PREFIX}name")
        ]
        program = _program_digest(request.step)
        found = self._index.of_tasks(name for name in names if "/" not in name)
        return [(run, trace) for run, trace in found if trace.program == program]

    def _first_unchanged(
        self, traces: list[tuple[Path, Trace]], request: StepRequest
    ) -> Record | None:
        unchanged = (
            run for run, each in traces if not self._present.change_since(each, request.runs)
        )
        return next(filter(None, map(intact_run, unchanged)), None)

    def _reason(
        self, request: StepRequest, settings: dict[str, str], traces: list[tuple[Path, Trace]]
    ) -> str:
        """Says how the step differs from the nearest earlier run."""
        own = [each for each in traces if each[1].step == request.step.name]
        if not (traces := own or traces):
            return "it has no earlier run with this task or command"
        run, trace = traces[0]
        if keys := differing(trace.settings, settings):
            old, new = (
                each.get(keys[0], "nothing").partition("\0")[0]
                for each in (trace.settings, settings)
            )
            more = f", and {len(keys) - 1} more" if keys[1:] else ""
            return f"{keys[0]} changed from {old} to {new}{more}"
        if change := self._present.change_since(trace, request.runs):
            return change
        if request.pending and intact_run(run):
            return _waits_for(request)
        return f"{run.parent.name}/{run.name} is damaged or unfinished"

    def _trace(self, configuration: Configuration, request: StepRequest) -> Trace:
        """Returns what is known of a step's trace before it runs."""
        task, present = configuration.task, self._present
        paths = dict.fromkeys(path_like(configuration.named).values(), False)
        if configuration.in_process:
            for name, given in configuration.inputs.items():
                paths |= dict.fromkeys(
                    path_like({"": _typed(configuration.named, name) or given.specs}).values(), True
                )
        paths |= {with_runs(dep, request.runs): "://" in dep for dep in request.step.deps}
        if request.step.command and (program := shutil.which(request.step.command[0])):
            paths[program] = False
        digests = {
            request.portable(path): present.content(path, is_input).digests()
            for path, is_input in paths.items()
            if mask(path, configuration.secrets) == path or is_input
        }
        function = task.function if isinstance(task.function, str) else task.function.__module__
        modules = [function.partition(":")[0], task.settings.__module__] * configuration.in_process
        return Trace(
            step=request.step.name,
            program=_program_digest(request.step),
            arguments=_arguments_digest(request, configuration),
            settings=_settings(configuration, request),
            paths=digests,
            variables=variables_in(configuration.unresolved),
            has_gpu=present.has_gpu if callable(task.devices) or "gpu" in task.devices else None,
            libraries={"*": present.version("*")} if request.step.command else {},
            modules=modules,
            reach=present.reach(modules),
        )

    def _finish_trace(self, trace: Trace, recorder: Recorder) -> None:
        """Adds the code that the run loaded. No trace is written if any of it changed meanwhile."""
        configuration, present = recorder.plan.configuration, Present(self.outputs, self._pins)
        sources = {file for file in recorder.sources if not Path(file).is_dir()}
        files = sources if configuration.in_process else with_imports(sources)
        is_edited = any(os.path.exists(f) and os.stat(f).st_ctime > recorder.loaded for f in files)  # noqa: PTH110, PTH116
        # A signed URL can't be stored, and so can't be looked at again.
        is_secret = any(mask(path, configuration.secrets) != path for path in trace.paths)
        if not (is_edited or is_secret or configuration.task.live):
            libraries = {} if configuration.in_process else recorder.record.versions
            replace(
                trace,
                files={os.path.relpath(file): present.file(file) for file in sorted(files)},
                libraries=trace.libraries
                | {k: v for k, v in libraries.items() if k != DISTRIBUTION},
            ).write(recorder.record.path)

    @contextmanager
    def _alone(self, request: StepRequest) -> Iterator[None]:
        """Waits while another job computes the same step, by locking one byte of a shared file."""
        same = [_program_digest(request.step), _arguments_digest(request), request.runs, Path.cwd()]
        place = int(digest(same)[:12], 16)
        with ExitStack() as stack:
            with suppress(OSError):  # Without locks, each job computes the step itself.
                file = stack.enter_context((self.outputs / ".steps.lock").open("ab"))
                try:
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
                except (BlockingIOError, PermissionError):
                    if not _forbids_reuse(request):
                        echo(f"{request.step.name}: waiting for another job that is computing it")
                        fcntl.lockf(file, fcntl.LOCK_EX, 1, place)
            yield


def link_step(link: Path | None, record: Record) -> None:
    if link:
        link.parent.mkdir(exist_ok=True)
        with replacing(link) as draft:
            draft.symlink_to(Path("../../..", record.name))


def _program(step: Step, runs: Mapping[str, str]) -> Program | str:
    if step.task is None:
        return Program("command", tuple(with_runs(word, runs) for word in step.command))
    if not is_program(task := with_runs(step.task, runs)):
        return task
    if (program := Program.named(task)).kind == "pipeline":
        raise Refused("a step can't be a pipeline; copy its steps into this file")
    return program


def _arguments(request: StepRequest) -> list[str]:
    own = request.step.arguments(request.places)
    given = {name_of(each) for each in own}
    return [*(each for each in request.shared if name_of(each) not in given), *own]


def _forbids_reuse(request: StepRequest) -> bool:
    values = [a.lower() for a in _arguments(request) if name_of(a).removeprefix(PREFIX) == "reuse"]
    return bool(values) and not values[-1].endswith("=true")


def _program_digest(step: Step) -> str:
    return digest([step.task, step.command])


def _arguments_digest(request: StepRequest, configuration: Configuration | None = None) -> str:
    """Leaves out runner's keys that change no result. A bare `reuse` may be the task's own."""
    ignored = {PREFIX + name for name in _CHANGE_NO_RESULT}
    if configuration and "reuse" in configuration.keys and not configuration.keys["reuse"].own:
        ignored.add("reuse")
    portable = replace(request, runs={name: f"${{step:{name}}}" for name in request.step.needs})
    kept = [each for each in _arguments(portable) if name_of(each) not in ignored]
    return digest([*kept, *request.step.deps])


def _settings(configuration: Configuration, request: StepRequest) -> dict[str, str]:
    """Returns each setting as text. A NUL and the digest of its value follow."""
    ours = configuration.run_settings.model_dump(
        exclude={*_CHANGE_NO_RESULT, "repeat", "objective"}
    )
    shared = {
        name for name, key in configuration.keys.items() if key.run_setting in _CHANGE_NO_RESULT
    }
    own = {k: v for k, v in flattened(configuration.named, {}) if k not in shared}
    hydra = {name_of(each): each for each in _arguments(request) if is_hydra_setting(each)}
    every = {
        **own,
        **{PREFIX + k: v for k, v in ours.items()},
        **hydra,
        f"{PREFIX}deps": request.step.deps,
    }
    texts = {name: request.portable(format_value(value)) for name, value in every.items()}
    settings = {}
    for name, text in texts.items():
        shown = mask(masked_value(name, text, configuration.keys), configuration.secrets)
        settings[name] = f"{shown}\0{digest([text, type(every[name]).__name__])}"
    return settings


def _typed(named: Mapping[str, Any], name: str) -> Any:
    return dict(flattened(named, {})).get(name)


def _check_dep(dep: str) -> None:
    try:
        Input(dep).files()
    except Refused as refusal:
        raise Refused(f"deps: {refusal}") from None


def _waits_for(request: StepRequest) -> str:
    return f"it needs {' and '.join(request.pending)}, whose files may change"


def _reopen(outputs: Path, pins: Pins) -> StepRunner:
    return StepRunner(Plugins.load(), outputs, pins)
