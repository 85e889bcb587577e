"""The fields of a class or the parameters of a function, as the flat list of keys that is typed.

The guest uses this too, so it knows pydantic's classes and runner's only by their names.
"""

from __future__ import annotations

import dataclasses
import types
from collections import abc
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin

from .annotations import class_hints

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

REQUIRED = "???"
"""OmegaConf's mark for a value that has yet to be given."""

NO_DEFAULT: Any = dataclasses.MISSING

Kind = Literal["text", "path", "input", "secret", "any", "other"]
_KINDS: dict[str, Kind] = {
    "builtins.str": "text",
    "pathlib.PurePath": "path",
    "runner.Input": "input",
    "pydantic.SecretStr": "secret",
}
_UNIONS = (Union, getattr(types, "UnionType", Union))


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
        return self.verbatim or self.kinds <= {*_KINDS.values()}


@dataclass(frozen=True)
class Field:
    attribute: str
    name: str
    """What is typed for it."""
    annotation: Any
    default: Any
    help: str = ""


def keys_of(fields: Iterable[Field], prefix: str = "", preset: object = None) -> Iterator[Key]:
    """Yields the keys of these fields and of groups among them. `preset` is their default."""
    for field in fields:
        default, options = (
            getattr(preset, field.attribute, field.default),
            options_of(field.annotation),
        )
        if len(options) == 1 and _is_group(group := options[0]):
            instance = default if isinstance(default, group) else None
            for key in keys_of(fields_of(group), f"{prefix}{field.name}.", instance):
                yield replace(key, in_absent_group=True) if default is None else key
        else:
            yield _key(prefix + field.name, field, default)


def fields_of(model: Any) -> Iterator[Field]:
    """Yields the fields of a pydantic model or a dataclass."""
    if hasattr(model, "model_fields"):
        for name, field in model.model_fields.items():
            yield _pydantic_field(name, field.alias or name.rstrip("_"), field.annotation, field)
        return
    if hasattr(model, "__fields__"):  # of pydantic 1
        for name, field in model.__fields__.items():
            default = NO_DEFAULT if field.required is True else field.get_default()
            yield Field(name, field.alias, field.annotation, default)
        return
    hints = class_hints(model)
    for each in (field for field in dataclasses.fields(model) if field.init):
        factory: Any = each.default_factory
        default = each.default if factory is NO_DEFAULT else factory()
        if hasattr(default, "is_required"):  # a pydantic `Field`
            yield _pydantic_field(each.name, each.name, hints[each.name], default)
        else:
            yield Field(each.name, each.name, hints[each.name], default)


def options_of(annotation: Any, bare: bool = True) -> list[Any]:
    """Returns the alternatives of a union, without None and, if `bare`, without `Annotated`."""
    if hasattr(annotation, "__metadata__"):
        return options_of(annotation.__origin__) if bare else [annotation]
    if get_origin(annotation) in _UNIONS:
        return [option for each in get_args(annotation) for option in options_of(each, bare)]
    return [] if annotation in (type(None), Ellipsis) else [annotation]


def takes_none(annotation: Any) -> bool:
    inner = get_args(annotation) if get_origin(annotation) in _UNIONS else [annotation]
    return type(None) in inner


def _is_group(kind: object) -> bool:
    is_class = isinstance(kind, type) and not get_origin(kind)
    marks = ("model_fields", "__fields__", "__dataclass_fields__")
    return is_class and any(hasattr(kind, mark) for mark in marks)


def _pydantic_field(attribute: str, name: str, annotation: Any, field: Any) -> Field:
    default = NO_DEFAULT if field.is_required() else field.get_default(call_default_factory=True)
    return Field(attribute, name, annotation, default, field.description or "")


def _key(name: str, field: Field, default: object) -> Key:
    options = options_of(field.annotation)
    kinds = frozenset(map(_kind, _leaves(field.annotation)))
    origins = [get_origin(option) or option for option in options]
    classes = [origin for origin in origins if isinstance(origin, type)]
    lists = (list, tuple, abc.Set, abc.MutableSequence)
    return Key(
        name=name,
        default=REQUIRED if default is NO_DEFAULT else _plain(default),
        help=" ".join(field.help.split()),
        kinds=kinds,
        single_kinds=frozenset(_kind(each) for each in options if _is_class(each)),
        takes_list="input" in kinds
        or any(each is abc.Sequence or issubclass(each, lists) for each in classes),
        takes_mapping=any(issubclass(each, abc.Mapping) for each in classes),
        choices=tuple(choice for option in options for choice in _choices(option)),
    )


def _is_class(option: object) -> bool:
    return option is Any or (isinstance(option, type) and not get_origin(option))


def _kind(leaf: type) -> Kind:
    if leaf in (object, Any):
        return "any"
    names = (f"{each.__module__.partition('.')[0]}.{each.__name__}" for each in leaf.__mro__)
    return next((_KINDS[name] for name in names if name in _KINDS), "other")


def _choices(option: Any) -> list[str]:
    if option is bool:
        return ["true", "false"]
    if _is_class(option) and hasattr(option, "__members__"):
        return [str(member.value) for member in option]
    return list(map(str, get_args(option))) if get_origin(option) is Literal else []


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return _plain(value.value)
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, PurePath):
        return str(value)
    if _kind(type(value)) == "input":
        return "::".join(value.specs)
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(_plain(name)): _plain(item) for name, item in value.items()}
    try:
        from pydantic_core import to_jsonable_python
    except ImportError:
        return f"<{type(value).__name__}>"
    return to_jsonable_python(value, fallback=lambda each: f"<{type(each).__name__}>")


def _leaves(annotation: Any) -> Iterator[type]:
    for option in options_of(annotation):
        origin, inner = get_origin(option), get_args(option)
        if origin is Literal:
            yield from map(type, inner)
        elif inner and isinstance(origin, type):
            for each in inner[1:] if issubclass(origin, abc.Mapping) else inner:
                yield from _leaves(each)
        else:
            yield option if isinstance(option, type) else object
