"""The points in a row of named values, whatever format the row came in."""

import math
import re
from collections.abc import Iterable, Mapping

from runner.curves.reader import Point
from runner.storage.curves import Number, numbers_in

NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?)\b)"
_NUMBER = re.compile(NUMBER, re.ASCII)
_STEPS = ("global_step", "step", "epoch")  # Beside a global one, `step` may restart at each epoch.
_LONGEST_INTEGER = 18


def number_in(text: str) -> Number | None:
    if not _NUMBER.fullmatch(text := text.strip()):
        return None
    is_integer = text.lstrip("+-").isdecimal() and len(text) <= _LONGEST_INTEGER
    return int(text) if is_integer else float(text)


def step_name(names: Iterable[str]) -> str | None:
    """Returns the name that the others are drawn against."""
    spelt = {name.strip().lower(): name for name in names}
    return next((spelt[each] for each in _STEPS if each in spelt), None)


def points_in(row: Mapping[str, Number]) -> list[Point]:
    step = step_name(row)
    if step is None or not abs(row[step]) < math.inf:
        return []
    return [(name, row[step], value) for name, value in row.items() if name != step]


def numbers_of(document: object) -> dict[str, Number]:
    """Returns the numbers in a JSON object, quoted ones too. Nested names are joined by a dot."""
    if not isinstance(document, dict):
        return {}
    values = {k: number_in(v) if isinstance(v, str) else v for k, v in document.items()}
    return numbers_in({k: v for k, v in values.items() if not isinstance(v, list | bool)})[0]
