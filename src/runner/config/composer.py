"""Composes the config of a task whose keys runner knows: a plugin's, a function or a command."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, Self

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from runner.config.arguments import is_hydra_setting, name_of, parent_of
from runner.config.defaults import defaults_of
from runner.config.hydra_internals import HydraSession, config_errors, parse_override
from runner.config.quoting import escape_interpolation, overrides_from, without_prefix
from runner.config.stored import absolute, flattened
from runner.errors import Refused, nearest
from runner.plugins.fields import Key
from runner.plugins.keys import PREFIX, key_for
from runner.plugins.registry import LoadedTask
from runner.storage.record import Record

_PLACE_IN_SWEEP = ("hydra.job.num=", "hydra.job.id=", "hydra.sweep.dir=")


@dataclass(frozen=True)
class ConfigFlags:
    """Hydra's `--config-dir`, `--config-path` and `--config-name`."""

    config_dir: str | None = None
    config_path: str | None = None
    config_name: str | None = None

    @classmethod
    def from_words(cls, words: Iterable[str]) -> Self:
        """Reads words such as `--config-dir=conf`."""
        pairs = (word.removeprefix("--").split("=", 1) for word in words)
        return cls(**{name.replace("-", "_"): value for name, value in pairs})

    @property
    def has_primary(self) -> bool:
        """Whether the user's own file takes the place of runner's `config.yaml`."""
        return bool(self.config_name or self.config_path)

    @property
    def primary(self) -> str:
        return (
            Path(self.config_name or "config").name
            if self._folder
            else self.config_name or "config"
        )

    @property
    def folders(self) -> list[tuple[str | Path, str]]:
        """Each folder, and the provider in Hydra's search path that it goes in front of."""
        folders = [(self._folder, "main"), (self.config_path, "main"), (self.config_dir, "schema")]
        return [(folder, before) for folder, before in folders if folder]

    @property
    def _folder(self) -> Path | None:
        """The folder of a `--config-name` that is the path of a file."""
        file = Path(self.config_name or "")
        is_local = file.is_file() and not (self.config_path or self.config_dir)
        return absolute(file).parent if file.is_absolute() or is_local else None


class Composer:
    """Hydra, set up with a task's keys and presets."""

    def __init__(self, keys: Mapping[str, Key], session: HydraSession, presets: Iterable[str] = ()):
        self.keys = keys
        self.session = session
        self._presets = set(presets)
        self.has_files = True
        """Whether any config file or preset has a say, beside the keys' defaults."""

    @classmethod
    def for_plugins(cls, tasks: Sequence[LoadedTask], flags: ConfigFlags) -> Self:
        """Composes for any of these tasks; the config's `task` says which."""
        presets = [dotted for each in tasks for dotted in each.task.presets]
        # Ahead of the built-in groups, whose names a plugin can't be expected to avoid.
        folders = [(_folder_of(each), "main") for each in presets if not _is_built_in(each)]
        defaults = {
            each.task.name: {"task": each.task.name, **defaults_of(each.keys)} for each in tasks
        }
        for each in tasks:
            groups = [{f"/{_group(p)}": None} for p in each.task.presets if _group(p) != "sweep"]
            node = {**defaults[each.task.name], "defaults": ["_self_", *groups]}
            ConfigStore.instance().store(each.task.name, node, group="task", package="_global_")
        session = HydraSession.create(
            "pkg://runner_conf",
            flags.primary,
            [*folders, *flags.folders],
            keys=(),
            defaults=partial(_defaults_of_plain_task, defaults),
        )
        keys = {name: key for each in tasks for name, key in each.keys.items()}
        return cls(keys, session, map(_group, presets))

    @classmethod
    def for_keys(cls, keys: Mapping[str, Key], flags: ConfigFlags) -> Self:
        """Composes for a task that no plugin declares, where `task` is a key like any other."""
        primary = flags.primary if flags.has_primary else None
        defaults = partial(_fixed_defaults, defaults_of(keys))
        composer = cls(keys, HydraSession.create(None, primary, flags.folders, ["task"], defaults))
        composer.has_files = flags != ConfigFlags()
        return composer

    def plain_values(self, overrides: Sequence[str]) -> dict[str, Any] | None:
        """Returns the config if these overrides only set single values, and nothing else counts.

        That is most steps and jobs, and composing would be three quarters of their cost.
        """
        if self.has_files:
            return None
        values = copy.deepcopy(defaults_of(self.keys))
        for override in (each for each in overrides if not each.startswith(_PLACE_IN_SWEEP)):
            if override.partition("=")[0] not in self.keys:
                return None
            parsed = parse_override(override)
            holder, last = parent_of(parsed.key_or_group, values)
            is_single = not parsed.is_sweep_override() and not isinstance(parsed.value(), dict)
            if not (is_single and isinstance(holder, dict)) or isinstance(holder.get(last), dict):
                return None
            holder[last] = parsed.value()
        return None if "${" in repr(values) else values

    def overrides(self, arguments: Sequence[str], sweep: bool) -> list[str]:
        """Returns Hydra's overrides for typed arguments. Refuses an unknown key."""
        arguments = [without_prefix(each, self.keys) for each in arguments]
        groups = [each for each in arguments if not self.session.loader.is_value(each)]
        values = [each for each in arguments if each not in groups]
        for argument in values:
            if argument[:1] not in "+~":
                self.check_key(argument)
        task_override = [each for each in groups if each.startswith("task=")]
        others = [
            self._with_plus_if_needed(each, task_override)
            for each in groups
            if each not in task_override
        ]
        ordered = [*task_override, *others, *overrides_from(values, self.keys, sweep)]
        place = {name_of(each): index for index, each in reversed([*enumerate(arguments)])}
        return sorted(ordered, key=lambda each: place[name_of(each)])

    def check_key(self, argument: str) -> None:
        if "=" not in argument:
            raise Refused(f"{argument!r} is not key=value; quote a value that has spaces")
        name, keys = name_of(argument), self.keys
        key = key_for(name, keys)
        if key and (key.name == name or key.takes_mapping or key.takes_list or "any" in key.kinds):
            return
        if not any(other.startswith(f"{name}.") for other in keys):
            known = [*keys, *(PREFIX + key.name for key in keys.values() if not key.own), "task"]
            advice = nearest(name, known, "add --help to list the keys")
            raise Refused(f"there is no key {name!r}; {advice}")

    def restore(
        self, record: Record, task_override: list[str], overrides: list[str]
    ) -> dict[str, Any]:
        """Returns the stored values of a run, less those that these overrides set."""
        defaults, given = self._flat(task_override), self._flat([*task_override, *overrides])
        typed = set(map(name_of, overrides))
        groups = [name_of(each) for each in overrides if not self.session.loader.is_value(each)]
        for values in [given, *self._all_presets(task_override, groups)]:
            typed |= {name for name in values if values[name] != defaults.get(name)}
        restored = {}
        for name, value in stored_values(record, self.keys).items():
            if isinstance(value, dict) and name in typed and name not in groups:
                restored[name] = value | given[name]
            elif not any(f"{name}.".startswith(f"{each}.") for each in typed):
                restored[name] = value
        return restored

    def _with_plus_if_needed(self, argument: str, task_override: list[str]) -> str:
        """Adds the `+` that Hydra wants where a key's or a task's group has no default."""
        name = argument.partition("=")[0]
        if name in self.keys or (name in self._presets and not task_override):
            choices = self.session.compose_groups(task_override).hydra.runtime.choices
            return argument if name in choices else f"+{argument}"
        return argument

    def _all_presets(
        self, task_override: list[str], groups: Iterable[str]
    ) -> Iterator[dict[str, Any]]:
        """Yields what each preset sets: a typed one must leave nothing of the one it replaces."""
        for group in groups:
            if group != "task" and not is_hydra_setting(group):
                for preset in self.session.options(group):
                    override = self._with_plus_if_needed(f"{group}={preset}", task_override)
                    yield self._flat(
                        [
                            *task_override,
                            override if group in self._presets else f"+{group}={preset}",
                        ]
                    )

    def _flat(self, overrides: Sequence[str]) -> dict[str, Any]:
        return dict(flattened(task_values(self.session.compose(overrides)), self.keys))


def task_values(config: DictConfig, resolve: bool = False) -> dict[str, Any]:
    """Returns a config without Hydra's own part, as plain values."""
    with config_errors():
        names = [str(name) for name in config if name != "hydra"]
        if resolve:
            values: Any = OmegaConf.to_container(OmegaConf.masked_copy(config, names), resolve=True)
            return dict(values)
        # Without that copy, which takes longer than all else in checking a sweep's job.
        items = config.items_ex(resolve=False, keys=names)
        return {
            str(k): OmegaConf.to_container(v) if OmegaConf.is_config(v) else v for k, v in items
        }


def read_config(record: Record) -> dict[str, Any]:
    file = record.path / "config.yaml"
    try:
        with config_errors():
            config = OmegaConf.load(file)
    except OSError as error:
        raise Refused(f"can't read {file}: {error.strerror}") from None
    if not isinstance(config, DictConfig):
        raise Refused(f"{file} is damaged; start the run by its command instead")
    return task_values(config)


def stored_values(record: Record, keys: Mapping[str, Key]) -> dict[str, Any]:
    """Returns a run's settings. If its outputs root has moved, paths into it move too."""
    stored = dict(flattened(read_config(record), keys))
    key_of_setting = {key.run_setting: key.name for key in keys.values()}
    old, new = (
        f"{stored.get(key_of_setting['outputs'])}/",
        escape_interpolation(str(record.path.parents[1])),
    )

    def moved(value: Any) -> Any:
        if isinstance(value, list):
            return [moved(item) for item in value]
        inside = isinstance(value, str) and value.startswith(old)
        return f"{new}/{value.removeprefix(old)}" if inside else value

    moved_values = {name: moved(value) for name, value in stored.items()}
    return moved_values | {key_of_setting["outputs"]: new, key_of_setting["repeat"]: 1}


def _defaults_of_plain_task(defaults: Mapping[str, Any], config: DictConfig) -> DictConfig | None:
    """Returns the defaults of a task that a file names as a plain value, and not as a group."""
    name = config.get("task")
    is_plain = isinstance(name, str) and not config.hydra.runtime.choices.get("task")
    return DictConfig(defaults[name]) if is_plain and name in defaults else None


def _fixed_defaults(defaults: dict[str, Any], _: DictConfig) -> DictConfig:
    return DictConfig(defaults)


def _group(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def _is_built_in(dotted: str) -> bool:
    return dotted.startswith("runner_conf.")


def _folder_of(dotted: str) -> str:
    """Returns the folder that holds one of a task's config groups."""
    package, *inside, _ = dotted.split(".")
    return str(resources.files(package).joinpath(*inside))
