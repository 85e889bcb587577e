"""Targets that compose their own config, and are handed every argument that isn't runner's."""

import copy
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from runner.config.arguments import merge_overrides, name_of, parent_of
from runner.config.defaults import defaults_of
from runner.config.quoting import (
    escape_interpolation,
    from_python,
    literal,
    overrides_from,
    path_literal,
)
from runner.config.validation import validate
from runner.errors import Refused
from runner.plugins.fields import Key
from runner.plugins.keys import PREFIX, with_run_keys
from runner.preflight.target import Target
from runner.storage.record import Record
from runner.task.settings import RunSettings

if TYPE_CHECKING:
    from runner.config.hydra_internals import HydraSession


class ForwardingTarget(Target):
    @cached_property
    def keys(self) -> Mapping[str, Key]:  # type: ignore[override]
        return with_run_keys([])

    @cached_property
    def session(self) -> "HydraSession":
        from runner.config.hydra_internals import HydraSession

        return HydraSession.create(None, None)

    @abstractmethod
    def own_names(self, arguments: Sequence[str]) -> Collection[str]:
        """Returns the dotted keys and the groups that the task has, given these arguments."""

    def overrides(self, arguments: Sequence[str], sweep: bool) -> list[str]:
        for argument in arguments:
            if "=" not in argument and not argument.startswith("~"):
                raise Refused(f"{argument!r} is not key=value; quote a value that has spaces")
        task_overrides, _ = self.split(arguments)
        keys = {**self.keys, **{PREFIX + name: key for name, key in self.keys.items()}}
        typed = {
            name_of(each): keys[name_of(each)] for each in arguments if each not in task_overrides
        }
        return overrides_from(arguments, {n: replace(k, name=n) for n, k in typed.items()}, sweep)

    def from_python(self, values: Mapping[str, Any]) -> tuple[list[str], dict[str, Any]]:
        return [f"{name}={literal(from_python(value))}" for name, value in values.items()], {}

    def restore(self, record: Record, arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
        assert record.program
        root = path_literal(record.path.parents[1])
        stored = [*record.program["overrides"], f"{PREFIX}outputs={root}", f"{PREFIX}repeat=1"]
        # With the run's own groups, since a snapshot of its code has no other configs.
        own = [each for each in stored if not each.startswith(PREFIX)]
        typed = self.overrides([*own, *arguments], sweep=False)[len(own) :]
        return merge_overrides(stored, typed), {}

    def split(self, overrides: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """Returns the task's overrides, and the text of each of runner's values by its key."""
        ambiguous = [each for each in overrides if self._bare(each) in self.keys]
        unambiguous = [each for each in overrides if each not in ambiguous]
        taken = (
            _with_prefixes([*self.own_names(unambiguous), *map(name_of, unambiguous)])
            if ambiguous
            else set()
        )
        run_values = [each for each in ambiguous if name_of(each) not in taken]
        values = {self._bare(each): each.partition("=")[2] for each in run_values}
        return [each for each in overrides if each not in run_values], values

    def run_settings(self, texts: Mapping[str, str]) -> tuple[dict[str, Any], RunSettings]:
        """Returns runner's values as they are to be stored, and validated."""
        values = defaults_of(self.keys)
        values |= {name: _value_of(name, text) for name, text in texts.items()}
        resolved = _resolved(values)
        for name, path in self.pins.changes(resolved, self.keys).items():
            values[name], resolved[name] = escape_interpolation(path), path
        return values, validate(RunSettings, resolved, self.keys)

    @staticmethod
    def with_run_values(
        own: dict[str, Any], names: Collection[str], run_values: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Key]]:
        """Returns the task's config with runner's values added, and the keys of those."""
        clashes = {n if n.startswith(PREFIX) else n.partition(".")[0] for n in names}
        keys = {n: k for n, k in with_run_keys(Key(n, None) for n in clashes).items() if not k.own}
        config = copy.deepcopy(own)
        for key in keys.values():
            holder, last = parent_of(key.name, config)
            holder[last] = run_values[key.run_setting or ""]
        return config, keys

    def stored_overrides(
        self, task_overrides: Sequence[str], run_values: Mapping[str, Any]
    ) -> list[str]:
        """Returns the overrides that give this configuration again."""
        changed = {
            n: v for n, v in run_values.items() if v != self.keys[n].default and n != "outputs"
        }
        return [*task_overrides, *(f"{PREFIX}{n}={literal(v)}" for n, v in changed.items())]

    @staticmethod
    def _bare(override: str) -> str:
        return override.partition("=")[0].removeprefix(PREFIX)


def _with_prefixes(names: Collection[str]) -> set[str]:
    """Returns each dotted name, and each start of it."""
    splits = [name.split(".") for name in names]
    return {".".join(parts[:count]) for parts in splits for count in range(1, len(parts) + 1)}


def _value_of(name: str, text: str) -> Any:
    from runner.config.hydra_internals import parse_override

    if (override := parse_override(f"{name}={text}")).is_sweep_override():
        raise Refused(f"{name} has several values; add -m to run each in turn")
    return override.value()


def _resolved(values: dict[str, Any]) -> Any:
    if "${" not in repr(values):
        return dict(values)
    from omegaconf import OmegaConf

    from runner.config.hydra_internals import config_errors

    with config_errors():
        return OmegaConf.to_container(OmegaConf.create(values), resolve=True)
