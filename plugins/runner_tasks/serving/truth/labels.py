"""Holds a classifier's answers against the labels of a dataset."""

from collections import Counter
from dataclasses import dataclass
from math import inf

from runner_tasks.serving.truth.compare import Difference, as_json, holds_ids, scores_in
from runner_tasks.serving.truth.form import flaw_of
from runner_tasks.serving.truth.ranking import Scores, best
from runner_tasks.serving.truth.reference import Answer, Reference, Share


@dataclass(frozen=True)
class Labels(Reference):
    """Each of its answers has a `label`, which is a number, and the name of that `class`."""

    min_accuracy: float = 0.0

    @property
    def share(self) -> Share:
        return Share("accuracy", self.min_accuracy, "min_accuracy", "get their label")

    def differences(self, sample: int, answer: Answer) -> dict[str, Difference | None]:
        flaws = {name: flaw for name, row in answer.items() if (flaw := flaw_of(row))}
        if flaws:
            return {name: Difference.of_flaw(flaw) for name, flaw in flaws.items()}
        classes = {name: one for name in answer if (one := _class_in(name, answer)) is not None}
        if not classes and len(answer) > 1 and all(type(row) is float for row in answer.values()):
            classes = {"the best key": _top(answer)}  # as TorchServe answers
        if len(classes) != 1:
            problem = (
                f"may be the class, but so may {', '.join(list(classes)[1:]):.200}; use fetch"
                if classes
                else "is no class: that is a number, a name or scores. Choose one with fetch"
            )
            return {next(iter(classes or answer)): Difference(problem, ratio=inf, malformed=True)}
        ((name, got),) = classes.items()
        label, true = int(self.answers[sample]["label"]), self.answers[sample]["class"]
        if _plain(got) == _plain(true) if isinstance(got, str) else got == label:
            return {name: Difference()}
        return {name: Difference(f"says {got!r:.80}, but the label is {label} ({true})", ratio=inf)}

    def owner(self, sample: int, answer: Answer) -> None:
        """Many samples share a label, so a wrong one is nobody's in particular."""

    def commonest_share(self) -> float:
        """Returns the accuracy of a server that always gives the same class."""
        return max(Counter(one["label"] for one in self.answers).values()) / len(self.answers)


def _class_in(name: str, answer: Answer) -> int | str | None:
    row = answer[name]
    if scores := scores_in(row, ordered=holds_ids(name, answer)):
        return _top(scores)
    value = as_json(row)
    while type(value) is list and len(value) == 1:
        (value,) = value
    if type(value) is dict and len(value) > 1 and {*map(type, value.values())} == {float}:
        return _top(value)
    return value if type(value) in (int, str) else None


def _top(scores: Scores) -> int | str:
    top: int | str = best(scores, 1)[0]
    return "every class alike" if len({*scores.values()}) == 1 < len(scores) else top


def _plain(name: str) -> str:
    return name.replace("_", " ").strip().casefold()
