"""A step with the runs that it needs, and what identifies it among earlier runs."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner.config.arguments import is_hydra_setting, name_of
from runner.config.hydra_internals import parse_override
from runner.config.stored import flattened
from runner.errors import Refused
from runner.execution.recorder import Origin
from runner.pipelines.definition import Step, with_runs
from runner.plugins.keys import PREFIX, values_of
from runner.preflight.target import Configuration, Pins
from runner.scripts.program import Program, is_program
from runner.storage.record import Record
from runner.storage.requirements import (
    bound_requirements,
    check_requirements,
    parse_requirement,
    unmet_message,
)
from runner.storage.store import Store
from runner.task.settings import Role, RunSettings, keys_that
from runner.terminal import format_value
from runner.traces.readings import digest

_KEYS_WITHOUT_EFFECT = RunSettings.model_fields.keys() - keys_that(Role.COUNTS_FOR_REUSE)
NOT_YET = "/step-that-has-not-run"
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
    def awaits_files(self) -> bool:
        """Whether a step has yet to run that writes, in the project, what this one reads."""
        return any(name not in self.runs for name in self.step.after)

    @property
    def step_folders(self) -> dict[str, str]:
        return {**{name: f"{NOT_YET}/{name}" for name in self.pending}, **self.runs}

    def with_references(self, text: str) -> str:
        """Puts `${step:NAME}` back in the place of each directory."""
        for name, path in sorted(self.step_folders.items(), key=lambda each: -len(each[1])):
            text = text.replace(path, f"${{step:{name}}}")
        return text


def is_pending(value: object) -> bool:
    """Says whether a value names a path in a step that has yet to run."""
    return any(NOT_YET in str(each) for _, each in values_of(value))


def program_of(step: Step, runs: Mapping[str, str]) -> Program | str:
    if step.task is None:
        return Program("command", tuple(with_runs(word, runs) for word in step.command))
    if not is_program(task := with_runs(step.task, runs)):
        return task
    if (program := Program.named(task)).kind == "pipeline":
        raise Refused("a step can't be a pipeline; copy its steps into this file")
    if program.kind == "script":
        words = (with_runs(word, runs) for word in step.script_arguments)
        return replace(program, words=(*program.words, *words))
    return program


def arguments_of(request: StepRequest) -> list[str]:
    own = request.step.arguments(request.step_folders)
    given = {name_of(each) for each in own}
    return [*(each for each in request.shared if name_of(each) not in given), *own]


def is_on(request: StepRequest, key: str) -> bool:
    """Says whether one of runner's switches is on, as far as the step's arguments tell."""
    values = [a.lower() for a in arguments_of(request) if name_of(a).removeprefix(PREFIX) == key]
    return not values or values[-1].endswith("=true")


def still_passes(record: Record, request: StepRequest, store: Store, pins: Pins) -> bool:
    """Says whether an earlier run meets its requirements against the baseline as it is now."""
    texts = [each["text"] for each in record.requirements]
    if not any(parse_requirement(text).uses_baseline for text in texts):
        return True
    given = {name_of(each): each for each in arguments_of(request)}
    if not (typed := given.get(f"{PREFIX}baseline", given.get("baseline"))):
        return False  # Its config names it, and only composing that tells which run is meant.
    with suppress(Refused):  # Running the step says what is wrong.
        name = str(parse_override(typed).value())
        path = name if os.path.lexists(name) else f"{store.outputs}/{name}"
        bound = bound_requirements(texts, Record.load(store.locate(pins[path])), {})
        return not unmet_message(check_requirements(bound, record.metrics))
    return False


def program_digest(step: Step) -> str:
    return digest([step.task, step.command])


def arguments_digest(request: StepRequest, configuration: Configuration | None = None) -> str:
    """Leaves out runner's keys that change no result. A bare `reuse` may be the task's own."""
    ignored = {PREFIX + name for name in _KEYS_WITHOUT_EFFECT}
    if configuration and "reuse" in configuration.keys and not configuration.keys["reuse"].own:
        ignored.add("reuse")
    with_references = replace(
        request, runs={name: f"${{step:{name}}}" for name in request.step.needs}
    )
    kept = [each for each in arguments_of(with_references) if name_of(each) not in ignored]
    return digest([*kept, *request.step.deps])


def settings_of(configuration: Configuration, request: StepRequest) -> dict[str, str]:
    """Returns each setting as text. A NUL and the digest of its value follow."""
    ours = configuration.run_settings.model_dump(exclude=_KEYS_WITHOUT_EFFECT)
    # The code sees how many GPUs it has, but not whether it shares one.
    ours["gpus"] = None if ours["gpus"] is None else math.ceil(ours["gpus"])
    shared = {
        name for name, key in configuration.keys.items() if key.run_setting in _KEYS_WITHOUT_EFFECT
    }
    own = {k: v for k, v in flattened(configuration.unpinned, {}) if k not in shared}
    hydra = {name_of(each): each for each in arguments_of(request) if is_hydra_setting(each)}
    every = {
        **own,
        **{PREFIX + k: v for k, v in ours.items()},
        **hydra,
        f"{PREFIX}deps": request.step.deps,
    }
    texts = {name: request.with_references(format_value(value)) for name, value in every.items()}
    settings = {}
    for name, text in texts.items():
        shown = configuration.secrets.settings(text, name)
        settings[name] = f"{shown}\0{digest([text, type(every[name]).__name__])}"
    return settings
