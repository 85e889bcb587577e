"""`max(NAME)` and `min(NAME)`: the best value of a curve, where its metric is the last."""

import math
import re
from collections.abc import Iterable

from runner.storage.columns import Columns
from runner.storage.curves import Number

Extremes = dict[str, tuple[Number, Number]]
"""For each name, its lowest and its highest finite value."""

_EXTREME = re.compile(r"(max|min)\(\s*(\S.*?)\s*\)")


def split_extreme(name: str) -> tuple[str, str]:
    """Returns "max" or "min", and the curve's name; for any other name, "" and that name."""
    match = _EXTREME.fullmatch(name)
    return (match[1], match[2]) if match else ("", name)


def extremes_of(blocks: Iterable[Columns]) -> Extremes:
    extremes: Extremes = {}
    for block in blocks:
        for name, (_, values) in block.items():
            if finite := [v for v in (*extremes.get(name, ()), *values) if abs(v) < math.inf]:
                extremes[name] = min(finite), max(finite)
    return extremes
