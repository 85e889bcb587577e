"""A pipeline's file as a target."""

import argparse
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from runner.config.arguments import is_hydra_setting, name_of
from runner.config.hydra_internals import parse_override
from runner.config.quoting import escape_interpolation, is_odd_path, literal, parts_of, path_literal
from runner.config.stored import absolute
from runner.errors import Refused
from runner.overlay import overlaid_file
from runner.pipelines import definition
from runner.pipelines.definition import RUN_KEYS, Step
from runner.pipelines.order import with_learned_needs
from runner.pipelines.schedule import PipelineSettings, run_pipeline
from runner.pipelines.steps import StepRunner
from runner.pipelines.values import Written, as_stored, as_typed, as_word, from_argument, unquoted
from runner.plugins.keys import PREFIX, key_for, values_of
from runner.plugins.registry import Plugins
from runner.preflight.forwarding import ForwardingTarget
from runner.preflight.paths import runs_named_in
from runner.preflight.target import Configuration
from runner.scripts.command import fill
from runner.scripts.program import Program
from runner.scripts.task import record_program
from runner.storage.directory import default_remote
from runner.task.declaration import Task
from runner.task.settings import Config, Role, RunSettings, keys_that
from runner.terminal import concealing, format_value, warn

_TASK = Task("pipeline", run_pipeline, Config, check=PipelineSettings.decisions)  # type: ignore[arg-type]
_CHOICE = re.compile(r"choice\((.*)\)")
_RESOLVER_OF_HYDRAS = re.compile(r"\$\{\s*(?!step\s*:|oc\.)[\w.-]+\s*:")
_ONLY_FOR_STEPS = keys_that(Role.ONLY_FOR_STEPS)


class Pipeline(ForwardingTarget):
    def __init__(self, plugins: Plugins, program: Program, content: Any = None) -> None:
        """All jobs of a sweep get the `content` that the file had when the sweep started."""
        self._program, self._file = program, absolute(program.words[0])
        with self._naming_the_file():
            self._content = content or definition.read_file(Path(overlaid_file(str(self._file))))
        super().__init__(plugins, program, self._content)
        self._runner: StepRunner | None = None
        self._spellings: dict[tuple[str, str], str] = {}
        """How each swept value was typed, by its key and by the value that the sweeper gives."""
        if content is None:
            _warn_of_switches(self._program, self._content)

    def __reduce__(self) -> tuple[Any, ...]:
        reopen, arguments, state = super().__reduce__()
        return reopen, arguments, {**state, "_spellings": self._spellings}

    def own_names(self, arguments: Sequence[str]) -> Collection[str]:
        return [*definition.own_keys(self._content), *self._content["steps"]]

    def is_sweep(self, arguments: Sequence[str]) -> bool:
        return "hydra.mode=MULTIRUN" in arguments

    def overrides(self, arguments: Sequence[str], sweep: bool) -> list[str]:
        overrides = [_readable(each) for each in super().overrides(arguments, sweep)]
        own = [each for each in self.split(overrides)[0] if sweep and not is_hydra_setting(each)]
        return [self._for_sweeper(each) if each in own else each for each in overrides]

    def configure(
        self,
        overrides: Sequence[str],
        values: Mapping[str, Any] | None = None,
        check_only: bool = False,
    ) -> Configuration:
        task_overrides, typed_texts = self.split(
            [each for each in overrides if not is_hydra_setting(each)]
        )
        task_overrides = list(map(self._as_spelled, task_overrides))
        with self._naming_the_file():
            content, typed = definition.with_overrides(self._content, task_overrides)
            for name in typed_texts:
                content[RUN_KEYS].pop(name, None)
            if _RESOLVER_OF_HYDRAS.search(repr([content, typed_texts])):
                self.session  # noqa: B018 (it registers them, which takes a twentieth of a second)
            resolved = definition.resolve(content)
            texts = self._texts_in_file(resolved) | typed_texts
            run_values, run_settings = self.run_settings(texts)
            steps = definition.steps_of(resolved, typed)
            outputs = absolute(run_settings.outputs)
            if self._runner is None or self._runner.outputs != outputs:
                self._runner = StepRunner(self.plugins, outputs, self.pins)
            with chdir(self._file.parent):
                steps = with_learned_needs(steps, self._runner.last_traces(steps.values()))
            if run_settings.until:
                steps = definition.up_to(run_settings.until, steps)
            for step in steps.values():
                step.refuse_missing()
        python = run_settings.python if "python" in typed_texts else None
        if python and Path(python).exists() and python[0] != "/":
            # It was typed here, and the steps run in the file's folder.
            texts["python"] = path_literal(f"./{os.path.relpath(python, self._file.parent)}")
        location = self._remote_of(run_settings, texts, typed_texts)
        if location and "remote" in typed_texts:  # so that `rerun` finds it from any folder
            run_values["remote"] = escape_interpolation(location)
        passed = [name for name in keys_that(Role.PASSES_TO_STEPS) if name in texts]
        # A bare `seed` reaches a step's own key of that name too.
        shared = [f"{PREFIX * (name != 'seed')}{name}={texts[name]}" for name in passed]
        own, every_value = _with_typed(content, typed), _with_typed(resolved, typed)
        config, keys = self.with_run_values(own, list(own), run_values)
        ours = [f"{PREFIX}{n}={literal(run_values[n])}" for n in typed_texts if n != "outputs"]
        here = {name: RunSettings.model_fields[name].default for name in _ONLY_FOR_STEPS}
        configuration = Configuration(
            task=_TASK,
            settings=PipelineSettings(
                self._file, steps, shared, run_settings.jobs, self._runner, location
            ),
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
            program=record_program(self._program, [*task_overrides, *ours]),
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
            content = definition.resolve(content) if flags.resolve else content
        shown = as_stored(content[RUN_KEYS]) | _with_typed(content, typed)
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
            decisions = configuration.settings.decisions(ask_remote=True)
        width = max(map(len, decisions))
        return "".join(f"{name:<{width}}  {each}\n" for name, each in decisions.items())

    def close(self) -> None:
        if self._runner:
            self._runner.clear_caches()

    def _remote_of(
        self, settings: RunSettings, given: Collection[str], typed: Collection[str]
    ) -> str | None:
        """A folder that is typed starts where `push` would take it from, and not at the file."""
        location = settings.remote if "remote" in given else default_remote()
        if not location or "://" in location:
            return location
        start = self._file.parent if "remote" in given and "remote" not in typed else Path()
        return str(absolute(start / Path(location).expanduser()))

    def _texts_in_file(self, content: Mapping[str, Any]) -> dict[str, str]:
        """Returns the text of each of runner's keys above `steps:`, as if it had been typed."""
        values = dict(content[RUN_KEYS])
        if isinstance(root := values.get("outputs"), str | Written):
            values["outputs"] = str(self._file.parent / Path(str(root)).expanduser())
        arguments = [f"{PREFIX}{name}={as_typed(value)}" for name, value in values.items()]
        return self.split(self.overrides(arguments, sweep=False))[1]

    def _for_sweeper(self, override: str) -> str:
        """Keeps the spelling of swept values, which a sweeper would turn from 3.10 into 3.1."""
        key, _, text = override.partition("=")
        choices = parts_of(listed[1] if (listed := _CHOICE.fullmatch(text)) else text)
        if len(choices) == 1:
            return override
        for place, choice in enumerate(choices):
            if isinstance(written := unquoted(choice.strip()), Written):
                self._spellings[key, repr(written.stored)] = written.text
                choices[place] = literal(written.stored)
        return f"{key}={','.join(choices)}"

    def _as_spelled(self, override: str) -> str:
        key = override.partition("=")[0]
        text = self._spellings and self._spellings.get((key, repr(_value_of(override))))
        return f"{key}={text}" if text else override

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
    values = {name: value for name, value in content.items() if name not in ("steps", RUN_KEYS)}
    for step, keys in content["steps"].items():
        values[step] = {name.lstrip("+"): value for name, value in keys.items()}
        if isinstance(words := keys.get("command"), list):
            values[step]["command"] = list(map(as_word, words))
        values[step] |= {name_of(each): _value_of(each) for each in typed[step]}
    stored: dict[str, Any] = as_stored(values)
    return stored


def _warn_of_switches(program: Program, content: Mapping[str, Any]) -> None:
    """YAML takes `no` for false, and an app that is given it as if typed takes it for text."""
    for step, keys in content["steps"].items():
        for name, value in keys.items() if str(keys.get("task")).endswith(".py") else ():
            own = re.fullmatch(r"\$\{(.+)\}", str(value))
            text = str(content.get(own[1]) if own else value)
            if name != "args" and text.lower() in ("yes", "no", "on", "off"):
                fix = "for a switch, write true or false"
                warn(f"{program}: {step}.{name} is the text {text!r}; {fix}")


def _value_of(override: str) -> Any:
    is_several = parse_override(override).is_sweep_override()
    return override.partition("=")[2] if is_several else as_stored(from_argument(override))
