"""What all kinds of script share: a process that starts early, and the task that runs it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.config.secrets import masked_words
from runner.errors import Failed
from runner.execution.recorder import LiveRun
from runner.libraries import versions_of_modules
from runner.modules import is_installed, project_files
from runner.processes import describe_exit
from runner.scripts.process import FILES, GPUS, CodeProcess
from runner.scripts.program import Program
from runner.storage.curves import VARIABLE as METRICS
from runner.storage.record import RecordedProgram
from runner.task.declaration import Task
from runner.task.settings import Config


class Script:
    """A program with its process, which is started when it is needed and used for one run."""

    def __init__(self, program: Program, process: CodeProcess | None = None) -> None:
        self.program = program
        self._process = process

    def process(self, overrides: Sequence[str] = ()) -> CodeProcess:
        self._process = self._process or CodeProcess.of(self.program, overrides)
        return self._process

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()

    def recorded(self, overrides: Sequence[str] = ()) -> RecordedProgram:
        return record_program(self.program, overrides)


@dataclass(frozen=True)
class Call:
    """The settings of a script's task."""

    script: Script
    arguments: Callable[[LiveRun], Sequence[object]]
    """Returns what the host needs to start the code."""
    overrides: Sequence[str] = ()


def run_script(call: Call, run: LiveRun) -> Any:
    recorder, script = run.recorder, call.script
    configuration = recorder.plan.configuration
    if script.process(call.overrides).gpus != os.environ.get(GPUS):
        script.close()  # The code may have chosen its GPU as it was imported.
    process = script.process(call.overrides)
    links = {FILES: run.files, METRICS: recorder.curves}
    grace = configuration.run_settings.grace
    try:
        lines = process.run(
            run.path,
            links,
            configuration.secrets,
            grace,
            call.arguments(run),
            configuration.environment,
        )
    finally:
        script.close()
        modules = process.reported.get("modules", {})
        installed = {name.partition(".")[0] for name, file in modules.items() if is_installed(file)}
        recorder.sources.update(project_files(modules), process.reported.get("sources", ()))
        recorder.loaded_at = min(recorder.loaded_at, process.started)
        recorder.update(
            units=process.reported.get("units", recorder.record.units),
            versions=recorder.record.versions | versions_of_modules(installed),
        )
    returned = process.reported.get("returned")
    if process.status == 0:
        return returned
    assert process.status
    cause = process.reported.get("error") or f"{process.label} {describe_exit(process.status)}"
    tail = "".join(f"\n  {line}" for line in lines)
    raise Failed(cause + (f"\nIts last lines:{tail}" if tail else ""), returned)


TASK = Task("script", run_script, Config, devices={"cpu", "gpu"})


def record_program(program: Program, overrides: Sequence[str]) -> RecordedProgram:
    return RecordedProgram(
        kind=program.kind,
        words=masked_words(program.words),
        flags=list(program.flags),
        overrides=list(overrides),
        cwd=str(Path.cwd()),
    )
