"""Hydra, set up with every task's keys and presets.

Hydra's own entry points hold global state, exit the process and print unmasked arguments, so this
uses the classes behind them. The dependency is pinned to the 1.3 series for that reason.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from pydantic import SecretStr

from runner.config.presets import source_in, source_of
from runner.config.quoting import is_path, name_of, overrides_from, uninterpolated
from runner.errors import Refused, nearest
from runner.inputs.input import Input
from runner.plugins.keys import key_for, keys_of
from runner.plugins.registry import Plugins
from runner.storage.directory import default_outputs
from runner.storage.record import Record
from runner.task.declaration import Task


class Composer:
    """Composes configs for the named tasks or, where a preset is to pick the task, for any."""

    def __init__(
        self,
        plugins: Plugins,
        names: Sequence[str] = (),
        *,
        config_dir: str | None = None,
        config_path: str | None = None,
        config_name: str | None = None,
    ) -> None:
        tasks = [plugins.find(name).task for name in names or plugins.tasks]
        self.plugins = plugins
        self.keys = {name: key for task in tasks for name, key in keys_of(task).items()}
        self.config_name = config_name or "config"
        self._has_own_primary = bool(config_name or config_path)
        if not version.base_at_least("1.2"):
            version.setbase("1.3")
        search_path = create_config_search_path("pkg://runner_conf")
        for task in tasks:
            _store(task)
            # Ahead of the built-in groups, whose names a plugin can't be expected to avoid.
            for dotted in task.presets:
                if not dotted.startswith("runner_conf."):
                    search_path.prepend(task.name, source_of(dotted), SearchPathQuery("main"))
        # As in Hydra: --config-path comes before our own config.yaml, and --config-dir after it.
        for folder, before in ((config_path, "main"), (config_dir, "schema")):
            if folder:
                search_path.prepend("command-line", source_in(folder), SearchPathQuery(before))
        self.hydra = Hydra("runner", ConfigLoaderImpl(search_path))

    def overrides(self, arguments: Sequence[str], sweep: bool) -> list[str]:
        """Hydra's overrides for typed arguments. Refuses an unknown key."""
        names = {name_of(argument) for argument in arguments}
        if names and names <= self.keys.keys() and not self._has_own_primary:
            raise Refused(f"name a task with task=NAME: {', '.join(self.plugins.tasks)}")
        for argument in arguments:
            if argument[:1] not in "+~":
                self._check_key(argument)
        overrides = overrides_from(arguments, self.keys, sweep)
        if not self._has_own_primary:
            return overrides
        # The user's own config needn't mention a key for it to be typed.
        return [f"++{each}" if each.partition("=")[0] in self.keys else each for each in overrides]

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """The whole config, with Hydra's own part under `hydra`."""
        with config_errors():
            return self.hydra.compose_config(self.config_name, list(overrides), mode)

    def compose_values(self, task: str, values: Mapping[str, Any]) -> DictConfig:
        """The config for Python values under dotted keys, which need no quoting."""
        presets = {k: v for k, v in values.items() if isinstance(v, str) and self.options(k)}
        config = self.compose([f"task={task}", *(f"{k}={v}" for k, v in presets.items())])
        for name, value in values.items():
            if name not in presets:
                self._check_key(f"{name}=")
                assign(config, name, _from_python(value))
        return config

    def options(self, group: str) -> list[str]:
        """The presets in a config group; none if there is no such group."""
        return list(self.hydra.config_loader.get_group_options(group))

    def _check_key(self, argument: str) -> None:
        if "=" not in argument:
            raise Refused(f"{argument!r} is not key=value; quote a value that has spaces")
        name, keys = name_of(argument), self.keys
        key = key_for(name, keys)
        if key and (key.name == name or key.takes_mapping or key.takes_list):
            return
        if name == "task" or name.startswith(("hydra.", "hydra/")):
            return
        if any(other.startswith(f"{name}.") for other in keys):
            return
        if not self.options(name.partition("@")[0]):
            advice = nearest(name, [*keys, "task"], "`runner tasks NAME` lists a task's keys")
            raise Refused(f"there is no key {name!r}; {advice}")


def tasks_named(arguments: Iterable[str]) -> list[str]:
    typed = [each.removeprefix("task=") for each in arguments if each.startswith("task=")]
    return typed[-1].split(",") if typed else []


def assign(config: DictConfig, name: str, value: Any) -> None:
    with config_errors(), open_dict(config):
        OmegaConf.update(config, name, value, force_add=True)


@contextmanager
def config_errors() -> Iterator[None]:
    """Turns what Hydra, OmegaConf and YAML raise about a config into a short refusal."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        advice = f"{group} can be {', '.join(error.options)}" if error.options else "check its name"
        advice += " (a preset's file ends in .yaml)"
        raise Refused(f"there is no config {name!r}; {advice}") from None
    except OverrideParseException as error:
        advice = "check its brackets and quotes"
        raise Refused(f"can't read the argument {error.override}; {advice}") from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        lines = f"{error}\n{error.__cause__ or ''}".splitlines()
        noise = ("See http", "object_type=", "reference_type=")
        kept = [line.strip(" .\t") for line in lines if not line.strip().startswith(noise)]
        raise Refused("; ".join(list(dict.fromkeys(filter(None, kept)))[:3])) from None


def defaults_of(task: Task) -> DictConfig:
    node = OmegaConf.create({"task": task.name})
    for key in keys_of(task).values():
        if key.in_absent_group:
            group = key.name.rpartition(".")[0]
            OmegaConf.update(node, group, None)
        else:
            OmegaConf.update(node, key.name, key.default)
    node.outputs = uninterpolated(default_outputs())
    return node


def _store(task: Task) -> None:
    names = [dotted.rpartition(".")[2] for dotted in task.presets]
    groups = [{f"/{name}": None} for name in names if name != "sweep"]  # config.yaml has that one
    node = defaults_of(task)
    node.defaults = ["_self_", *groups]
    ConfigStore.instance().store(task.name, node, group="task", package="_global_")


def _from_python(value: Any) -> Any:
    if isinstance(value, Record):
        value = value.path
    elif isinstance(value, Input):
        value = value.specs
    elif isinstance(value, SecretStr):
        value = value.get_secret_value()
    elif hasattr(value, "tolist"):  # numpy's
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _from_python(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_from_python(item) for item in value]
    if isinstance(value, PurePath) or (isinstance(value, str) and is_path(value)):
        return uninterpolated(str(value))
    return value
