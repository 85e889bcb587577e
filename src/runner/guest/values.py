"""Converts plain values to the types of a function's parameters.

The common types need no library. Any other goes to pydantic, where the interpreter has that.
"""

from __future__ import annotations

import dataclasses
import sys
from collections import abc
from contextlib import suppress
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, Literal, cast, get_args, get_origin

from ..credentials import is_credential
from ..errors import BadValue, nearest
from ..plugins.fields import NO_DEFAULT, fields_of, options_of, takes_none

_TRUTH = dict.fromkeys(["1", "true", "t", "yes", "y", "on"], True)
_TRUTH.update(dict.fromkeys(["0", "false", "f", "no", "n", "off"], False))
_NOUNS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_COLLECTIONS: dict[Any, Any] = {list: list, set: set, frozenset: frozenset, abc.Sequence: list}


def converted(value: Any, annotation: Any, name: str) -> Any:
    """Returns the value of the key `name` as that type, or raises `BadValue`."""
    if annotation in (Any, object) or (value is None and takes_none(annotation)):
        return value
    options = [annotation] if hasattr(annotation, "__metadata__") else options_of(annotation, False)
    if type(value) in options and type(value) in _NOUNS:
        return value
    refusals = []
    for option in options or [type(None)]:
        try:
            return _as(value, option, name)
        except BadValue as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _as(value: Any, kind: Any, name: str) -> Any:
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if kind in _NOUNS:
        return _simple(value, kind, name)
    if kind in (Path, PurePath) and isinstance(value, str):
        return kind(value)
    if origin is Literal or (isinstance(kind, type) and issubclass(kind, Enum)):
        choices = {each: each for each in inner} or {each.value: each for each in kind}
        for choice in choices:
            if value == choice or (isinstance(value, str) and value == str(choice)):
                return choices[choice]
        raise _refusal(name, value, f"it should be one of {', '.join(map(str, choices))}")
    if origin in (*_COLLECTIONS, tuple, dict, abc.Mapping):
        return _collection(value, origin, inner, name)
    is_plain_class = isinstance(kind, type) and not hasattr(kind, "__pydantic_fields__")
    if is_plain_class and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        fields = list(fields_of(kind))
        for field in (each for each in fields if each.default is NO_DEFAULT):
            if field.name not in value:
                raise BadValue(f"{name} needs {field.name}; add it", value)
        types = {field.name: field.annotation for field in fields}
        return cast(Any, kind)(**arguments_for(types, value, name))
    return _through_pydantic(value, kind, name)


def arguments_for(types: dict[str, Any], values: dict[str, Any], group: str) -> dict[str, Any]:
    """Converts each value to the type of its name, and refuses one that has none."""
    prefix = f"{group}." if group else ""
    for name in values.keys() - types.keys():
        advice = nearest(prefix + name, [prefix + each for each in types], "remove it")
        raise BadValue(f"there is no key {prefix + name!r}; {advice}")
    return {name: converted(value, types[name], prefix + name) for name, value in values.items()}


def _simple(value: Any, kind: type, name: str) -> Any:
    with suppress(ValueError, KeyError, OverflowError):
        if kind is bool:
            return bool(value) if value in (0, 1) else _TRUTH[str(value).lower()]
        if kind is float and isinstance(value, (int, float, str)):
            return float(value)
        if kind is int and isinstance(value, (int, float, str)):
            with suppress(ValueError):
                return int(str(value))
            if float(value) == int(float(value)):
                return int(float(value))
    fix = "; put it in quotes" if kind is str and isinstance(value, (int, float)) else ""
    raise _refusal(name, value, f"it should be {_NOUNS[kind]}{fix}")


def _collection(value: Any, origin: Any, inner: tuple[Any, ...], name: str) -> Any:
    if origin in (dict, abc.Mapping):
        if not isinstance(value, dict):
            raise _refusal(name, value, "it should be a mapping, as in {a:1}")
        key, item = inner if len(inner) == 2 else (Any, Any)
        return {
            converted(k, key, name): converted(v, item, f"{name}.{k}") for k, v in value.items()
        }
    if not isinstance(value, list):
        raise _refusal(name, value, "it should be a list, as in [a,b]")
    is_fixed = origin is tuple and inner and inner[-1] is not Ellipsis
    if is_fixed and len(inner) != len(value):
        raise _refusal(name, value, f"it should have {len(inner)} items")
    kinds = inner if is_fixed else [inner[0] if inner else Any] * len(value)
    items = [converted(item, kind, name) for item, kind in zip(value, kinds)]
    return _COLLECTIONS.get(origin, tuple)(items)


def _through_pydantic(value: Any, kind: Any, name: str) -> Any:
    try:
        import pydantic
    except ImportError:
        if isinstance(kind, type) and not isinstance(value, kind):
            needs = f"{sys.executable} -m pip install pydantic"
            raise _refusal(name, value, f"making a {kind.__name__} needs `{needs}`") from None
        return converted(value, kind.__origin__, name) if hasattr(kind, "__metadata__") else value
    config: Any = {"arbitrary_types_allowed": True}
    if pydantic.VERSION.startswith("1."):
        config = type("Config", (), config)
    try:
        holder: Any = pydantic.create_model("Value", __config__=config, value=(kind, ...))
        return holder(value=value).value
    except pydantic.ValidationError as invalid:
        error = invalid.errors()[0]
        inside = ".".join(map(str, error["loc"][1:])) if isinstance(value, dict) else ""
        why = error["msg"].replace("Value error, ", "").replace("Input should", "it should")
        raise _refusal(f"{name}.{inside}".rstrip("."), error.get("input", value), why) from None


def _refusal(name: str, value: Any, why: str) -> BadValue:
    shown = "that" if is_credential(name, str(value)) else repr(value)
    return BadValue(f"{name} can't be {shown}: {why}", value)
