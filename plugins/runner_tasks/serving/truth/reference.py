"""Holds a whole answer against its sample's truth, and says whose answer a wrong one is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from math import inf
from typing import Any

import numpy as np

from runner_tasks.serving.replies import served_name
from runner_tasks.serving.scheme import Outputs
from runner_tasks.serving.truth.compare import Difference, Tolerance, difference_of, numbers_in
from runner_tasks.serving.truth.form import flaw_of, is_empty

Answer = Mapping[str, Any]
"""One sample's row of each output."""

EMPTY = "has nothing in any output"
_NEIGHBOURS = 1000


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

    def differences(self, sample: int, answer: Answer) -> dict[str, Difference | None]:
        """Returns each output's difference: None for one that is finite and has no truth."""
        truth = self.answers[sample] if self.answers else {}
        found: dict[str, Difference | None] = {}
        for name, row in answer.items():
            if (key := name if name in truth else served_name(name)) in truth:
                found[name] = difference_of(row, truth[key], self.tolerance)
            else:
                flaw = "" if self.generated else flaw_of(row)
                found[name] = Difference.of_flaw(flaw) if flaw else None
        for name in truth:
            if name not in answer and name not in map(served_name, answer):
                problem = f"is missing; the reply has {', '.join(answer):.200}"
                found[name] = Difference(problem, ratio=inf, malformed=True)
        return found

    def problems(self, sample: int, answer: Answer) -> dict[str, Difference]:
        found = self.differences(sample, answer).items()
        return {name: difference for name, difference in found if difference and difference.problem}

    def lacks_content(self, outputs: Outputs) -> bool:
        """Says whether a reply holds nothing, where no truth says that it may."""
        return not (self.answers or self.generated) and is_empty(outputs)

    def owner(self, sample: int, answer: Answer) -> int | None:
        """Returns the other sample whose right answer this is, if there is one nearby."""
        exact = Reference(self.answers, Tolerance(self.tolerance.absolute, self.tolerance.relative))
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
                if true is None or difference_of(np.zeros_like(true), true, self.tolerance).problem:
                    names.remove(name)
                elif true.any():
                    exactly_zero.discard(name)
            if not names:
                break
        if len(names) == len(self.answers[0]):
            return names
        return [name for name in names if name not in exactly_zero]


def _outwards(start: int, count: int) -> Iterator[int]:
    """Yields the other indexes of a ring, the nearest first."""
    for step in range(1, count):
        yield (start + (step // 2 if step % 2 == 0 else -(step + 1) // 2)) % count
