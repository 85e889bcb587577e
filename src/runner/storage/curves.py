"""Metrics as code gives them, and `metrics.jsonl`, with a line for each `log_metrics`.

The guest uses it too.
"""

from __future__ import annotations

import dataclasses
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Union

from ..ranks import is_main_rank, rank
from ..variables import METRICS

CURVES_FILE: ContextVar[str] = ContextVar("curves_file")
"""Keeps runs in two threads apart, which the environment variable can't."""

MAX_DEPTH = 32

Number = Union[int, float]


def log_metrics(metrics: Mapping[str, Any], step: Any = None) -> None:
    """Adds a point to the run's curves. Outside a run it does nothing.

    Nested names are joined with a dot. A value that isn't one number makes no point, and is
    written as null so that no earlier one passes for the last.
    """
    if file := CURVES_FILE.get(None) or os.environ.get(METRICS):
        if not is_main_rank():
            file = f"{os.path.realpath(file)}.rank{rank()}"
        numbers, others = numbers_in(metrics)
        values = {**numbers, **dict.fromkeys(others)}
        append_line(file, values if step is None else {"step": _as_number(step), **values})


def append_line(file: str, values: Mapping[str, Any]) -> None:
    """Appends a whole line in one write, so that the lines of many processes never mix."""
    descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        os.write(descriptor, f"{json.dumps(values)}\n".encode())
    finally:
        os.close(descriptor)


def numbers_in(returned: Any) -> tuple[dict[str, Number], list[str]]:
    """Returns the metrics in a mapping or in one number, and the names of what is no number."""
    numbers, others = {}, []
    for name, value in () if returned is None else _leaves(returned, "", 0):
        if (number := _as_number(value)) is None:
            others.append(name)
        else:
            numbers[name] = number
    return numbers, others


def _leaves(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if not isinstance(value, Mapping) or depth >= MAX_DEPTH:
        yield name or "result", value
        return
    for key, item in value.items():
        inner = f"{name}.{key}" if name else str(key)
        if type(item) in (int, float):
            yield inner, item
        else:
            yield from _leaves(item, inner, depth + 1)


def _as_number(value: Any) -> Number | None:
    """Returns the one numeric element of a number, array, tensor or list; else None."""
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    with suppress(TypeError, ValueError, RuntimeError):
        if isinstance(value, (list, tuple)):
            (value,) = value
        if hasattr(value, "filled"):  # A masked array's `item` is 0 where it has no value.
            value = value.astype(float).filled(math.nan)
        value = value.item() if hasattr(value, "item") else value
        if isinstance(value, int):
            return int(value)
        if hasattr(value, "__float__"):
            return float(value)
    return None
