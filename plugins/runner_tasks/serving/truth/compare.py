"""Holds one row of one output against its truth."""

import operator
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runner_tasks.serving.truth.form import flaw_of
from runner_tasks.serving.truth.ranking import (
    ID_KEYS,
    Scores,
    is_sorted,
    listed_scores,
    ordered_scores,
    ranking_problem,
)

EXACT_FLOATS = 2**52
"""Above this, floats round different integers together."""
_NAMES_IDS = re.compile(r"(?:^|[\W_])(?:ids?|index|indexes|indices|labels|classes)$", re.I)


@dataclass(frozen=True)
class Tolerance:
    absolute: float
    relative: float = 0.0
    top1: float | None = None
    topk: int = 1
    cosine: float | None = None
    named: Mapping[str, float] = field(default_factory=dict)
    """The outputs that have a tolerance of their own."""
    name: str = ""
    """The output whose own tolerance this is. Only then may integers differ."""
    ordered: bool = False
    """Whether the output is a list of ids with the best first, and not of scores."""

    def of(self, output: str) -> "Tolerance":
        """Returns the rules for one output."""
        return Tolerance(self.named[output], name=output) if output in self.named else self

    def allowed(self, truth: Any) -> Any:
        """Returns by how much a number, or each of an array, may be off."""
        return self.absolute + self.relative * abs(truth)

    def __str__(self) -> str:
        key = f"tolerances.{self.name}" if self.name else "tolerance"
        return f"{key}={self.absolute:g}" + f" and rtol={self.relative:g}" * bool(self.relative)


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
    cosine: float | None = None
    """With the truth, if the row was judged by that."""

    @classmethod
    def of_flaw(cls, flaw: str) -> "Difference":
        return cls(flaw, ratio=inf, malformed=True, not_finite=True)


def difference_of(row: Any, truth: Any, tolerance: Tolerance) -> Difference:
    """Compares numbers by tolerance and all else exactly, at any depth. Nothing is broadcast."""
    if type(row) is type(truth) is str and row == truth:
        return Difference()
    if flaw := flaw_of(row):
        return Difference.of_flaw(flaw)
    if tolerance.top1 or tolerance.cosine:
        got, wanted = numbers_in(row), numbers_in(truth)
        if got is not None and wanted is not None and got.shape == wanted.shape and got.size > 1:
            if tolerance.cosine and "f" in (got.dtype.kind, wanted.dtype.kind) and wanted.any():
                return _cosine_difference(got.ravel(), wanted.ravel(), tolerance.cosine)
            if tolerance.top1 and tolerance.topk == 1 and not tolerance.ordered:
                return _top1_difference(got.ravel(), wanted.ravel())
        if tolerance.top1 and (ranked := _ranking_difference(row, truth, tolerance)):
            return ranked
    return _difference(row, truth, tolerance, "")


def generated_difference(row: Any, truth: Any, place: str = "") -> Difference:
    """Compares what a language model wrote, in which a number is as exact as a word."""
    if _is_same(row, truth):
        return Difference()
    pairs: list[tuple[Any, Any, Any]] = []
    if type(row) is type(truth) is dict and row.keys() == truth.keys():
        pairs = [(key, row[key], truth[key]) for key in sorted(truth, key=lambda k: k != "name")]
    elif type(row) is type(truth) is list and len(row) == len(truth):
        pairs = list(zip(range(len(row)), row, truth, strict=True))
    for key, one, true in pairs:
        if not _is_same(one, true):
            return generated_difference(one, true, f"{place}[{key!r}]")
    return _unequal(row, truth, f" at {place}" * bool(place))


def _is_same(one: Any, other: Any) -> bool:
    """Unlike `==`, it tells `true` from 1."""
    if one != other:
        return False
    if type(one) is dict:
        return all(map(_is_same, one.values(), map(other.get, one)))
    if type(one) is list:
        return all(map(_is_same, one, other))
    return isinstance(one, bool) == isinstance(other, bool)


def holds_ids(name: str, answer: Mapping[str, Any]) -> bool:
    """Says whether a row is ids, and not scores: by its name, or as integers beside scores."""
    if name.endswith(tuple(f".*.{key}" for key in ID_KEYS)):
        return True
    ids = numbers_in(answer[name])
    if ids is None or ids.dtype.kind not in "iu" or ids.size < 2:
        return False
    others = (each for each in map(numbers_in, answer.values()) if each is not None)
    has_scores = any(each.dtype.kind == "f" and each.shape == ids.shape for each in others)
    return has_scores or bool(_NAMES_IDS.search(name))


def scores_in(row: Any, ordered: bool = False) -> Scores | None:
    """Returns the score of each thing that a row ranks, or None if it ranks nothing."""
    numbers = numbers_in(row)
    if ordered:
        is_line = numbers is not None and numbers.ndim == 1
        return ordered_scores(as_json(numbers if is_line else row)) or None
    if numbers is None:
        return listed_scores(as_json(row))
    return dict(enumerate(numbers.ravel().tolist())) if numbers.size > 1 else None


def integers_in(row: Any) -> NDArray[np.bool_]:
    """Returns which of a rectangular row's numbers are written as integers, as in `[7, 0.9]`."""
    if isinstance(row, np.ndarray | np.generic):
        return np.full(row.size, row.dtype.kind != "f")
    return np.array([isinstance(one, int | np.integer) for one in np.array(row, object).flat])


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
            found = _numeric_difference(numbers, true_numbers, tolerance, place)
            if found.error >= 1 and not (found.malformed or tolerance.name):
                integers = integers_in(got) | integers_in(wanted)
                return _integer_difference(numbers, true_numbers, integers, found, place)
            return found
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
    return _unequal(got, wanted, at)


def _unequal(got: Any, wanted: Any, at: str) -> Difference:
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


def _integer_difference(
    got: NDArray[Any], wanted: NDArray[Any], integers: NDArray[Any], found: Difference, place: str
) -> Difference:
    """Fails what a tolerance would let pass of two integers: the next class is no near miss."""
    got, wanted = got.ravel(), wanted.ravel()
    wrong = integers & (got != wanted) & (got % 1 == 0) & (wanted % 1 == 0)
    if found.problem or not wrong.any():
        return found
    first = int(wrong.argmax())
    at = f" at {place}" * bool(place) + f" at index {first}" * (got.size > 1)
    problem = (
        f"is {got[first]!s}{at}, but the truth is {wanted[first]!s}: integers must be equal, "
        "unless tolerances.NAME gives their output a tolerance"
    )
    return Difference(problem, found.error, inf)


def _cosine_difference(got: NDArray[Any], wanted: NDArray[Any], least: float) -> Difference:
    cosine = float(unit_vector(got) @ unit_vector(wanted))
    problem = ""
    if not cosine >= least:
        problem = f"has a cosine of {cosine:.5g} with the truth, under cosine={least:g}"
        problem += "" if got.any() else "; it is all zeros"
    error = float(np.abs(got - wanted.astype(float)).max())
    return Difference(problem, error, max(1 - cosine, 0) / (1 - least), cosine=cosine)


def unit_vector(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """Returns the numbers in a line of length 1, or zeros if they are all zero."""
    vector = numbers.astype(float).ravel()
    vector /= np.abs(vector).max() or 1  # Or their squares might overflow.
    vector /= np.linalg.norm(vector) or 1
    return vector


def _ranking_difference(row: Any, truth: Any, tolerance: Tolerance) -> Difference | None:
    """Returns None unless both rank things, in forms that can be held against each other."""
    got, wanted = scores_in(row, tolerance.ordered), scores_in(truth, tolerance.ordered)
    if not (got and wanted):
        return None
    shape, true_shape = (getattr(numbers_in(one), "shape", None) for one in (row, truth))
    if bool(shape) == bool(true_shape) and (len(got), shape) != (len(wanted), true_shape):
        return None
    problem = ranking_problem(got, wanted, tolerance.topk)
    # The truth may follow the documents, and be in order of score by chance.
    is_mixed = not is_sorted(got) and list(got) != list(range(len(got)))
    if shape is true_shape is None and is_sorted(wanted) and is_mixed:
        problem = problem or "is not in order of score, as the truth is"
    shared = () if tolerance.ordered else got.keys() & wanted.keys()
    error = max((abs(got[one] - wanted[one]) for one in shared), default=0.0)
    return Difference(problem, error, inf if problem else 0.0)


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
