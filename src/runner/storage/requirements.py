"""The grammar of `require` and `ls --where`: NAME, a comparison, and a number or the baseline."""

import math
import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from runner.errors import Refused, nearest
from runner.storage.extremes import split_extreme
from runner.storage.record import Record, RecordedRequirement
from runner.task.outputs import Metric

MAX_LENGTH = 500

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}
_UNSIGNED = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?"
_NUMBER = re.compile(rf"[-+]?{_UNSIGNED}", re.IGNORECASE)
_BASELINE = re.compile(rf"baseline(?:\s*([-+])\s*({_UNSIGNED})\s*(%?))?", re.IGNORECASE)
_SIDES = re.compile(r"([^<>=!\s][^<>=!]*)(<=|>=|==|<|>)([^<>=].*)")


@dataclass(frozen=True)
class Requirement:
    text: str
    metric: str
    comparison: str
    number: int | float
    """The bound or, while `uses_baseline`, what is added to the baseline's value."""
    uses_baseline: bool = False
    percent: bool = False

    def against(self, baseline: Record | None) -> "Requirement":
        """Returns this requirement with its bound worked out from the baseline's metric."""
        if not self.uses_baseline:
            return self
        if baseline is None:
            raise Refused(f"{self.text} needs a run to compare with; add baseline=TASK/v0003")
        if (measured := baseline.metric(self.metric)) is None:
            advice = _advice(self.metric, baseline.metrics)
            raise Refused(f"the baseline {baseline.name} has no metric {self.metric!r}; {advice}")
        # In decimal, as typed: in binary, 0.3 would miss `>=baseline+0.1` of 0.2.
        value, offset = Fraction(repr(measured)), Fraction(repr(self.number))
        bound = value + (offset * abs(value) / 100 if self.percent else offset)
        if abs(bound) > 1e308:
            raise Refused(f"the bound of {self.text} is too large for a number")
        number = int(bound) if bound.denominator == 1 and abs(bound) < 2**63 else float(bound)
        return replace(self, number=number, uses_baseline=False, percent=False)

    def is_met(self, value: float | None) -> bool:
        return value is not None and bool(COMPARISONS[self.comparison](value, self.number))


def as_number(value: object) -> int | float | None:
    """Returns a finite number, also from text such as "1e-3", and None for anything else."""
    if type(value) is float:  # a search asks this of every run
        return value if math.isfinite(value) else None
    if isinstance(value, str) and len(value) <= MAX_LENGTH and _NUMBER.fullmatch(value):
        value = int(value) if value.lstrip("+-").isdecimal() and len(value) < 20 else float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if isinstance(value, int) or math.isfinite(value) else None


def split_comparison(text: str) -> tuple[str, str, str]:
    """Returns the name, the comparison and the right side."""
    if len(text) > MAX_LENGTH:
        raise Refused(f"a condition can have {MAX_LENGTH} characters; shorten {text[:30]!r}...")
    if not (match := _SIDES.fullmatch(text.strip())):
        raise Refused(
            f"can't read the condition {text!r}; write a name, one of < <= > >= ==, and a number, "
            "in quotes so that the shell leaves it whole: 'accuracy>=0.9'"
        )
    return match[1].strip(), match[2], match[3].strip()


def parse_requirement(text: str) -> Requirement:
    metric, comparison, right = split_comparison(text)
    if (number := as_number(right)) is not None:
        return Requirement(text.strip(), metric, comparison, number)
    if match := _BASELINE.fullmatch(right):
        sign, offset, percent = match.groups("")
        if (number := as_number(sign + offset or "0")) is not None:
            return Requirement(text.strip(), metric, comparison, number, True, bool(percent))
    raise Refused(
        f"can't read the condition {text!r}; its right side must be one number, baseline, "
        "baseline+10% or baseline-0.5"
    )


def bound_requirements(
    texts: Iterable[str], baseline: Record | None, declared: Mapping[str, Metric]
) -> list[Requirement]:
    """Returns the requirements with their bounds, or refuses any that could never be checked."""
    requirements = [parse_requirement(text) for text in texts]
    for each in requirements:
        if declared and not {each.metric, split_extreme(each.metric)[1]} & declared.keys():
            advice = _advice(each.metric, declared)
            raise Refused(f"{each.text}: the task has no metric {each.metric!r}; {advice}")
    return [each.against(baseline) for each in requirements]


def check_requirements(
    bound: Iterable[Requirement], metrics: Mapping[str, int | float]
) -> list[RecordedRequirement]:
    return [
        {
            "text": each.text,
            "value": metrics.get(each.metric),
            "bound": each.number,
            "met": each.is_met(metrics.get(each.metric)),
        }
        for each in bound
    ]


def unmet_message(checked: Iterable[RecordedRequirement]) -> str | None:
    """Returns a line for each requirement that was missed, or None if all were met."""
    missed = (each for each in checked if not each["met"])
    return "\n".join(f"{each['text']} is not met: {outcome_of(each)}" for each in missed) or None


def outcome_of(checked: RecordedRequirement) -> str:
    """Returns the measured value beside its bound, with enough digits to tell them apart."""
    value, bound = checked["value"], checked["bound"]
    if value is None:
        return f"the run has no such metric (the bound is {bound})"
    short = [each if isinstance(each, int) else float(f"{each:.6g}") for each in (value, bound)]
    value, bound = short if short[0] != short[1] else (value, bound)
    return f"the value is {value} and the bound is {bound}"


def _advice(name: str, known: Iterable[str]) -> str:
    return nearest(name, known, f"it has {', '.join(known) or 'none'}")
