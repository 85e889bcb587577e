"""A pipeline's file as a target."""

import argparse
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from runner.config.arguments import is_hydra_setting, name_of
from runner.config.hydra_internals import parse_override
from runner.config.quoting import is_odd_path, literal, path_literal
from runner.config.stored import absolute
from runner.errors import Refused
from runner.pipelines import definition
from runner.pipelines.definition import Step
from runner.pipelines.schedule import PipelineSettings, run_pipeline
from runner.pipelines.steps import StepRunner
from runner.plugins.keys import PREFIX, key_for, values_of
from runner.plugins.registry import Plugins
from runner.preflight.forwarding import ForwardingTarget
from runner.preflight.paths import runs_named_in
from runner.preflight.target import Configuration
from runner.scripts.command import fill
from runner.scripts.program import Program
from runner.scripts.task import record_program
from runner.task.declaration import Task
from runner.task.settings import Config, Role, RunSettings, keys_that
from runner.terminal import concealing, format_value

_TASK = Task("pipeline", run_pipeline, Config, check=PipelineSettings.decisions)  # type: ignore[arg-type]
_ONLY_FOR_STEPS = keys_that(Role.ONLY_FOR_STEPS)


class Pipeline(ForwardingTarget):
    def __init__(self, plugins: Plugins, program: Program, content: Any = None) -> None:
        """All jobs of a sweep get the `content` that the file had when the sweep started."""
        self._program, self._file = program, absolute(program.words[0])
        with self._naming_the_file():
            self._content = content or definition.read_file(self._file)
        super().__init__(plugins, program, self._content)
        self._runner: StepRunner | None = None

    def own_names(self, arguments: Sequence[str]) -> Collection[str]:
        return [*definition.own_keys(self._content), *self._content["steps"]]

    def is_sweep(self, arguments: Sequence[str]) -> bool:
        return "hydra.mode=MULTIRUN" in arguments

    def overrides(self, arguments: Sequence[str], sweep: bool) -> list[str]:
        return [_readable(each) for each in super().overrides(arguments, sweep)]

    def configure(
        self,
        overrides: Sequence[str],
        values: Mapping[str, Any] | None = None,
        check_only: bool = False,
    ) -> Configuration:
        task_overrides, texts = self.split(
            [each for each in overrides if not is_hydra_setting(each)]
        )
        run_values, run_settings = self.run_settings(texts)
        with self._naming_the_file():
            content, typed = definition.with_overrides(self._content, task_overrides)
            self.session  # noqa: B018 (it registers resolvers such as `now`)
            resolved = definition.resolve(content)
            steps = definition.steps_of(resolved, typed)
            if run_settings.until:
                steps = definition.up_to(run_settings.until, steps)
        if (python := run_settings.python) and Path(python).exists() and python[0] != "/":
            # It was typed here, and the steps run in the file's folder.
            texts["python"] = path_literal(f"./{os.path.relpath(python, self._file.parent)}")
        passed = [name for name in keys_that(Role.PASSES_TO_STEPS) if name in texts]
        # A bare `seed` reaches a step's own key of that name too.
        shared = [f"{PREFIX * (name != 'seed')}{name}={texts[name]}" for name in passed]
        outputs = absolute(run_settings.outputs)
        if self._runner is None or self._runner.outputs != outputs:
            self._runner = StepRunner(self.plugins, outputs, self.pins)
        own, every_value = _with_typed(content, typed), _with_typed(resolved, typed)
        config, keys = self.with_run_values(own, list(own), run_values)
        here = {name: RunSettings.model_fields[name].default for name in _ONLY_FOR_STEPS}
        configuration = Configuration(
            task=_TASK,
            settings=PipelineSettings(self._file, steps, shared, run_settings.jobs, self._runner),
            run_settings=run_settings.model_copy(update=here),
            keys=keys,
            unresolved=config,
            values=every_value,
            default_name=self._program.name,
            named_runs=runs_named_in(every_value, self._file.parent),
            commands=_commands(every_value),
            passed_secrets=self._declared_secrets(every_value, steps),
            changed=list(map(name_of, task_overrides)),
            sources=[str(self._file)],
            program=record_program(
                self._program, self.stored_overrides(task_overrides, run_values)
            ),
            in_process=False,
        )
        self.check_name(configuration)
        for name, step in steps.items():
            given = configuration.secrets.within(every_value[name], written=own[name])
            steps[name] = replace(step, secrets=given)
        return configuration

    def show(self, flags: argparse.Namespace, overrides: Sequence[str]) -> str:
        if flags.info or flags.hydra_help or flags.cfg in ("hydra", "all"):
            return self.session.show(flags, list(filter(is_hydra_setting, overrides)))
        with self._naming_the_file():
            content, typed = definition.with_overrides(self._content, self.split(overrides)[0])
            shown = _with_typed(definition.resolve(content) if flags.resolve else content, typed)
        with suppress(Refused):  # as while a value is missing
            configuration = self.configure(overrides)
            for step in configuration.settings.steps.values():
                configuration.secrets.pass_on(step.secrets)
            shown = configuration.secrets.settings(shown)
        return OmegaConf.to_yaml(shown)

    def shown_values(self, overrides: Sequence[str]) -> Mapping[str, Any]:
        return _with_typed(*definition.with_overrides(self._content, self.split(overrides)[0]))

    def dry_run(self, overrides: Sequence[str]) -> str:
        configuration = self.configure(overrides)
        with concealing(configuration.secrets):
            decisions = configuration.settings.decisions()
        width = max(map(len, decisions))
        return "".join(f"{name:<{width}}  {each}\n" for name, each in decisions.items())

    def close(self) -> None:
        if self._runner:
            self._runner.clear_caches()

    def _declared_secrets(self, values: Mapping[str, Any], steps: Mapping[str, Step]) -> list[str]:
        """Returns what the steps give to those keys of plugins' tasks that are declared secret."""
        found = []
        for step in (each for each in steps.values() if self.plugins.has_task(each.task or "")):
            keys = self.plugins.find(step.task or "").keys
            for name, value in values_of(values[step.name]):
                if value and (key := key_for(name, keys)) and "secret" in key.kinds:
                    found.append(str(value))
        return found

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            raise Refused(f"{self._program}: {refusal}") from None


def _commands(values: Mapping[str, Any]) -> list[list[str]]:
    """Returns the words of each step that is a command, with its keys filled in."""
    steps = (each for each in values.values() if isinstance(each, dict))
    return [
        fill(list(map(str, words)), {name: format_value(value) for name, value in step.items()})
        for step in steps
        if isinstance(words := step.get("command"), list)
    ]


def _readable(override: str) -> str:
    """Quotes a value that is a path or a pattern, which Hydra's grammar would mangle or reject."""
    key, _, value = override.partition("=")
    if is_odd_path(value):
        return f"{key}={path_literal(value)}"
    with suppress(Refused):
        parse_override(override)
        return override
    return f"{key}={literal(value)}"


def _with_typed(content: dict[str, Any], typed: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Returns the pipeline's keys and its steps' side by side, as they are typed: `STEP.KEY`."""
    values = {name: value for name, value in content.items() if name != "steps"}
    for step, keys in content["steps"].items():
        values[step] = {name.lstrip("+"): value for name, value in keys.items()}
        values[step] |= {name_of(each): _value_of(each) for each in typed[step]}
    return values


def _value_of(override: str) -> Any:
    parsed = parse_override(override)
    return override.partition("=")[2] if parsed.is_sweep_override() else parsed.value()
