"""What makes two units the same work: their code and every value that they are given."""

import copyreg
import dataclasses
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import suppress
from datetime import date, time, timedelta
from enum import Enum
from functools import cached_property
from pathlib import Path, PurePath
from types import BuiltinFunctionType, FunctionType
from typing import Any

import xxhash

from runner.inputs.file import File, identity
from runner.inputs.input import Input
from runner.inputs.local import Finder
from runner.units.changes import PathState

_PLAIN = (str, int, float, bool, type(None), range)
_NAMED = (type, FunctionType, BuiltinFunctionType)


class _Unknowable(Exception):
    """A value whose content can't be told without using it up, such as a pipe."""


@dataclasses.dataclass(frozen=True)
class _Attribute:
    """What an object holds besides its fields, such as a compiled pattern. It may be anything."""

    name: str
    value: object


_WITHOUT_FILES = (*_NAMED, bytes, bytearray, PurePath, _Attribute)


def fingerprint(value: object, paths: PathState | None = None) -> str | None:
    """Returns None if the value holds something that may differ each time it is read.

    What its `Path`s lead to is added to `paths`.
    """
    hasher = xxhash.xxh3_128()
    try:
        for token in _Walk(paths or PathState()).tokens(value):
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


class _Walk:
    def __init__(self, paths: PathState) -> None:
        self._paths = paths
        # The objects are kept, so that no other gets the id of one.
        self._seen: dict[int, tuple[int, object]] = {}

    def tokens(self, value: Any, in_attribute: bool = False) -> Iterator[object]:
        if (kind := type(value)) in _PLAIN:
            yield value
        elif isinstance(value, File):
            if (known := identity(value)) is None:
                raise _Unknowable
            yield known
        elif isinstance(value, bytes | bytearray):
            yield "bytes", xxhash.xxh3_128_hexdigest(value)
        elif isinstance(value, _NAMED):
            yield value.__qualname__, value.__module__
        elif kind is _Attribute:
            yield value.name
            yield from self.tokens(value.value, in_attribute=True)
        elif in_attribute and id(value) in self._seen:  # such as a child's parent
            yield "as before", self._seen[id(value)][0]
        else:
            if in_attribute:
                self._seen[id(value)] = len(self._seen), value
            parts = _attribute_parts(value) if in_attribute else self._field_parts(value)
            yield kind.__qualname__, len(parts), kind.__module__
            for part in parts:
                yield from self.tokens(part, in_attribute)

    def _field_parts(self, value: object) -> Any:
        if not isinstance(value, PurePath):
            return _parts(value)
        self._paths.given.append(str(Path(value).absolute()))
        if not Path(value).exists():
            self._paths.times[str(Path(value).absolute())] = None
            return [str(value)]
        place, files = (finder := Finder(hidden=True)).whole(value)
        self._paths.files.extend(files)
        self._paths.times.update(finder.folders)
        return [place, *files]


def _attribute_parts(value: object) -> Any:
    """Returns the parts of any object, as pickle would. A folder counts by its path alone."""
    if isinstance(value, PurePath):
        return [str(value), *([File.of(value)] if os.path.isfile(value) else [])]  # noqa: PTH113
    with suppress(TypeError):
        return _parts(value)
    with suppress(Exception):  # What can't be pickled doesn't reach the unit.
        reduced = copyreg.dispatch_table.get(type(value), lambda it: it.__reduce_ex__(4))(value)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]
    return []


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
    return _array_parts(value)


def _array_parts(value: Any) -> list[object]:
    if hasattr(value, "dtype") and hasattr(value, "tobytes") and not value.dtype.hasobject:
        return [str(value.dtype), tuple(value.shape), value.tobytes()]
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        data = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return [str(value.dtype), tuple(value.shape), data.tobytes()]
    raise TypeError(
        f"run.map can't tell whether a {type(value).__name__} has changed; "
        "pass plain values, dataclasses, settings, arrays or files"
    )


def _state(value: object, fields: Collection[str]) -> list[object]:
    """Returns an object's fields, and the other attributes that reach a unit and are no cache."""
    state: Any = value.__getstate__()
    if isinstance(state, tuple) and list(map(type, state[1:])) == [dict]:  # with slots
        state = {**(state[0] or {}), **state[1]}
    elif isinstance(state, dict) and "__pydantic_private__" in state:
        extra, private = (state[f"__pydantic_{name}__"] or {} for name in ("extra", "private"))
        state = state["__dict__"] | extra | private
    others = [
        _Attribute(name, each)
        for name, each in (state.items() if isinstance(state, dict) else ())
        if name not in fields and not isinstance(getattr(type(value), name, None), cached_property)
    ]
    return [*((name, getattr(value, name)) for name in fields), *others]
