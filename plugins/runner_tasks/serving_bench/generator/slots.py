"""Sends an endpoint's requests through slots, one at a time in each, and checks the replies."""

import asyncio
from array import array
from collections.abc import Callable, Iterable
from itertools import cycle
from math import inf, nan
from time import monotonic

from runner_tasks.serving.fault import Fault, timed_out
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.scheme import OutputsWithUsage, Usage
from runner_tasks.serving.transports import transport_to
from runner_tasks.serving.transports.body import TimedBody
from runner_tasks.serving_bench.generator.checker import Checker
from runner_tasks.serving_bench.generator.messages import (
    Batch,
    EndpointReport,
    ErrorCount,
    Workload,
)

# A port that refuses at once would otherwise take the worker's CPU from the other endpoints.
_REST_S = 0.01


class Sender:
    """One endpoint's requests and replies. Its slots and connections outlast a load."""

    def __init__(self, workload: Workload, batches: Iterable[Batch]) -> None:
        self.workload = workload
        self.transport = transport_to(workload.endpoint, workload.transport, workload.headers)
        self.upcoming = cycle([(start, self.transport.frame(one)) for start, one in batches])
        self.slots: list[Slot] = []
        self.unchecked: list[tuple[bytes, int, float, float]] = []
        """Replies, each with its batch's start, when it was due and when it came."""
        self.last_good = 0.0
        self.checker = Checker(workload.reference, workload.rows)
        self._latencies, self._usage = array("d"), array("d")
        self._errors: dict[str, ErrorCount] = {}

    def slot(self, number: int, freed: Callable[["Slot"], None]) -> "Slot":
        """Returns a slot, which will call `freed` whenever it can take another request."""
        if number == len(self.slots):
            self.slots.append(Slot(self))
        self.slots[number].freed = freed
        return self.slots[number]

    def count(self, fault: Fault) -> None:
        if fault.kind not in self._errors:
            self._errors[fault.kind] = ErrorCount(0, fault.message)
        self._errors[fault.kind].count += 1

    def check(self) -> None:
        """Checks the replies of one turn of the event loop, which is faster than one by one."""
        workload, check_values = self.workload, self.checker.check
        decode, rows, model, advice = (
            workload.decode,
            workload.rows,
            workload.model,
            workload.advice,
        )
        for body, start, due, came in self.unchecked:
            try:
                check_values(start, outputs := read_reply(decode, body, rows, model, advice))
            except Fault as fault:
                self.count(fault)
            else:
                self._latencies.append(came - due)
                self.last_good = came
                if type(outputs) is OutputsWithUsage:
                    self._usage.extend(_usage_row(outputs.usage, body, due, came))
        self.unchecked.clear()

    def read(self) -> EndpointReport:
        """Returns all that has happened since the last call."""
        self.check()
        checker = self.checker
        report = EndpointReport(self._latencies, self._errors, self._usage, checker.top1_misses)
        self._latencies, self._errors, self._usage = array("d"), {}, array("d")
        checker.top1_misses = 0
        return report


def _usage_row(usage: Usage, body: bytes, due: float, came: float) -> list[float]:
    ttft = tpot = nan
    if usage.content_ends:
        first = last = came
        if isinstance(body, TimedBody):
            first, last = map(body.time_of, usage.content_ends)
        ttft = first - due
        if usage.output_tokens and usage.output_tokens > 1:
            tpot = (last - first) / (usage.output_tokens - 1)
    counts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens)
    return [ttft, tpot, *(nan if count is None else count for count in counts)]


class Slot:
    """A connection, and the times of its request in flight."""

    freed: Callable[["Slot"], None]

    def __init__(self, sender: Sender) -> None:
        self.sender = sender
        self.connection = sender.transport.connection(self._replied, self._failed)
        self.start = 0
        """Where the request's samples start in the data set."""
        self.due = 0.0
        """When the request's latency began."""
        self.sent = inf
        """When it really went; infinite while no request is in flight."""
        self._events = asyncio.get_running_loop()
        self._rest: asyncio.TimerHandle | None = None

    def send(self, due: float, now: float) -> None:
        self.due = due
        self.sent = now
        self.start, frame = next(self.sender.upcoming)
        self.connection.send(frame)

    def time_out(self, timeout: float) -> None:
        self.connection.abandon()
        self._failed(timed_out(timeout, self.sender.workload.reference.generated))

    def release(self) -> bool:
        """Ends the slot's part in a load. Returns whether that cost a request in flight."""
        if self._rest:
            self._rest.cancel()
        in_flight, self.sent = self.sent < inf, inf
        if in_flight:
            self.connection.abandon()
        return in_flight

    def _replied(self, body: bytes) -> None:
        unchecked = self.sender.unchecked
        if not unchecked:
            self._events.call_soon(self.sender.check)
        came = body.times[-1] if type(body) is TimedBody else monotonic()
        unchecked.append((body, self.start, self.due, came))
        self.sent = inf
        self.freed(self)

    def _failed(self, fault: Fault) -> None:
        self.sender.count(fault)
        self.sent = inf
        if fault.kind == "connect":
            self._rest = self._events.call_later(_REST_S, self.freed, self)
        else:
            self.freed(self)
