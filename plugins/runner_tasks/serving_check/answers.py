"""Holds every row that a server returns against the truth, and keeps the figures of that."""

import json
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from math import ceil, log10
from pathlib import Path

from runner import Failed
from runner_tasks.serving.client import Client
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.feeds.samples import batch_at
from runner_tasks.serving.scheme import Outputs, Sample
from runner_tasks.serving.service import Target
from runner_tasks.serving.truth.compare import Difference, as_json
from runner_tasks.serving.truth.reference import EMPTY, Answer, Reference, answers_in

Reply = tuple[int, Outputs]
"""Where a batch starts in the data set, and the answer to it."""
Replies = Generator[Reply, None, None]

_BINS_PER_DECADE, _DECADES = 2, 6


class ErrorStats:
    """The errors of all the rows that a run compared with its truth."""

    def __init__(self) -> None:
        self.largest: float | None = None
        self.top1: float | None = None
        """The lowest share of any check."""
        self._bins = Counter[int]()

    def add(self, difference: Difference) -> None:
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
    """Returns the evidence that the replies are right, or raises Failed with a wrong row."""
    rows = wrong = 0
    first: tuple[int, Answer] | None = None
    first_malformed: tuple[int, Answer] | None = None
    seen, missed = set[int](), set[int]()
    errors: dict[str, float | None] = {}
    for start, outputs in replies:
        for index, answer in enumerate(answers_in(outputs), start):
            sample, rows = index % samples, rows + 1
            seen.add(sample)
            problems = _note(reference.differences(sample, answer), errors, stats)
            if problems:
                wrong, first = wrong + 1, first or (sample, answer)
                missed.add(sample)
            if any(problem.malformed for problem in problems):
                first_malformed = first_malformed or (sample, answer)
        if reference.lacks_content(outputs):
            raise Failed(f"the reply to sample {start + 1} {EMPTY}")
    counted = f"{rows} {'row' if rows == 1 else 'rows'}"
    least = reference.tolerance.top1 if reference.answers else None
    if case := first_malformed if least else first:
        raise Failed(f"{reference.evidence(*case)} ({wrong} of {rows} rows)")
    if least:
        share = (len(seen) - len(missed)) / len(seen)
        stats.top1 = min(share, 1 if stats.top1 is None else stats.top1)
        agreement = f"{len(seen) - len(missed)} of {len(seen)} samples have the truth's top-1"
        if first and share < least:
            raise Failed(f"only {agreement}, under top1={least:g}; {reference.evidence(*first)}")
        counted += f"; {agreement}"
    found = [
        f"{name} finite, not compared" if error is None else f"{name} off by at most {error:.3g}"
        for name, error in list(errors.items())[:10]
    ]
    return "; ".join([counted, *found])


def _note(
    differences: dict[str, Difference | None], errors: dict[str, float | None], stats: ErrorStats
) -> list[Difference]:
    """Updates the largest error of each output and the run's figures. Returns the problems."""
    for name, difference in differences.items():
        if difference is None:
            errors.setdefault(name, None)
        else:
            errors[name] = max(errors.get(name) or 0.0, difference.error)
            stats.add(difference)
    return [one for one in differences.values() if one and one.problem]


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
