"""What makes two units the same work: their code and every value that they are given."""

import dataclasses
import pickle
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from contextlib import suppress
from datetime import date, time, timedelta
from enum import Enum
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import xxhash

from runner.errors import Refused
from runner.inputs.file import File, identity
from runner.inputs.input import Input
from runner.inputs.local import Finder
from runner.units.changes import PathState

_PLAIN = (str, int, float, bool, type(None), range)


class _Unknowable(Exception):
    """A value whose content can't be told without using it up, such as a pipe."""


@dataclasses.dataclass(frozen=True)
class _Attribute:
    """What an object holds besides its fields, such as a compiled pattern. It may be anything."""

    name: str
    value: object


_WITHOUT_FILES = (bytes, bytearray, PurePath, type, _Attribute)


def fingerprint(
    value: object,
    paths: PathState | None = None,
    code_of: Callable[[str], str] = lambda module: "",
) -> str | None:
    """Returns None if the value holds something that may differ each time it is read.

    What its `Path`s lead to is added to `paths`. `code_of` gives what identifies a module that
    defines one of its classes, whose methods a unit may call.
    """
    hasher = xxhash.xxh3_128()
    try:
        for token in _tokens(value, paths or PathState(), code_of):
            hasher.update(f"{token!a},".encode())
    except _Unknowable:
        return None
    return hasher.hexdigest()


def files_among(value: Any) -> Iterator[File]:
    """Yields each `File` that a value holds."""
    if isinstance(value, File):
        yield value
    elif type(value) not in _PLAIN and not isinstance(value, _WITHOUT_FILES):
        for part in _parts(value):
            yield from files_among(part)


def _tokens(value: Any, paths: PathState, code_of: Callable[[str], str]) -> Iterator[object]:
    if (kind := type(value)) in _PLAIN:
        yield value
    elif isinstance(value, File):
        if (known := identity(value)) is None:
            raise _Unknowable
        yield known
    elif isinstance(value, bytes | bytearray):
        yield "bytes", xxhash.xxh3_128_hexdigest(value)
    elif isinstance(value, type):
        yield "class", value.__module__, value.__qualname__, code_of(value.__module__)
    elif isinstance(value, _Attribute):
        try:
            yield value.name, list(_tokens(value.value, paths, code_of))
        except (TypeError, RecursionError, OSError, Refused):
            with suppress(Exception):  # What can't be pickled doesn't reach the unit.
                yield value.name, xxhash.xxh3_128_hexdigest(pickle.dumps(value.value))
    else:
        parts = _path_parts(value, paths) if isinstance(value, PurePath) else _parts(value)
        yield kind.__qualname__, len(parts)
        if code := code_of(kind.__module__):
            yield code
        for part in parts:
            yield from _tokens(part, paths, code_of)


def _path_parts(path: PurePath, paths: PathState) -> list[object]:
    if not Path(path).exists():
        paths.times[str(Path(path).absolute())] = None
        return [str(path)]
    place, files = (finder := Finder(hidden=True)).whole(path)
    paths.files.extend(files)
    paths.times.update(finder.folders)
    return [place, *files]


def _parts(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, Set):
        return sorted(value, key=repr)
    if isinstance(value, Enum | date | time | timedelta):
        return [repr(value)]
    if isinstance(value, Input):
        return value.files()
    if dataclasses.is_dataclass(value):
        return _state(value, [field.name for field in dataclasses.fields(value)])
    if "pydantic" in sys.modules and isinstance(value, sys.modules["pydantic"].BaseModel):
        return _state(value, type(value).model_fields)
    if hasattr(value, "get_secret_value"):
        return [value.get_secret_value()]
    if hasattr(value, "dtype") and hasattr(value, "tobytes") and not value.dtype.hasobject:
        return [str(value.dtype), tuple(value.shape), value.tobytes()]
    raise TypeError(
        f"run.map can't tell whether a {type(value).__name__} has changed; "
        "pass plain values, dataclasses, settings, arrays or files"
    )


def _state(value: object, fields: Collection[str]) -> list[object]:
    """Returns an object's fields and its other attributes, but for what it has only cached."""
    state: Any = object.__getstate__(value)
    plain, slots = state if isinstance(state, tuple) else (state, {})
    others = [
        _Attribute(name, each)
        for name, each in {**(plain or {}), **slots}.items()
        if name not in fields
        and not (name.startswith("__pydantic") and (not each or name.endswith("fields_set__")))
        and not isinstance(getattr(type(value), name, None), cached_property)
    ]
    return [*((name, getattr(value, name)) for name in fields), *others]
