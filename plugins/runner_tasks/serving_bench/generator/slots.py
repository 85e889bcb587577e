"""Sends an endpoint's requests through slots, one at a time in each, and checks the replies."""

import asyncio
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from math import inf
from time import monotonic
from typing import Any

from runner_tasks.serving.fault import Fault, Kind, timed_out
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.scheme import AnnotatedSample, OutputsWithUsage
from runner_tasks.serving.transports import transport_to
from runner_tasks.serving.transports.body import TimedBody
from runner_tasks.serving_bench.generator.checker import Checker
from runner_tasks.serving_bench.generator.messages import (
    Batch,
    EndpointReport,
    ErrorCount,
    Workload,
)
from runner_tasks.serving_bench.generator.usage import UsageLog

# A port that refuses at once would otherwise take the worker's CPU from the other endpoints.
_REST_S = 0.01
_MOST_KEPT, _LONGEST_KEPT = 2048, 4096


class Sender:
    """One endpoint's requests and replies. Its slots and connections outlast a load."""

    def __init__(self, workload: Workload, batches: Iterable[Batch]) -> None:
        self.workload = workload
        self.transport = transport_to(workload.endpoint, workload.transport, workload.headers)
        frames = [(start, self.transport.frame(one)) for start, one in batches]
        self.upcoming: Iterator[tuple[int, Any]] = cycle(frames)
        self.later_turns = deque[tuple[int, int, AnnotatedSample, Any]]()
        """Requests that continue a conversation: its sample, the turn, the request, its frame."""
        self.slots: list[Slot] = []
        self.unchecked: list[tuple[bytes, int, float, float]] = []
        """Replies, each with its batch's start, when it was due and when it came."""
        self.last_good = 0.0
        self.checker = Checker(workload.reference, workload.rows)
        self._passed: dict[int, bytes] = {}
        """For some batches, a reply that was right. The same bytes are right again."""
        self._start_tick()

    def _start_tick(self) -> None:
        self._latencies: list[float] = []
        self._samples: list[int] = []
        self._due: list[float] = []
        self._usage = UsageLog()
        self._errors: dict[str, ErrorCount] = {}
        self._failures: list[tuple[Kind, int, float, float]] = []
        self.checker.misses = 0

    def slot(self, number: int, freed: Callable[["Slot"], None]) -> "Slot":
        """Returns a slot, which will call `freed` whenever it can take another request."""
        if number == len(self.slots):
            self.slots.append((ConversationSlot if self.workload.conversations else Slot)(self))
        self.slots[number].freed = freed
        return self.slots[number]

    def count(self, fault: Fault, start: int, due: float, now: float) -> None:
        if fault.kind not in self._errors:
            self._errors[fault.kind] = ErrorCount(0, fault.message)
        self._errors[fault.kind].count += 1
        self._failures.append((fault.kind, start, due, now))

    def check(self, turn: int = 1) -> None:
        """Checks the replies of one turn of the event loop, which is faster than one by one."""
        passed, latencies, samples, dues = self._passed, self._latencies, self._samples, self._due
        for body, start, due, came in self.unchecked:
            if passed.get(start) == body or self._is_good(body, start, due, came, turn):
                latencies.append(came - due)
                samples.append(start)
                dues.append(due)
                self.last_good = came
        self.unchecked.clear()

    def _is_good(self, body: bytes, start: int, due: float, came: float, turn: int) -> bool:
        workload, checker = self.workload, self.checker
        misses = checker.misses
        try:
            outputs = read_reply(
                workload.decode, body, workload.rows, workload.model, workload.advice
            )
            checker.check(start, outputs)
        except Fault as fault:
            self.count(fault, start, due, came)
            return False
        if type(outputs) is OutputsWithUsage:
            asked = workload.asked_tokens.get(start, 0)
            self._usage.add(outputs.usage, body, due, came, asked, turn, len(self._latencies))
        elif (
            len(self._passed) < _MOST_KEPT
            and len(body) <= _LONGEST_KEPT
            and checker.misses == misses
        ):
            self._passed[start] = body
        return True

    def read(self) -> EndpointReport:
        """Returns all that has happened since the last call."""
        self.check()
        report = EndpointReport(
            array("d", self._latencies),
            self._errors,
            self._usage.rows,
            self.checker.misses,
            array("q", self._samples),
            array("d", self._due),
            self._usage.gaps,
            self._failures,
        )
        self._start_tick()
        return report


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
        self.sender.count(fault, self.start, self.due, monotonic())
        self.sent = inf
        if fault.kind == "connect":
            self._rest = self._events.call_later(_REST_S, self.freed, self)
        else:
            self.freed(self)


class ConversationSlot(Slot):
    """Sends a conversation's next turn, if one is waiting, before it begins another."""

    _turn = 1
    _request: AnnotatedSample | None = None

    def send(self, due: float, now: float) -> None:
        sender = self.sender
        if sender.later_turns:
            self.due, self.sent = due, now
            self.start, self._turn, self._request, frame = sender.later_turns.popleft()
            self.connection.send(frame)
        else:
            super().send(due, now)
            self._turn, self._request = 1, sender.workload.conversations.get(self.start)

    def _replied(self, body: bytes) -> None:
        sender, workload = self.sender, self.sender.workload
        came = body.times[-1] if type(body) is TimedBody else monotonic()
        sender.unchecked.append((body, self.start, self.due, came))
        sender.check(self._turn)
        is_good = sender.last_good == came  # A conversation ends with its first error.
        if is_good and self._request and self._request.later_turns and workload.encode:
            request = self._request.next_turn(workload.decode(body)["text"][0])
            frame = sender.transport.frame(workload.encode(workload.model, [request]))
            sender.later_turns.append((self.start, self._turn + 1, request, frame))
        self.sent = inf
        self.freed(self)
