"""What makes two units the same work: their code and every value that they are given."""

import dataclasses
import os
import sys
from collections.abc import Callable, Mapping, Set
from datetime import date, time, timedelta
from enum import Enum
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any

import xxhash

from runner.inputs.file import File, identity
from runner.inputs.input import Input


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


def source_fingerprint(module: str) -> str:
    """Of every file in the top-level package of `module`, wherever that is installed."""
    package = import_module(module.partition(".")[0])
    files = {"": Path(package.__file__ or "")} if not hasattr(package, "__path__") else {}
    for root in getattr(package, "__path__", ()):
        for folder, folders, names in os.walk(root):
            folders[:] = filter(_is_source, folders)
            for name in filter(_is_source, names):
                path = Path(folder, name)
                files[str(path.relative_to(root))] = path
    return str(fingerprint([(name, files[name].read_bytes()) for name in sorted(files)]))


def _is_source(name: str) -> bool:
    return not name.startswith((".", "#", "__pycache__")) and not name.endswith("~")


def _feed(value: Any, emit: Callable[[object], None]) -> None:
    if type(value) in (str, int, float, bool, type(None), range):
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
        return Input(value).files() if Path(value).exists() else [str(value)]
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
