"""A settings class as the flat list of keys that a user types."""

import dataclasses
from collections import abc
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin, get_type_hints

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined, to_jsonable_python

from runner.hooks.parts import parts
from runner.inputs.input import Input
from runner.task.settings import RunSettings, SharedSettings

REQUIRED = "???"
"""OmegaConf's mark for a value that has yet to be given."""
PREFIX = "runner."
"""Reaches one of runner's keys where the task has a key of the same name."""

Kind = Literal["text", "path", "input", "secret", "any", "other"]
_KINDS: dict[Kind, type] = {"text": str, "path": PurePath, "input": Input, "secret": SecretStr}


@dataclass(frozen=True)
class Key:
    """One key, as plain values, so that it can come from another process."""

    name: str
    default: Any
    help: str = ""
    kinds: frozenset[Kind] = frozenset({"any"})
    """What the value, or an item of it, can be."""
    single_kinds: frozenset[Kind] = frozenset()
    """What it can be when it is no list or mapping."""
    takes_list: bool = False
    takes_mapping: bool = False
    choices: tuple[str, ...] = ()
    """Every value, where there are only a few."""
    verbatim: bool = False
    """Whether the value must stay as it was typed, as a word of a command must."""
    in_absent_group: bool = False
    """Whether it lies in a group that is null until one of its keys is given."""
    own: bool = True
    """Whether the task is given it."""
    run_setting: str | None = None
    """The field of `RunSettings` that it sets."""

    @property
    def is_text(self) -> bool:
        return self.verbatim or self.kinds <= _KINDS.keys()


def task_keys(settings: type[BaseModel]) -> dict[str, Key]:
    """Returns a plugin's keys, then runner's. Those of `SharedSettings` can be both at once."""
    own = {key.name: key for key in keys_in(settings)}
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


def keys_in(model: type, prefix: str = "", preset: object = None) -> Iterator[Key]:
    """Yields the keys of a pydantic model or a dataclass. `preset` is the group's default."""
    for attribute, typed, field in _fields(model):
        default = getattr(preset, attribute, field.get_default(call_default_factory=True))
        match _options(field.annotation):
            case [type() as group] if is_group(group):
                instance = default if isinstance(default, group) else None
                for key in keys_in(group, f"{prefix}{typed}.", instance):
                    yield replace(key, in_absent_group=True) if default is None else key
            case _:
                yield _key(prefix + typed, field, default)


def is_group(kind: type) -> bool:
    return issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)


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
    return {key.name: replace(key, own=False, run_setting=key.name) for key in keys_in(RunSettings)}


def _fields(model: type) -> Iterator[tuple[str, str, FieldInfo]]:
    """Yields each field's attribute, the name that is typed for it, and its declaration."""
    if issubclass(model, BaseModel):
        for name, field in model.model_fields.items():
            yield name, field.alias or name.rstrip("_"), field
        return
    hints = get_type_hints(model)
    declared: Any = dataclasses.fields(cast(Any, model))
    for each in (field for field in declared if field.init):
        yield each.name, each.name, FieldInfo.from_annotated_attribute(hints[each.name], each)


def _key(name: str, field: FieldInfo, default: object) -> Key:
    options = _options(field.annotation)
    kinds = frozenset(map(_kind, _leaves(field.annotation)))
    origins = [get_origin(option) or option for option in options]
    classes = [origin for origin in origins if isinstance(origin, type)]
    lists = (list, tuple, abc.Set, abc.MutableSequence)
    return Key(
        name=name,
        default=_plain(default),
        help=" ".join((field.description or "").split()),
        kinds=kinds,
        single_kinds=frozenset(_kind(each) for each in options if isinstance(each, type)),
        takes_list="input" in kinds
        or any(c is abc.Sequence or issubclass(c, lists) for c in classes),
        takes_mapping=any(issubclass(each, Mapping) for each in classes),
        choices=tuple(choice for option in options for choice in _choices(option)),
    )


def _kind(leaf: type) -> Kind:
    otherwise: Kind = "any" if leaf in (object, Any) else "other"
    return next((kind for kind, base in _KINDS.items() if issubclass(leaf, base)), otherwise)


def _choices(option: Any) -> list[str]:
    if option is bool:
        return ["true", "false"]
    if isinstance(option, type) and issubclass(option, Enum):
        return [str(member.value) for member in option]
    return list(map(str, get_args(option))) if get_origin(option) is Literal else []


def _plain(default: object) -> Any:
    if default is PydanticUndefined:
        return REQUIRED
    if isinstance(default, Input):
        return "::".join(default.specs)
    return to_jsonable_python(default, fallback=lambda value: f"<{type(value).__name__}>")


def _options(annotation: Any) -> list[Any]:
    """Returns the alternatives of a union, without None."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return _options(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [option for part in get_args(annotation) for option in _options(part)]
    return [] if annotation in (NoneType, Ellipsis) else [annotation]


def _leaves(annotation: Any) -> Iterator[type]:
    for option in _options(annotation):
        origin, inner = get_origin(option), get_args(option)
        if origin is Literal:
            yield from map(type, inner)
        elif inner and isinstance(origin, type):
            for each in inner[1:] if issubclass(origin, Mapping) else inner:
                yield from _leaves(each)
        else:
            yield option if isinstance(option, type) else object
