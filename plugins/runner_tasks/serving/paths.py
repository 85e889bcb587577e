"""Paths into an answer, such as `choices.0.message.content` or `results.*.index`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def at_path(answer: Mapping[str, Any], path: str) -> Any:
    """Returns the value at a path. Raises LookupError, which says where the path ends."""
    if path in answer:
        return answer[path]
    # An output's own name may have dots.
    name = max((name for name in answer if path.startswith(f"{name}.")), key=len, default=None)
    if name is None:
        raise LookupError(f"the reply has {', '.join(answer) or 'none'}")
    return _inside(answer[name], path[len(name) + 1 :].split("."), name)


def _inside(value: Any, steps: Sequence[str], place: str) -> Any:
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        if step == "*":
            return {key: _inside(one, rest, f"{place}.{key}") for key, one in value.items()}
        if step in value:
            return _inside(value[step], rest, f"{place}.{step}")
        raise LookupError(f"{place} has {', '.join(value) or 'no keys'}")
    if not isinstance(value, list):
        raise LookupError(f"{place} is {value!r:.80}")
    if step == "*":
        return [_inside(one, rest, f"{place}.{index}") for index, one in enumerate(value)]
    if step.removeprefix("-").isdecimal() and -len(value) <= int(step) < len(value):
        return _inside(value[int(step)], rest, f"{place}.{step}")
    raise LookupError(f"{place} is a list of {len(value)}")
