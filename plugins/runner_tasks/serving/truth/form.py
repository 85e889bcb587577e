"""What is wrong with an answer whatever the truth: NaN, or nothing at all."""

from collections.abc import Mapping
from math import isfinite
from typing import Any

import numpy as np

from runner_tasks.serving.fault import MAX_REPLY_DEPTH, Fault
from runner_tasks.serving.replies import NOT_FINITE
from runner_tasks.serving.scheme import Outputs

_FEW = 64


def is_plainly_sound(outputs: Outputs) -> bool:
    """Says quickly whether all outputs are finite numbers. If not, ask `flaw_of` and `is_empty`."""
    try:
        for rows in outputs.values():
            if type(rows) is np.ndarray:
                few = rows.size < _FEW  # numpy takes longer to start than Python to add these.
                sound = isfinite(sum(rows.ravel().tolist())) if few else np.isfinite(rows).all()
                if not (sound and rows.size):
                    return False
            elif type(rows[0]) is list:
                if not (rows[0] and isfinite(sum(map(sum, rows)))):
                    return False
            elif type(rows[0]) is str:
                if not (rows[0] and NOT_FINITE.isdisjoint(rows)):
                    return False
            elif not isfinite(sum(rows)):
                return False
    except (TypeError, OverflowError, ValueError):
        return False
    return True


def flaw_of(value: Any, depth: int = 0) -> str:
    """Returns how a row is not finite, in words that follow its name; nothing if it is."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        value = value[~np.isfinite(value)][:1]
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float | str):
        finite = isfinite(value) if isinstance(value, float) else depth or value not in NOT_FINITE
        return "" if finite else f"is not finite: it holds {value}"
    if not isinstance(value, list | tuple | dict):
        return ""
    if depth == MAX_REPLY_DEPTH:
        raise Fault("malformed", f"the reply is nested more than {MAX_REPLY_DEPTH} deep")
    if isinstance(value, dict):
        value = value.values()
    elif (kinds := set(map(type, value))) <= {int, float, type(None)}:
        if type(None) in kinds:
            return "holds null, which is how JSON writes nan"
        if float not in kinds or (kinds == {float} and isfinite(sum(value))):
            return ""
    return next(filter(None, (flaw_of(item, depth + 1) for item in value)), "")


def is_empty(answer: Mapping[str, Any]) -> bool:
    """Says whether no output holds anything. Call `flaw_of` first, which limits the depth."""
    return all(map(_holds_nothing, answer.values()))


def says_nothing(answer: Mapping[str, Any]) -> bool:
    """Says whether a language model's answer has neither text nor a tool call."""
    said = (row for name, row in answer.items() if name != "finish_reason")
    return all(_holds_nothing(row.strip() if isinstance(row, str) else row) for row in said)


def is_blank_text(answer: Mapping[str, Any]) -> bool:
    """Says whether every output is text without a word, as a silent transcript is."""
    return bool(answer) and all(type(row) is str and not row.strip() for row in answer.values())


def _holds_nothing(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.size or (value.dtype == object and all(map(_holds_nothing, value.flat)))
    if isinstance(value, list | tuple):
        return all(map(_holds_nothing, value))
    return value is None or (isinstance(value, str | dict) and not value)
