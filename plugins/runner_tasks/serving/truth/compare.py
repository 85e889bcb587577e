"""Holds one row of one output against its truth."""

import operator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runner_tasks.serving.truth.form import flaw_of

EXACT_FLOATS = 2**52
"""Above this, floats round different integers together."""


@dataclass(frozen=True)
class Tolerance:
    absolute: float
    relative: float = 0.0
    top1: float | None = None

    def allowed(self, truth: Any) -> Any:
        """Returns by how much a number, or each of an array, may be off."""
        return self.absolute + self.relative * abs(truth)

    def __str__(self) -> str:
        return f"tolerance={self.absolute:g}" + f" and rtol={self.relative:g}" * bool(self.relative)


class Difference(NamedTuple):
    """How a row differs from its truth."""

    problem: str = ""
    """Words that follow the row's name; none if the row is right."""
    error: float = 0.0
    """The largest absolute difference between numbers."""
    ratio: float = 0.0
    """The worst element's error as a multiple of what is allowed; infinite for other problems."""
    malformed: bool = False
    """Whether the row is not even a possible answer: not finite, or in another shape."""
    not_finite: bool = False

    @classmethod
    def of_flaw(cls, flaw: str) -> "Difference":
        return cls(flaw, ratio=inf, malformed=True, not_finite=True)


def difference_of(row: Any, truth: Any, tolerance: Tolerance) -> Difference:
    """Compares numbers by tolerance and all else exactly, at any depth. Nothing is broadcast."""
    if type(row) is type(truth) is str and row == truth:
        return Difference()
    if flaw := flaw_of(row):
        return Difference.of_flaw(flaw)
    if tolerance.top1:
        got, wanted = numbers_in(row), numbers_in(truth)
        if got is not None and wanted is not None and got.shape == wanted.shape and got.size > 1:
            return _top1_difference(got.ravel(), wanted.ravel())
    return _difference(row, truth, tolerance, "")


def numbers_in(row: Any) -> NDArray[Any] | None:
    """Returns a rectangular row of numbers without its axes of length one, or None for another."""
    first = row
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if isinstance(first, str | dict):
        return None
    try:
        array = np.asarray(row)
    except ValueError:
        return None
    return array.squeeze() if array.dtype.kind in "biuf" else None


def as_json(value: Any) -> Any:
    """Returns a row with lists and numbers in place of numpy's."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float, str}:
        return list(map(as_json, value))
    return {k: as_json(one) for k, one in value.items()} if isinstance(value, dict) else value


def _difference(got: Any, wanted: Any, tolerance: Tolerance, place: str) -> Difference:
    if type(got) is type(wanted) is float and (error := abs(got - wanted)) < tolerance.absolute:
        return Difference("", error, error / tolerance.allowed(wanted))
    if (true_numbers := numbers_in(wanted)) is not None:
        numbers = numbers_in(got)
        if numbers is None and isinstance(text := _unwrapped(got), str):
            with suppress(ValueError):  # A pipeline's batch may come as `2.5;3.5`.
                numbers = np.array(float(text))
        if numbers is not None:
            return _numeric_difference(numbers, true_numbers, tolerance, place)
    got, wanted, at = _unwrapped(got), _unwrapped(wanted), f" at {place}" * bool(place)
    if isinstance(got, dict) and isinstance(wanted, dict):
        if got.keys() != wanted.keys():
            keys = f"{sorted(got)!r:.150}{at}, but the truth {sorted(wanted)!r:.150}"
            return Difference(f"has the keys {keys}", ratio=inf)
        pairs = [(repr(key), got[key], wanted[key]) for key in wanted]
    elif isinstance(got, list) and isinstance(wanted, list):
        if len(got) != len(wanted):
            return _malformed(f"has {len(got)} items{at}, but the truth {len(wanted)}")
        pairs = list(zip(map(str, range(len(got))), got, wanted, strict=True))
    else:
        return _exact_difference(got, wanted, at)
    parts = [_difference(one, true, tolerance, f"{place}[{key}]") for key, one, true in pairs]
    worst = max(parts, key=lambda part: (part.malformed, part.ratio), default=Difference())
    return worst._replace(error=max((part.error for part in parts), default=0.0))


def _unwrapped(value: Any) -> Any:
    """Returns the value without the lists of one item around it, so that 2.5 and [2.5] agree."""
    while True:
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if not isinstance(value, list | tuple):
            return value
        if len(value) != 1:
            return list(value)
        (value,) = value


def _exact_difference(got: Any, wanted: Any, at: str) -> Difference:
    got, wanted = as_json(got), as_json(wanted)
    # A pipeline's lone `1` is read as a number, though it may be a label.
    if got == wanted or (isinstance(got, int | float) and str(got) == wanted):
        return Difference()
    if type(got) is type(wanted) is str and (same := _shared_length(got, wanted)) > 40:
        got, wanted, at = got[same - 20 :], wanted[same - 20 :], f"{at} from character {same - 20}"
    return Difference(f"is {got!r:.80}{at}, but the truth is {wanted!r:.80}", ratio=inf)


def _shared_length(one: str, other: str) -> int:
    return sum(1 for _ in takewhile(bool, map(operator.eq, one, other)))


def _numeric_difference(
    got: NDArray[Any], wanted: NDArray[Any], tolerance: Tolerance, place: str
) -> Difference:
    if got.shape != wanted.shape:
        shapes = f"{got.shape or (1,)}{f' at {place}' * bool(place)}, but the truth"
        return _malformed(f"has the shape {shapes} {wanted.shape or (1,)}")
    if not got.size:
        return Difference()
    got, wanted = got.ravel(), wanted.ravel()
    true = wanted.astype(float)
    with np.errstate(all="ignore"):
        errors = np.abs(got - true)
        if "f" not in (got.dtype.kind, wanted.dtype.kind) and np.abs(true).max() > EXACT_FLOATS:
            errors = np.abs(got.astype(object) - wanted.astype(object)).astype(float)
        errors[np.isnan(errors)] = inf
        ratios = np.where(errors > 0, errors / tolerance.allowed(true), 0)
    worst = int(ratios.argmax())
    problem = ""
    if ratios[worst] > 1:
        at = f" at {place}" * bool(place) + f" at index {worst}" * (got.size > 1)
        problem = (
            f"is {got[worst]!s}{at}, but the truth is {wanted[worst]!s}: "
            f"off by {errors[worst]:.3g}, over {tolerance}{_likely_cause(got, true, errors)}"
        )
    return Difference(problem, float(errors.max()), float(ratios[worst]))


def _likely_cause(got: NDArray[Any], true: NDArray[Any], errors: NDArray[Any]) -> str:
    if not got.any():
        return "; it is all zeros"
    with np.errstate(over="ignore"):
        halved = (got.astype(np.float16) == got).all() and (true.astype(np.float16) != true).any()
    if halved and errors.max() < np.abs(true).max() / 100:
        return "; its values have only FP16's precision"
    return ""


def _top1_difference(got: NDArray[Any], wanted: NDArray[Any]) -> Difference:
    error, top = float(np.abs(got - wanted.astype(float)).max()), int(got.argmax())
    if wanted[top] == wanted.max() and (got.min() < got[top] or wanted.min() == wanted[top]):
        return Difference(error=error)
    true_top = int(wanted.argmax())
    return Difference(
        f"is largest at index {top} ({got[top]!s}), but the truth at index {true_top} "
        f"({wanted[true_top]!s}, where it is {got[true_top]!s})",
        error,
        inf,
    )


def _malformed(problem: str) -> Difference:
    return Difference(problem, ratio=inf, malformed=True)
