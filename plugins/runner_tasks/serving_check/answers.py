"""Holds every row that a server returns against the truth, and keeps the figures of that."""

import json
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from math import ceil, log10
from pathlib import Path

from runner import Failed
from runner_tasks.serving.client import Client
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.feeds.samples import batch_at
from runner_tasks.serving.scheme import Outputs, Sample
from runner_tasks.serving.service import Target
from runner_tasks.serving.truth.compare import Difference, as_json
from runner_tasks.serving.truth.form import is_blank_text, says_nothing
from runner_tasks.serving.truth.labels import Labels
from runner_tasks.serving.truth.reference import (
    EMPTY,
    SAY_NOTHING,
    Answer,
    Reference,
    Share,
    answers_in,
)
from runner_tasks.serving_check.checklist import Unverified

Reply = tuple[int, Outputs]
"""Where a batch starts in the data set, and the answer to it."""
Replies = Generator[Reply, None, None]

_BINS_PER_DECADE, _DECADES = 2, 6


class ErrorStats:
    """The errors of all the rows that a run compared with its truth."""

    def __init__(self) -> None:
        self.largest: float | None = None
        self.lowest: dict[str, float] = {}
        """Of `top1`, `accuracy` and `min_cosine`, the lowest in any check."""
        self._bins = Counter[int]()

    def lower(self, metric: str, value: float) -> None:
        self.lowest[metric] = min(value, self.lowest.get(metric, value))

    def add(self, difference: Difference) -> None:
        if difference.cosine is not None:
            self.lower("min_cosine", difference.cosine)
        if not difference.malformed:
            self.largest = max(self.largest or 0.0, difference.error)
        ratio = min(max(difference.ratio, 10.0**-_DECADES), 10.0**_DECADES)
        self._bins[ceil(_BINS_PER_DECADE * log10(ratio))] += 1

    def histogram(self) -> Iterator[dict[str, float]]:
        """Yields bins of the rows' errors as multiples of the tolerance, from both sides of 1."""
        for number in range(min(-2, *self._bins), max(2, *self._bins) + 1):
            low, middle, high = (10 ** ((number - n) / _BINS_PER_DECADE) for n in (1, 0.5, 0))
            edges = {"ratio": middle, "from": low, "to": high}
            counts = {"within": 0, "over": 0} | {
                "over" if number > 0 else "within": self._bins[number]
            }
            yield {name: float(f"{edge:.3g}") for name, edge in edges.items()} | counts


def judge(replies: Iterable[Reply], reference: Reference, samples: int, stats: ErrorStats) -> str:
    """Returns the evidence that the replies are right. Raises Failed, or Unverified."""
    rows = wrong = 0
    first: tuple[int, Answer] | None = None
    first_malformed: tuple[int, Answer] | None = None
    seen, missed, silent = set[int](), set[int](), set[int]()
    findings = _Findings(reference, stats)
    for start, outputs in replies:
        for index, answer in enumerate(answers_in(outputs), start):
            sample, rows = index % samples, rows + 1
            seen.add(sample)
            problems = findings.add(differences := reference.differences(sample, answer))
            if problems:
                wrong, first = wrong + 1, first or (sample, answer)
                missed.add(sample)
            if any(problem.malformed for problem in problems):
                first_malformed = first_malformed or (sample, answer)
            if reference.generated and not problems:
                _check_arguments(sample, answer, differences)
                truth = reference.answers[sample] if reference.answers else answer
                silent |= {sample} if says_nothing(truth) else set()
        if reference.lacks_content(outputs):
            raise Failed(f"the reply to sample {start + 1} {EMPTY}")
    evidence, share = [f"{rows} {'row' if rows == 1 else 'rows'}"], reference.share
    if case := first_malformed if share else first:
        raise Failed(f"{reference.evidence(*case)} ({wrong} of {rows} rows)")
    if share:
        example = reference.evidence(*first) if first else ""
        evidence.append(_judge_share(share, len(seen) - len(missed), len(seen), example, stats))
    evidence += findings.clauses()
    _check_something_was_said(reference, seen, silent, "; ".join(evidence))
    return "; ".join(evidence)


def _check_something_was_said(
    reference: Reference, seen: set[int], silent: set[int], evidence: str
) -> None:
    if silent and (reference.answers or silent == seen):
        whose = "the truth's answers" if reference.answers else "the answers"
        count = f"{len(silent)} of {len(seen)} samples"
        raise Unverified(f"{count} are not judged: {whose} {SAY_NOTHING} ({evidence})")
    if reference.answers and seen and all(is_blank_text(reference.answers[n]) for n in seen):
        raise Unverified("the truth's text is empty for every sample, which proves nothing")


def _judge_share(share: Share, right: int, samples: int, example: str, stats: ErrorStats) -> str:
    stats.lower(share.metric, right / samples)
    agreement = f"{right} of {samples} samples {share.right}"
    if right / samples < share.least:
        raise Failed(f"only {agreement}, under {share}; {example}")
    if not share.least:
        raise Unverified(f"{agreement}, but no {share.key} says how many must")
    return agreement


def _check_arguments(sample: int, answer: Answer, found: Mapping[str, Difference | None]) -> None:
    """Fails a tool call that no program could carry out, where no truth has spoken for it."""
    if found.get("tool_calls") or answer.get("finish_reason", "length") == "length":
        return
    for call in answer.get("tool_calls", ()):
        if isinstance(call["arguments"], str):
            raise Failed(
                f"sample {sample + 1} calls {call['name']!r:.80} with arguments that are no JSON "
                f"object: {call['arguments']!r:.200}"
            )


class _Findings:
    """What one check has seen of each output."""

    def __init__(self, reference: Reference, stats: ErrorStats) -> None:
        self._reference, self._stats = reference, stats
        self._errors: dict[str, float | None] = {}
        self._cosines: dict[str, float] = {}

    def add(self, differences: Mapping[str, Difference | None]) -> list[Difference]:
        """Notes an answer's differences, here and in the run's figures. Returns its problems."""
        for name, difference in differences.items():
            if difference is None:
                self._errors.setdefault(name, None)
            elif not isinstance(self._reference, Labels):
                self._errors[name] = max(self._errors.get(name) or 0.0, difference.error)
                self._stats.add(difference)
                if difference.cosine is not None:
                    self._cosines[name] = min(self._cosines.get(name, 1), difference.cosine)
        return [one for one in differences.values() if one and one.problem]

    def clauses(self) -> list[str]:
        return [f"{name} {self._clause(name)}" for name in list(self._errors)[:10]]

    def _clause(self, name: str) -> str:
        generated = self._reference.generated
        if (error := self._errors[name]) is None:
            why = ", as the truth lacks it" * bool(self._reference.answers)
            return f"not compared{why}" if generated else "finite, not compared"
        if name in self._cosines:
            return f"has a cosine of at least {self._cosines[name]:.5g}"
        return "equal" if generated and not error else f"off by at most {error:.3g}"


def replies_of(
    client: Client,
    target: Target,
    samples: Sequence[Sample],
    size: int,
    update: Callable[[float], None],
) -> Replies:
    for start in range(0, len(samples), size):
        update(start)
        try:
            yield start, client.predict(target, batch_at(samples, start, size), start)
        except Fault as fault:
            raise failure(fault, start) from None


def recorded(replies: Iterable[Reply], samples: int, path: Path) -> Replies:
    """Passes the replies on, and writes each sample's answer. It leaves all of them or no file."""
    whole = False
    try:
        with path.open("w", encoding="utf-8") as file:
            for start, outputs in replies:
                yield start, outputs
                for answer in answers_in(outputs)[: samples - start]:
                    file.write(f"{json.dumps(as_json(answer), default=str)}\n")
        whole = True
    finally:
        if not whole:
            path.unlink()


def failure(fault: Fault, start: int) -> Failed:
    return Failed(
        f"{fault} (in the batch that starts at sample {start + 1})" if start else str(fault)
    )
