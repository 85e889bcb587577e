"""Targets whose config runner's own Hydra composes, and the first of them: a plugin's task."""

import argparse
import inspect
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner.config.arguments import is_hydra_setting, name_of
from runner.config.composer import Composer, ConfigFlags, task_values
from runner.config.hydra_internals import HydraSession, assign, config_errors
from runner.config.quoting import escape_interpolation, from_python, without_prefix
from runner.config.validation import refuse_missing, split_settings, validate
from runner.errors import Refused
from runner.inputs.input import Input
from runner.plugins.keys import values_of
from runner.plugins.registry import Plugins
from runner.preflight.paths import runs_named_in
from runner.preflight.target import Configuration, Target
from runner.storage.record import Record

_HYDRAS_VALUE = re.compile(r"(?<!\\)\$\{hydra:([\w.]+)\}")


class ComposedTarget(Target):
    composer: Composer
    task_override: Sequence[str] = ()
    """The override that selects the task, where there are several."""

    @property
    def session(self) -> HydraSession:
        return self.composer.session

    def overrides(self, arguments: Sequence[str], sweep: bool) -> list[str]:
        return self.composer.overrides(arguments, sweep)

    def from_python(self, values: Mapping[str, Any]) -> tuple[list[str], dict[str, Any]]:
        values = {without_prefix(name, self.keys): value for name, value in values.items()}
        is_value = self.session.loader.is_value
        presets = [k for k, v in values.items() if isinstance(v, str) and not is_value(f"{k}={v}")]
        for name in values.keys() - presets:
            self.composer.check_key(f"{name}=")
        overrides = self.overrides(
            [*self.task_override, *(f"{k}={values[k]}" for k in presets)], False
        )
        return overrides, {k: from_python(v) for k, v in values.items() if k not in presets}

    def restore(self, record: Record, arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
        overrides = self.overrides([*arguments, *self.task_override], sweep=False)
        return overrides, self.composer.restore(record, [*self.task_override], overrides)

    def configure(
        self,
        overrides: Sequence[str],
        values: Mapping[str, Any] | None = None,
        check_only: bool = False,
    ) -> Configuration:
        plain = None if values else self.composer.plain_values(overrides)
        if plain is not None and not self.pins.changes(plain, self.keys):
            return self._configuration(plain, plain, plain)
        config = (self.session.recompose if check_only else self.session.compose)(overrides)
        for name, value in (values or {}).items():
            assign(config, name, value)
        unresolved = task_values(config)
        if "${hydra:" in repr(unresolved):
            with config_errors():
                _fill_in_hydras_values(config, unresolved)
            unresolved = task_values(config)
        resolved = task_values(config, resolve=True) if "${" in repr(unresolved) else unresolved
        unpinned = resolved
        if pinned := self.pins.changes(resolved, self.keys):
            for name, path in pinned.items():
                assign(config, name, escape_interpolation(path))
            unresolved, resolved = task_values(config), task_values(config, resolve=True)
        configuration = self._configuration(unresolved, resolved, unpinned)
        with config_errors():
            environment = {str(k): str(v) for k, v in config.hydra.job.env_set.items()}
        sources = [*configuration.sources, *(() if check_only else self.session.config_files())]
        return replace(configuration, environment=environment, sources=sources)

    def is_sweep(self, arguments: Sequence[str]) -> bool:
        may_be = self.composer.has_files or any(map(is_hydra_setting, arguments))
        return may_be and super().is_sweep(arguments)

    def show(self, flags: argparse.Namespace, overrides: Sequence[str]) -> str:
        return self.session.show(flags, overrides)

    def shown_values(self, overrides: Sequence[str]) -> Mapping[str, Any]:
        config = self.session.compose(overrides)
        return {
            name: OmegaConf.select(config, name, throw_on_resolution_failure=False)
            for name, _ in values_of(OmegaConf.to_container(config, resolve=False))
        }

    def _configuration(
        self, unresolved: dict[str, Any], resolved: dict[str, Any], unpinned: dict[str, Any]
    ) -> Configuration:
        configuration = self._validate(unresolved, resolved)
        self.check_name(configuration)
        typed = configuration.unpinned | {name: unpinned[name] for name in configuration.values}
        return replace(configuration, unpinned=typed)

    @abstractmethod
    def _validate(self, unresolved: dict[str, Any], resolved: dict[str, Any]) -> Configuration:
        """Returns the configuration for a composed config, or raises `Refused`."""


class PluginTarget(ComposedTarget):
    """The named tasks of plugins or, where a preset or a file is to name the task, any of them."""

    def __init__(self, plugins: Plugins, names: Sequence[str], flags: ConfigFlags) -> None:
        super().__init__(plugins, names, flags)
        self._flags = flags
        self._narrow(names)

    def overrides(self, arguments: Sequence[str], sweep: bool) -> list[str]:
        if not self._arguments[0]:
            # Keys of one name can differ between tasks, so the task must be known first.
            groups = [each for each in arguments if name_of(each) not in self._presets]
            self._narrow([self._name_in(task_values(self.session.compose_groups(groups)))])
        return super().overrides(arguments, sweep)

    def is_sweep(self, arguments: Sequence[str]) -> bool:
        if any(each.startswith("sweep=") for each in arguments):
            return True
        with suppress(Refused):  # a preset may need a `+`, which `overrides` adds
            return super().is_sweep(arguments)
        return False

    def _narrow(self, names: Sequence[str]) -> None:
        tasks = [self.plugins.find(name) for name in names or self.plugins.tasks]
        self._arguments = (names, self._flags)
        self._presets = {p.rpartition(".")[2] for t in tasks for p in t.task.presets} - {"sweep"}
        self.composer = Composer.for_plugins(tasks, self._flags)
        self.keys = self.composer.keys
        self.task_override = [f"task={name}" for name in names[:1]]

    def _name_in(self, values: Mapping[str, Any]) -> str:
        if not isinstance(values.get("task"), str):
            raise Refused(
                f"name a task with task=NAME ({', '.join(self.plugins.tasks)}), or a script, as in "
                "`runner train.py`"
            )
        return str(values["task"])

    def _validate(self, unresolved: dict[str, Any], resolved: dict[str, Any]) -> Configuration:
        loaded = self.plugins.find(self._name_in(resolved))
        task, keys = loaded.task, loaded.keys
        refuse_missing(task.name, resolved, keys)
        values, run_settings = split_settings(resolved, keys)
        del values["task"]
        settings = validate(task.settings, values, keys, context=run_settings)
        module = inspect.getmodule(
            task.settings if isinstance(task.function, str) else task.function
        )
        return Configuration(
            task=task,
            settings=settings,
            run_settings=run_settings,
            keys=keys,
            unresolved=unresolved,
            values=values,
            default_name=task.name,
            inputs={name: each for name, each in values_of(settings) if isinstance(each, Input)},
            named_runs=runs_named_in({k: v for k, v in values.items() if k != "outputs"}),
            libraries=loaded.versions,
            sources=[file] if (file := getattr(module, "__file__", None)) else [],
        )


def _fill_in_hydras_values(config: DictConfig, values: Mapping[str, Any]) -> None:
    """Replaces each `${hydra:...}`, which would mean something else when the run is repeated."""

    def filled_in(match: re.Match[str]) -> str:
        before = match.string[: match.start()]
        is_nested = before.count("${") > before.count("}")
        value = OmegaConf.select(config.hydra, match[1])
        return match[0] if is_nested else escape_interpolation(str(value))

    for name, text in values_of(values):
        if not (isinstance(text, str) and (found := _HYDRAS_VALUE.findall(text))):
            continue
        if "runtime.output_dir" in found:
            raise Refused(
                f"{name}: ${{hydra:runtime.output_dir}} is known only to a Hydra app; write to "
                "run.files or $RUNNER_FILES, or give a command {files}"
            )
        value = OmegaConf.select(config, name) if _HYDRAS_VALUE.fullmatch(text) else text
        assign(
            config, name, _HYDRAS_VALUE.sub(filled_in, text) if isinstance(value, str) else value
        )
