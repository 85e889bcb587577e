"""The concurrent check: with different samples in flight, each must get its own answer."""

import asyncio
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from typing import Any

import numpy as np

from runner import Failed
from runner_tasks.serving.client import Client
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.feeds.lazy import LazySequence
from runner_tasks.serving.scheme import Outputs, Request, Sample
from runner_tasks.serving.service import Target
from runner_tasks.serving.truth.compare import Difference, numbers_in
from runner_tasks.serving.truth.form import says_nothing
from runner_tasks.serving.truth.reference import Answer, Reference, answers_in
from runner_tasks.serving_check.answers import ErrorStats, judge
from runner_tasks.serving_check.checklist import Unverified

SAMPLES_SEARCHED = 1000
_REQUESTS = 600  # A fault in one request of 50 escapes these once in 180,000 runs.
_DISTINCT = 64
_MOST_BYTES = 128 * 2**20
_BUSY_PAUSE_S = 0.02
_ROUNDING = 0.02
"""How far batching may move a number, as a share of the largest in its row. BF16 comes near it."""


@dataclass
class _Burst:
    bodies: list[tuple[int, bytes]] = field(default_factory=list)
    faults: list[tuple[int, Fault]] = field(default_factory=list)
    busy: int = 0
    size: int = 0


class ConcurrentCheck:
    def __init__(
        self,
        client: Client,
        target: Target,
        samples: Sequence[Sample],
        concurrency: int,
        seconds: float,
    ) -> None:
        self._client, self._target, self._samples = client, target, samples
        self._concurrency, self._seconds = concurrency, seconds
        self._requests = dict(islice(self._distinct_requests(), max(_DISTINCT, concurrency)))

    def against_truth(self, truth: Reference, stats: ErrorStats) -> str:
        replies, summary = self._burst()
        evidence = judge(replies, truth, len(self._samples), stats)
        self._require_distinct(truth, summary)
        return f"{summary}; {evidence.partition('; ')[2]}"

    def against_itself(self, known: Mapping[int, Answer], rules: Reference) -> str:
        """Holds each answer against that of its sample when sent alone; `known` has some."""
        alone = {sample: known.get(sample) or self._ask(sample) for sample in self._requests}
        replies, summary = self._burst()
        judge(replies, rules, len(self._samples), ErrorStats())
        answers = [(sample, answers_in(outputs)[0]) for sample, outputs in replies]
        varying = self._unrepeatable(answers, self._reference(alone, rules))
        if varying and rules.generated:  # How a reply ends depends on what it says.
            alone = {n: _without(one, {"finish_reason"}) for n, one in alone.items()}
        doubt = (
            f"{' and '.join(sorted(varying))} can't be judged, as it differs when asked alone too"
        )
        alone = {n: _without(one, varying) for n, one in alone.items()}
        if not any(alone.values()) or (rules.generated and all(map(says_nothing, alone.values()))):
            advice = "; set parameters.temperature=0" * rules.generated
            raise Unverified(f"{summary}, but {doubt}{advice}")
        reference = self._reference(alone, rules)
        notes = [_judge_against_alone(answers, reference), *[doubt] * bool(varying)]
        self._require_distinct(reference, summary)
        return "; ".join([summary, *notes])

    def _distinct_requests(self) -> Iterator[tuple[int, Request]]:
        seen, size = set[bytes | None](), 0
        for index, sample in enumerate(islice(self._samples, SAMPLES_SEARCHED)):
            if (request := self._target.encode([sample], index)).body not in seen:
                seen.add(request.body)
                yield index, request
                if (size := size + len(request.body or b"")) > _MOST_BYTES and len(seen) > 1:
                    return

    def _reference(self, alone: Mapping[int, Answer], rules: Reference) -> Reference:
        return replace(rules, answers=LazySequence(max(alone) + 1, lambda n: alone.get(n, {})))

    def _require_distinct(self, reference: Reference, summary: str) -> None:
        sent = [reference.answers[sample] for sample in self._requests]
        if not replace(reference, answers=sent).tells_apart():
            raise Unverified(
                f"{summary}, but a mix-up would not show; send samples whose answers differ"
            )

    def _burst(self) -> tuple[list[tuple[int, Outputs]], str]:
        """Returns the replies and a summary of the requests. Raises Failed if any failed."""
        burst = self._client.wait(self._send_all())
        replies = []
        for sample, body in burst.bodies:
            try:
                replies.append((sample, self._target.read(body, 1)))
            except Fault as fault:
                burst.faults.append((sample, fault))
        sent = len(replies) + len(burst.faults) + burst.busy
        summary = f"{sent} requests, {self._concurrency} at a time"
        if burst.faults:
            sample, first = burst.faults[0]
            raise Failed(f"sample {sample + 1}: {first} ({len(burst.faults)} failed of {summary})")
        if burst.busy:
            summary += f", {burst.busy} turned away as too many and not judged"
        if len(replies) < self._concurrency:
            raise Unverified(f"{summary}, which leaves too few; lower concurrency")
        return replies, summary

    async def _send_all(self) -> _Burst:
        """Only collects the replies, so that the requests follow each other closely."""
        burst, upcoming = _Burst(), islice(cycle(self._requests.items()), self._most_requests())
        deadline = time.monotonic() + self._seconds

        async def caller() -> None:
            for sample, request in upcoming:
                try:
                    body = await self._client.call(self._target, request, self._concurrency)
                    burst.bodies.append((sample, body))
                    burst.size += len(body)
                except Fault as fault:
                    if not fault.is_busy:
                        return burst.faults.append((sample, fault))
                    burst.busy += 1
                    await asyncio.sleep(_BUSY_PAUSE_S)
                if burst.faults or burst.size > _MOST_BYTES or time.monotonic() > deadline:
                    break
            return None

        await asyncio.gather(*(caller() for _ in range(self._concurrency)))
        return burst

    def _most_requests(self) -> int:
        return max(_REQUESTS, 4 * self._concurrency)

    def _ask(self, sample: int) -> Answer:
        """Returns a sample's answer when it is sent alone, once the server is no longer busy."""
        for pause in (0.05, 0.2, 1.0, 2.0, 0.0):
            try:
                body = self._client.exchange(self._target, self._requests[sample])
                return answers_in(self._target.read(body, 1))[0]
            except Fault as fault:
                if not fault.is_busy:
                    raise Failed(f"sample {sample + 1}, sent alone: {fault}") from None
                time.sleep(pause)
        raise Unverified("the server stayed too busy to answer a sample alone")

    def _unrepeatable(self, answers: Sequence[tuple[int, Answer]], alone: Reference) -> set[str]:
        """Returns the outputs that differed under load, but also differ when asked alone."""
        samples: dict[str, list[int]] = {}
        for sample, answer in answers:
            for name in alone.problems(sample, answer):
                samples.setdefault(name, []).append(sample)
        if not samples:
            return set()
        # Enough tries that a difference as frequent as the rarest would show ten times.
        tries = min(10 * len(answers) // min(map(len, samples.values())), _REQUESTS)
        suspects = dict.fromkeys(sample for some in samples.values() for sample in some)
        varying, deadline = set[str](), time.monotonic() + 2 * self._seconds
        for number, sample in enumerate(islice(cycle(suspects), tries)):
            varying |= alone.problems(sample, self._ask(sample)).keys()
            if varying >= samples.keys() or (number >= 8 and time.monotonic() > deadline):
                break
        return varying


def _without(answer: Answer, names: Collection[str]) -> Answer:
    return {name: row for name, row in answer.items() if name not in names}


def _judge_against_alone(answers: Sequence[tuple[int, Answer]], alone: Reference) -> str:
    """Fails a mix-up or a large difference. Batching alone may move last digits, or a token."""
    differing = [(sample, answer) for sample, answer in answers if alone.problems(sample, answer)]
    if not differing:
        return "each answer is the one that its sample gets alone"
    count, kinds = f"{len(differing)} of {len(answers)} answers", Counter[str]()
    for sample, answer in differing:
        problems, own = alone.problems(sample, answer), alone.answers[sample]
        small = all(_is_rounding(one, own.get(name)) for name, one in problems.items())
        owned = alone.owner(sample, answer) is not None
        excused = alone.generated or alone.tolerance.top1
        if not small and (owned or not excused or any(one.malformed for one in problems.values())):
            raise Failed(f"{_evidence(alone, sample, answer)} ({count} differ)")
        kinds["owned" if owned else "small" if small else "large"] += 1
    example = _evidence(alone, *differing[0])
    missed = len({sample for sample, _ in differing}) / len({sample for sample, _ in answers})
    top1 = alone.tolerance.top1
    if kinds["owned"] == len(differing) > 2 or (top1 and 1 - missed < top1):
        raise Failed(f"{example} ({count} differ)")
    if kinds["owned"] or (kinds["large"] and not top1):
        raise Unverified(f"{count} differ under load, as a fault or batching may cause: {example}")
    return f"{count} differ from those given alone, by no more than batching explains"


def _is_rounding(difference: Difference, own: Any) -> bool:
    numbers = numbers_in(own)
    if difference.malformed or numbers is None or numbers.dtype.kind != "f":
        return False
    return 0 < difference.error <= _ROUNDING * float(np.abs(numbers).max())


def _evidence(alone: Reference, sample: int, answer: Answer) -> str:
    return alone.evidence(sample, answer).replace("but the truth", "but its answer alone")
