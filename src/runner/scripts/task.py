"""The task that every kind of own code comes to: it lets the code run, and records what it did."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import ranks, variables
from runner.errors import Failed, describe_exit
from runner.execution.found_curves import FoundCurves
from runner.execution.recorder import LiveRun, Recorder
from runner.execution.tracing import Tracing
from runner.execution.usage import Meter
from runner.libraries.environment import requirements_at
from runner.overlay import in_project
from runner.plugins.keys import PREFIX
from runner.preflight.plan import Plan
from runner.scripts.code import Code
from runner.scripts.process import CodeProcess
from runner.scripts.program import Program, start_of
from runner.scripts.user_signals import UserSignals
from runner.secrets import Secrets
from runner.storage.files import write_atomically
from runner.storage.record import HEARD, Record, RecordedProgram
from runner.task.declaration import Task
from runner.task.settings import Config, RunSettings
from runner.terminal import warn
from runner.traces.places import project_root

_MOST_KILLED_SHOWN = 3
_USAGE_ERROR = 2


@dataclass(frozen=True)
class OwnCode:
    """The settings of that task."""

    code: Code
    arguments: Callable[[Plan, Path, Path], Sequence[object]]
    """Takes the plan, the run's directory and its working folder; returns what `prepare` takes."""

    def join(self, plan: Plan, run: Record) -> None:
        """Runs as a further rank of another process's run. Raises `Failed` if the code fails."""
        try:
            folder = self.code.join(plan.outputs, run)
            with UserSignals() as signals:
                process = self._prepare(plan, run, folder, {ranks.MAIN_RANK: "0"})
                signals.pass_to(process.send_signal)
                process.relay.attach(run.path)
                process.follow(plan.configuration.run_settings.grace, lambda: None)
        finally:
            lines = self.code.finish()
            self.code.close()
        _check_ending(process, lines)

    def run(self, recorder: Recorder, signals: UserSignals) -> Any:
        plan, folder = recorder.plan, recorder.open_files()
        if self.code.program.kind != "command":
            python = self.code.use(plan.configuration.run_settings.python)
            if active := python.other_active_environment():
                warn(f"{active} is active, but {python.program} runs the code; add python={active}")
        own_rank = {ranks.MAIN_RANK: str(ranks.rank())}
        process = self._prepare(plan, recorder.record, folder.path, own_rank)
        signals.pass_to(process.send_signal)
        recording = tracing = None
        meter = Meter(recorder.record, process.supervisor_pid, may_use_gpu=True)
        try:
            tracing = Tracing(recorder, process.observation)
            recording = _Recording(recorder, process, tracing)
            process.relay.attach(recorder.record.path)
            process.follow(plan.configuration.run_settings.grace, recording.update)
        finally:
            lines = self.code.finish()
            recorder.change(usage=meter.stop(process.totals))
            if recording and tracing:
                recording.finish(has_succeeded=not process.status)
                tracing.finish(has_succeeded=not process.status)
        if process.killed:
            shown = "; ".join(line[:80] for line in process.killed[:_MOST_KILLED_SHOWN])
            more = len(process.killed) - _MOST_KILLED_SHOWN
            more_text = f"; and {more} more" * (more > 0)
            recorder.warn(f"processes that outlived the code were killed: {shown}{more_text}")
        if self.code.program.kind == "script":
            _warn_of_misplaced_keys(self.code.program, process.status == _USAGE_ERROR)
        if name := process.events.returned_twice:
            recorder.warn(
                f"several processes returned {name}, and the record has the last one's value "
                "beside the first one's settings; give each a run of its own"
            )
        _check_ending(process, lines)
        return process.events.returned

    def _prepare(self, plan: Plan, run: Record, folder: Path, more: dict[str, str]) -> CodeProcess:
        # A command may look for the run's directory above its `files/`, so it is given that link.
        files = run.path / "files" if self.code.program.kind == "command" else folder
        environment = {
            **plan.configuration.environment,
            variables.FILES: str(files),
            variables.METRICS: str(run.path / str(run.curves)),
            variables.HEARD: str(run.path / HEARD),
            **more,
        }
        _learn_dotenv(self.code.program, plan.configuration.secrets)
        arguments = self.arguments(plan, run.path, files)
        self.code.observe(plan.configuration.run_settings.observe)
        return self.code.prepare(arguments, environment, plan.configuration.secrets)


class _Recording:
    """Puts what the guest has seen into the record."""

    def __init__(self, recorder: Recorder, process: CodeProcess, tracing: Tracing) -> None:
        self._tracing, self._found = tracing, FoundCurves(recorder, process.observation)
        self._recorder, self._events, self._count = recorder, process.events, 0
        self._started_with = recorder.record
        self._listed: object = None

    def update(self) -> None:
        """Keeps the record of a live run current. A full disk is no reason to stop the code."""
        self._events.read()
        if self._events.count > self._count:
            self._count = self._events.count
            with suppress(OSError):
                self._take_in()
                self._recorder.update()
        self._tracing.update()
        self._found.update()

    def finish(self, has_succeeded: bool) -> None:
        recorder, events = self._recorder, self._events
        with suppress(OSError):
            self._take_in()
        recorder.change(units=events.last("units", "counts") or recorder.record.units)
        self._found.finish(has_succeeded)

    def _take_in(self) -> None:
        recorder, before = self._recorder, self._started_with
        if (python := self._events.interpreter) and python["path"] != self._listed:
            self._listed, name = python["path"], recorder.outputs.free_name("environment.txt")
            name = recorder.record.environment or name
            text = requirements_at(python["path"], python["python"])
            write_atomically(recorder.record.path / name, text)
            recorder.change(
                environment=name, versions={"python": python["python"], **before.versions}
            )
        if not (parsed := self._events.parsed).values:
            return
        assert before.program
        keys, files = recorder.plan.configuration.keys, str(recorder.open_files().path)
        places = {files: "{files}", str(before.path / "files"): "{files}"}
        found = {n: _replaced(v, places) for n, v in parsed.values.items()}
        # The parser knows better than the flags that were typed, but a command's keys stay.
        is_command = before.program["kind"] == "command"
        ours = {name for name in before.settings if name in keys and not keys[name].own}
        renamed = {name: PREFIX * (name in found) + name for name in ours}
        renamed |= {name: name for name in before.settings.keys() - ours if is_command}
        kept = {renamed[name]: value for name, value in before.settings.items() if name in renamed}
        changed = [*parsed.typed, *(renamed[name] for name in before.changed if name in renamed)]
        recorder.change(
            settings=found | kept,
            changed=[name for name in dict.fromkeys(changed) if name in found or name in kept],
            program=before.program | {"options": parsed.flags}
            if not is_command
            else before.program,
        )


def _run(own: OwnCode, run: LiveRun) -> Any:
    with UserSignals() as signals:
        return own.run(run.recorder, signals)


TASK = Task("script", _run, Config, devices={"cpu", "gpu"})


def record_program(program: Program, overrides: Sequence[str] = ()) -> RecordedProgram:
    recorded = RecordedProgram(
        kind=program.kind,
        words=list(program.words[: len(program.words) - program.added]),
        flags=list(program.flags),
        overrides=list(overrides),
        cwd=in_project(str(Path.cwd())),
    )
    return (
        recorded | {"added": list(program.words[-program.added :])} if program.added else recorded
    )


def _learn_dotenv(program: Program, secrets: Secrets) -> None:
    """The code may load variables from `.env` by itself, and then print them."""
    start = start_of(program.kind, program.words)
    for folder in {Path.cwd(), Path(start).absolute().parent, project_root(start)}:
        with suppress(OSError):
            if (file := folder / ".env").is_file():
                secrets.learn_variables(file.read_text("utf-8-sig", "replace"))


def _warn_of_misplaced_keys(script: Program, was_refused: bool) -> None:
    """A script may take such words itself, but one that ignores `require` would pass a gate."""
    suspects = RunSettings.model_fields if was_refused else ["require"]
    for name, equals, _ in (word.partition("=") for word in script.words[1:]):
        if equals and name.removeprefix(PREFIX) in suspects:
            warn(f"{name}= went to the script; runner's keys go before {script}")


def _check_ending(process: CodeProcess, lines: list[str]) -> None:
    if process.status:
        ending = f"{process.label} {describe_exit(process.status)}"
        cause = process.failure or next((e["error"] for e in process.events.of("raised")), ending)
        tail = "".join(f"\n  {line}" for line in lines)
        raise Failed(cause + (f"\nIts last lines:{tail}" if tail else ""), process.events.returned)


def _replaced(value: Any, texts: dict[str, str]) -> Any:
    for old, new in texts.items() if isinstance(value, str) else ():
        value = value.replace(old, new)
    return in_project(value) if isinstance(value, str) else value
