"""Holds a whole answer against its sample's truth, and says whose answer a wrong one is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner_tasks.serving.replies import served_name
from runner_tasks.serving.scheme import Outputs
from runner_tasks.serving.truth.compare import (
    Difference,
    Tolerance,
    difference_of,
    generated_difference,
    holds_ids,
    numbers_in,
    scores_in,
    unit_vector,
)
from runner_tasks.serving.truth.form import flaw_of, is_empty

Answer = Mapping[str, Any]
"""One sample's row of each output."""

EMPTY = "has nothing in any output"
SAY_NOTHING = (
    "have no text and no tool call, which proves nothing; a model that reasons may need a higher "
    "parameters.max_tokens"
)
_NEIGHBOURS = 1000
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Share:
    """A rule that lets some rows be wrong, so long as enough are right."""

    metric: str
    least: float
    key: str
    """The key that sets `least`."""
    right: str
    """What is said of the right rows."""

    def __str__(self) -> str:
        return f"{self.key}={self.least:g}"


def answers_in(outputs: Outputs) -> list[Answer]:
    """Returns a reply's answer for each sample of its batch."""
    return [dict(zip(outputs, rows, strict=True)) for rows in zip(*outputs.values(), strict=True)]


@dataclass(frozen=True)
class Reference:
    """The right answers, if there are any, and how far from them an answer may be."""

    answers: Sequence[Answer]
    tolerance: Tolerance
    generated: bool = False
    """Whether answers are a language model's text, which may be empty or the word `nan`."""
    _directions: dict[tuple[str, int], NDArray[np.float32]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def share(self) -> Share | None:
        if not (self.answers and (least := self.tolerance.top1)):
            return None
        return Share("top1", least, "top1", f"have the truth's top-{self.tolerance.topk}")

    def differences(self, sample: int, answer: Answer) -> dict[str, Difference | None]:
        """Returns each output's difference: None for one that is finite and has no truth."""
        truth = self.answers[sample] if self.answers else {}
        found: dict[str, Difference | None] = {}
        for name, row in answer.items():
            if (key := name if name in truth else served_name(name)) in truth:
                found[name] = self._difference(key, row, truth[key], sample)
            else:
                flaw = "" if self.generated else flaw_of(row)
                found[name] = Difference.of_flaw(flaw) if flaw else None
        for name in truth:
            if name not in answer and name not in map(served_name, answer):
                problem = f"is missing; the reply has {', '.join(answer):.200}"
                found[name] = Difference(problem, ratio=inf, malformed=True)
        return found

    def _difference(self, name: str, row: Any, truth: Any, sample: int) -> Difference:
        if self.generated and name not in self.tolerance.named:
            return generated_difference(row, truth)
        found = difference_of(row, truth, self.tolerance_of(name))
        if found.cosine is None or found.problem or 1 - found.cosine < _ROUNDING:
            return found
        # Samples may be so alike that each one's row is within `cosine` of the other's.
        direction, start = unit_vector(np.asarray(row)), max(sample - _NEIGHBOURS // 2, 0)
        others = self._directions_of(name, direction.size)[start : start + _NEIGHBOURS]
        nearest = float((others @ direction.astype(np.float32)).max())
        if 2 * (1 - nearest) + _ROUNDING > 1 - found.cosine:
            return found
        cosines = f"{found.cosine:.5g} with the truth, and {nearest:.5g} with another sample's"
        return found._replace(problem=f"has a cosine of {cosines}", ratio=inf)

    def tolerance_of(self, name: str) -> Tolerance:
        own = self.tolerance.of(name if name in self.tolerance.named else served_name(name))
        return replace(own, ordered=True) if own.top1 and name in self._ids else own

    @cached_property
    def _ids(self) -> set[str]:
        first = self.answers[0] if self.answers else {}
        return {name for name in first if holds_ids(name, first)}

    def _directions_of(self, name: str, size: int) -> NDArray[np.float32]:
        """Returns each sample's truth as a unit vector, or zeros if it has another size."""
        if (name, size) not in self._directions:
            directions = self._directions[name, size] = np.zeros((len(self.answers), size), "f")
            for index, answer in enumerate(self.answers):
                if (true := numbers_in(answer.get(name))) is not None and true.size == size:
                    directions[index] = unit_vector(true)
        return self._directions[name, size]

    def problems(self, sample: int, answer: Answer) -> dict[str, Difference]:
        found = self.differences(sample, answer).items()
        return {name: difference for name, difference in found if difference and difference.problem}

    def lacks_content(self, outputs: Outputs) -> bool:
        """Says whether a reply holds nothing, where no truth says that it may."""
        return not (self.answers or self.generated) and is_empty(outputs)

    def owner(self, sample: int, answer: Answer) -> int | None:
        """Returns the other sample whose right answer this is, if there is one nearby."""
        exact = replace(self, tolerance=replace(self.tolerance, top1=None))
        errors = {}
        for other in islice(_outwards(sample, len(self.answers)), _NEIGHBOURS):
            found = [one for one in exact.differences(other, answer).values() if one]
            if found and not any(one.problem for one in found):
                errors[other] = max(one.error for one in found)
                if not errors[other]:
                    break
        return min(errors, key=errors.__getitem__, default=None)

    def evidence(self, sample: int, answer: Answer) -> str:
        """Returns a sentence on a wrong answer: its worst output, and whose answer it is."""
        problems = self.problems(sample, answer)
        name = max(problems, key=lambda name: (problems[name].malformed, problems[name].ratio))
        sentence = f"{name!r} of sample {sample + 1} {problems[name].problem}"
        if (owner := self.owner(sample, answer)) is not None:
            sentence += f"; it got the answer of sample {owner + 1}"
        return sentence

    def tells_apart(self) -> bool:
        """Says whether any sample's right answer would be wrong for the first."""
        return any(self.problems(0, answer) for answer in islice(self.answers, 1, None))

    def outputs_like_zeros(self) -> list[str]:
        """Returns the outputs for which zeros would pass, though that would hide a fault.

        An output that is exactly zero throughout, such as a flag, counts only if all are like that.
        """
        names, exactly_zero = list(self.answers[0]), set(self.answers[0])
        for answer in self.answers:
            for name in list(names):
                true = numbers_in(answer.get(name))
                tolerance = self.tolerance_of(name)
                if true is None or difference_of(np.zeros_like(true), true, tolerance).problem:
                    names.remove(name)
                elif true.any():
                    exactly_zero.discard(name)
            if not names:
                break
        if len(names) == len(self.answers[0]):
            return names
        return [name for name in names if name not in exactly_zero]

    def outputs_within_topk(self) -> list[str]:
        """Returns the outputs whose every row has all its things among the best `topk`."""

        def is_within(name: str, row: Any) -> bool:
            tolerance = self.tolerance_of(name)
            scores = scores_in(row, tolerance.ordered) or {}
            return 1 < len(scores) <= tolerance.topk and scores.keys() == {*range(len(scores))}

        return [n for n in self.answers[0] if all(is_within(n, a.get(n)) for a in self.answers)]


def _outwards(start: int, count: int) -> Iterator[int]:
    """Yields the other indexes of a ring, the nearest first."""
    for step in range(1, count):
        yield (start + (step // 2 if step % 2 == 0 else -(step + 1) // 2)) % count
