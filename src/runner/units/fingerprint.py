"""What makes two units the same work: their code and every value that they are given."""

import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping, Set
from datetime import date, time, timedelta
from enum import Enum
from pathlib import Path, PurePath
from typing import Any

import xxhash

from runner.inputs.file import File, identity
from runner.inputs.input import Input
from runner.inputs.local import Finder

_PLAIN = (str, int, float, bool, type(None), range)


class _Unknowable(Exception):
    """A value whose content can't be told without using it up, such as a pipe."""


def fingerprint(value: object) -> str | None:
    """None if the value holds something that may differ each time it is read."""
    hasher = xxhash.xxh3_128()
    try:
        _feed(value, lambda token: hasher.update(f"{token!a},".encode()))
    except _Unknowable:
        return None
    return hasher.hexdigest()


def files_among(value: Any) -> Iterator[File]:
    if isinstance(value, File):
        yield value
    elif type(value) not in _PLAIN and not isinstance(value, bytes | bytearray | PurePath):
        for part in _parts(value):
            yield from files_among(part)


def _feed(value: Any, emit: Callable[[object], None]) -> None:
    if type(value) in _PLAIN:
        emit(value)
    elif isinstance(value, File):
        if (known := identity(value)) is None:
            raise _Unknowable
        emit(known)
    elif isinstance(value, bytes | bytearray):
        emit(("bytes", xxhash.xxh3_128_hexdigest(value)))
    else:
        parts = _parts(value)
        emit((type(value).__qualname__, len(parts)))
        for part in parts:
            _feed(part, emit)


def _parts(value: Any) -> Any:  # noqa: C901 (one branch for each kind of value)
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
    if isinstance(value, PurePath):
        return Finder(hidden=True).whole(value) if Path(value).exists() else [str(value)]
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if "pydantic" in sys.modules and isinstance(value, sys.modules["pydantic"].BaseModel):
        return list(value)
    if hasattr(value, "get_secret_value"):
        return [value.get_secret_value()]
    if hasattr(value, "dtype") and hasattr(value, "tobytes") and not value.dtype.hasobject:
        return [str(value.dtype), tuple(value.shape), value.tobytes()]
    raise TypeError(
        f"run.map can't tell whether a {type(value).__name__} has changed; "
        "pass plain values, dataclasses, settings, arrays or files"
    )
