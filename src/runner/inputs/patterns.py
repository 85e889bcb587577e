"""Brace patterns and natural order."""

import math
import re
from itertools import islice

from braceexpand import braceexpand

from runner.errors import Refused

MAX_NAMES = 1_000_000


def expand(pattern: str) -> list[str]:
    """Returns the names that `shard-{000..099}.tar` or `{train,val}/*.tar` stands for."""
    ranges = re.findall(r"\{(-?\d+)\.\.(-?\d+)", pattern)
    if math.prod(abs(float(last) - float(first)) + 1 for first, last in ranges) <= MAX_NAMES:
        try:
            names = list(islice(braceexpand(pattern, escape=False), MAX_NAMES + 1))
        except ValueError:  # unbalanced braces are only characters
            return [pattern]
        if len(names) <= MAX_NAMES:
            return names
    raise Refused(f"{pattern} stands for over {MAX_NAMES:,} names; split the job")


def natural_order(name: str) -> str:
    """Returns a sort key that puts 2 before 10, and keeps a folder's files together."""
    # One string takes far less memory than a list of parts: each number gets its length in front.
    counted = re.sub(r"0*([0-9]+)", lambda run: f"0{chr(len(run[1]))}{run[1]}", name)
    return counted.replace("/", "\0")
