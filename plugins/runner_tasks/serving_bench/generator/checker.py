"""Checks the values of a reply: by shortcuts that can only accept it, then in full."""

from collections.abc import Sequence
from math import dist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.scheme import Outputs, SoundOutputs
from runner_tasks.serving.truth.compare import EXACT_FLOATS, Tolerance, as_json, numbers_in
from runner_tasks.serving.truth.form import is_plainly_sound
from runner_tasks.serving.truth.labels import Labels
from runner_tasks.serving.truth.reference import EMPTY, Reference, answers_in

_FEW = 64  # numpy takes longer to start than Python to go through so many numbers.


class Checker:
    def __init__(self, reference: Reference, rows: int) -> None:
        self.misses = 0
        """Wrong rows that the reference's `share` may allow."""
        self.explained = False
        """Whether a wrong value has had its message, of which a load keeps only the first."""
        self._reference, self._is_text = reference, reference.generated
        self._shortcuts: dict[str, _Numbers | _Exact] = {}
        answers = reference.answers
        alike = all(answer.keys() == answers[0].keys() for answer in answers)
        if answers and alike and not isinstance(reference, Labels):
            for name in answers[0]:
                # The last batches wrap round to the first samples.
                truths = [answers[n % len(answers)][name] for n in range(len(answers) + rows - 1)]
                self._shortcuts[name] = _shortcut(truths, rows, reference.tolerance_of(name))

    def check(self, start: int, outputs: Outputs) -> None:
        """Raises Fault unless the batch that starts at sample `start` got a right reply."""
        if not (shortcuts := self._shortcuts):
            sound = self._is_text or type(outputs) is SoundOutputs or is_plainly_sound(outputs)
            if self._reference.answers or not sound:
                self._compare(start, outputs)
            return
        for name, shortcut in shortcuts.items():
            if name not in outputs or not shortcut.accepts(start, outputs[name]):
                self._compare(start, outputs)
                return
        if len(outputs) > len(shortcuts):
            others = {name: rows for name, rows in outputs.items() if name not in shortcuts}
            if not is_plainly_sound(others):
                self._compare(start, outputs)

    def _compare(self, start: int, outputs: Outputs) -> None:
        reference, misses = self._reference, 0
        for index, answer in enumerate(answers_in(outputs), start):
            sample = index % len(reference.answers) if reference.answers else index
            problems = reference.problems(sample, answer)
            if flawed := [name for name, problem in problems.items() if problem.not_finite]:
                raise Fault("not_finite", f"{flawed[0]!r} {problems[flawed[0]].problem}")
            if reference.share and not any(one.malformed for one in problems.values()):
                misses += bool(problems)
            elif problems:
                # The search for whose answer it is takes long.
                message = "" if self.explained else reference.evidence(sample, answer)
                self.explained = True
                raise Fault("wrong_value", message)
        if reference.lacks_content(outputs):
            raise Fault("wrong_rows", f"the reply {EMPTY}")
        self.misses += misses


def _shortcut(truths: Sequence[Any], rows: int, tolerance: Tolerance) -> "_Numbers | _Exact":
    arrays = [array for truth in truths if (array := numbers_in(truth)) is not None]
    by_size = not (tolerance.cosine or tolerance.ordered or tolerance.topk > 1)
    if by_size and len(arrays) == len(truths) and len({array.shape for array in arrays}) == 1:
        stacked = np.array(arrays, float)
        if stacked.size and np.abs(stacked).max() < EXACT_FLOATS:
            return _Numbers(stacked, rows, tolerance)
    return _Exact(as_json(truths), rows)


class _Exact:
    def __init__(self, truths: list[Any], rows: int) -> None:
        self._truths, self._rows = truths, rows

    def accepts(self, start: int, rows: Any) -> bool:
        return bool(as_json(rows) == self._truths[start : start + self._rows])


class _Numbers:
    """The truth of an output whose rows are numbers in one shape."""

    def __init__(self, truths: NDArray[np.float64], rows: int, tolerance: Tolerance) -> None:
        self._row_shape, self._rows = truths.shape[1:], rows
        self._truths = truths.reshape(len(truths), -1)
        self._by_top1 = bool(tolerance.top1) and self._truths.shape[1] > 1
        self._allowed = tolerance.allowed(self._truths)
        if not tolerance.name:  # Whole numbers may be integers, which must be equal.
            np.minimum(self._allowed, 0.5, out=self._allowed, where=self._truths % 1 == 0)
        self._radius = float(self._allowed.min())
        self._tuples: dict[int, tuple[float, ...]] = {}
        self._shape: tuple[int, ...] | None = None
        self._tries_distance = truths.ndim <= 2 and not self._by_top1

    def accepts(self, start: int, rows: Any) -> bool:
        try:
            if self._tries_distance:
                listed = rows.tolist() if type(rows) is np.ndarray and rows.size < _FEW else rows
                if type(listed) is list and self._is_near(start, listed):
                    return True
        except (TypeError, ValueError, OverflowError):
            self._tries_distance = False
        try:
            array = np.asarray(rows)
        except ValueError:
            return False
        if array.dtype.kind not in "biuf":
            return False
        if array.shape != self._shape:
            if array[0].squeeze().shape != self._row_shape:
                return False
            self._shape = array.shape
        got, true = array.reshape(self._rows, -1), self._truths[start : start + self._rows]
        if self._by_top1:
            spread = np.isfinite(got).all() and (got.max(1) > got.min(1)).all()
            return bool(spread and (got.argmax(1) == true.argmax(1)).all())
        errors = got - true
        near = np.vdot(errors, errors) <= self._radius**2
        return bool(near or (np.abs(errors) <= self._allowed[start : start + self._rows]).all())

    def _is_near(self, start: int, rows: list[Any]) -> bool:
        """Says whether each row's distance from its truth, which bounds every error, is allowed."""
        tuples = self._tuples
        for index, row in enumerate(rows, start):
            if index not in tuples:
                tuples[index] = tuple(self._truths[index].tolist())
            if not dist(row if type(row) is list else (row,), tuples[index]) <= self._radius:
                return False
        return True
