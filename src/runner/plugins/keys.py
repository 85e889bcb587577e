"""A task's keys together with runner's."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import BaseModel

from runner.hooks.parts import parts
from runner.plugins.fields import REQUIRED, Key, fields_of, keys_of
from runner.task.settings import RunSettings, SharedSettings

PREFIX = "runner."
"""Reaches one of runner's keys where the task has a key of the same name."""


def task_keys(settings: type[BaseModel]) -> dict[str, Key]:
    """Returns a plugin's keys, then runner's. Those of `SharedSettings` can be both at once."""
    own = {key.name: key for key in keys_of(fields_of(settings))}
    for shared in map(_run_keys().__getitem__, SharedSettings.model_fields.keys() & own.keys()):
        key = own[shared.name]
        default = shared.default if key.default == REQUIRED else key.default
        help_ = key.help or shared.help
        own[key.name] = replace(key, default=default, help=help_, run_setting=key.name)
    return with_run_keys(own.values())


def with_run_keys(own: Iterable[Key]) -> dict[str, Key]:
    """Adds runner's keys to a task's: each under its bare name, or else as `runner.KEY`."""
    keys = {key.name: key for key in own}
    groups = {name.partition(".")[0] for name in keys}
    for bare, key in _run_keys().items():
        name = PREFIX + bare if bare in groups else bare
        is_taken = key_for(name, keys) or (bare in keys and keys[bare].run_setting)
        if not is_taken:
            keys[name] = replace(key, name=name)
    return keys


def key_for(name: str, keys: Mapping[str, Key]) -> Key | None:
    """Returns the key that `name` is, or is an entry or item of: `headers` for `headers.Accept`."""
    while name and name not in keys:
        name = name.rpartition(".")[0]
    return keys.get(name)


def values_of(settings: object, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each single value in settings or in a nested dict, under its dotted name."""
    items: Any
    if isinstance(settings, BaseModel):
        fields = type(settings).model_fields
        items = [(field.alias or name, getattr(settings, name)) for name, field in fields.items()]
    elif isinstance(settings, Mapping):
        items = settings.items()
    elif isinstance(settings, list | tuple):
        items = enumerate(settings)
    else:
        yield prefix.rstrip("."), settings
        return
    for name, value in items:
        yield from values_of(value, f"{prefix}{name}.")


def _run_keys() -> dict[str, Key]:
    keys, engines = _declared_run_keys(), tuple(each.name for each in parts("runner_engines"))
    return {**keys, "engine": replace(keys["engine"], choices=engines)}


@cache
def _declared_run_keys() -> Mapping[str, Key]:
    keys = keys_of(fields_of(RunSettings))
    return {key.name: replace(key, own=False, run_setting=key.name) for key in keys}
