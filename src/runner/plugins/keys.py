"""A settings class as the flat list of keys that a user types."""

from collections import abc
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic_core import PydanticUndefined, to_jsonable_python

from runner.inputs.input import Input
from runner.task.declaration import Task
from runner.task.settings import RunSettings

REQUIRED = "???"
"""OmegaConf's mark for a value that has yet to be given."""


@dataclass(frozen=True)
class Key:
    name: str
    annotation: Any
    default: Any
    help: str
    in_absent_group: bool = False
    """Whether it lies in a group that is null until one of its keys is given."""

    def holds(self, *kinds: type) -> bool:
        """Whether the value, or an item of it, can be one of these types."""
        return any(issubclass(leaf, kinds) for leaf in _leaves(self.annotation))

    @property
    def is_text(self) -> bool:
        return all(
            issubclass(leaf, str | PurePath | SecretStr | Input)
            for leaf in _leaves(self.annotation)
        )

    @property
    def takes_list(self) -> bool:
        return self.holds(Input) or self._may_be(list, tuple, abc.Set, abc.MutableSequence)

    @property
    def takes_mapping(self) -> bool:
        return self._may_be(Mapping)

    @property
    def choices(self) -> list[str]:
        """Every value, where there are only a few."""
        found: list[str] = []
        for option in _options(self.annotation):
            if option is bool:
                found += ["true", "false"]
            elif get_origin(option) is Literal:
                found += map(str, get_args(option))
            elif isinstance(option, type) and issubclass(option, Enum):
                found += [str(member.value) for member in option]
        return found

    def _may_be(self, *kinds: type) -> bool:
        origins = [get_origin(option) or option for option in _options(self.annotation)]
        return any(
            (origin is abc.Sequence and list in kinds)
            or (isinstance(origin, type) and issubclass(origin, kinds))
            for origin in origins
        )


def keys_of(task: Task) -> dict[str, Key]:
    """The task's own keys, then those that every task has."""
    keys = {key.name: key for key in walk(task.settings)}
    for shared in walk(RunSettings):
        own = keys.setdefault(shared.name, shared)
        default = shared.default if own.default == REQUIRED else own.default
        keys[shared.name] = replace(own, default=default, help=own.help or shared.help)
    return keys


def walk(model: type[BaseModel], prefix: str = "", preset: object = None) -> Iterator[Key]:
    """The keys of one class. `preset` is an instance that stands as the group's default."""
    for attribute, field in model.model_fields.items():
        name = prefix + (field.alias or attribute.rstrip("_"))
        default = getattr(preset, attribute, field.get_default(call_default_factory=True))
        match _options(field.annotation):
            case [type() as group] if issubclass(group, BaseModel):
                for key in walk(group, f"{name}.", default if isinstance(default, group) else None):
                    yield replace(key, in_absent_group=True) if default is None else key
            case _:
                help_ = " ".join((field.description or "").split())
                yield Key(name, field.annotation, _plain(default), help_)


def key_for(name: str, keys: Mapping[str, Key]) -> Key | None:
    """The key that `name` is, or is an entry or item of: `headers` for `headers.Accept`."""
    while name and name not in keys:
        name = name.rpartition(".")[0]
    return keys.get(name)


def values_of(settings: object, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each single value in validated settings, under its dotted name."""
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


def _plain(default: object) -> Any:
    if default is PydanticUndefined:
        return REQUIRED
    return "::".join(default.specs) if isinstance(default, Input) else to_jsonable_python(default)


def _options(annotation: Any) -> list[Any]:
    """The alternatives of a union, without None."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return _options(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [option for part in get_args(annotation) for option in _options(part)]
    return [] if annotation in (NoneType, Ellipsis) else [annotation]


def _leaves(annotation: Any) -> Iterator[type]:
    for option in _options(annotation):
        origin, parts = get_origin(option), get_args(option)
        if origin is Literal:
            yield from map(type, parts)
        elif parts:
            for part in parts[1:] if issubclass(origin, Mapping) else parts:
                yield from _leaves(part)
        else:
            yield option if isinstance(option, type) else object
