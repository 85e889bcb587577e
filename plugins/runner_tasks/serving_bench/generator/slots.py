"""Sends an endpoint's requests through slots, one at a time in each, and checks the replies."""

import asyncio
from array import array
from collections.abc import Callable
from itertools import cycle
from math import inf
from time import monotonic

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.transports import transport_to
from runner_tasks.serving_bench.generator.messages import EndpointReport, ErrorCount, Workload

# A port that refuses at once would otherwise take the worker's CPU from the other endpoints.
_REST_S = 0.01


class Sender:
    """One endpoint's requests and replies. Its slots and connections outlast a load."""

    def __init__(self, workload: Workload) -> None:
        self.transport = transport_to(workload.endpoint, workload.transport, workload.headers)
        self._workload = workload
        frames = []
        while workload.requests:  # Emptied as it goes, so that the bytes are never held twice.
            frames.append(self.transport.frame(workload.requests.pop()))
        self.upcoming = cycle(reversed(frames))
        self.slots: list[Slot] = []
        self.unchecked: list[tuple[bytes, float, float]] = []
        """Replies, with when each was due and when it came."""
        self.last_good = 0.0
        self._latencies = array("d")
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
        decode, rows, model = self._workload.decode, self._workload.rows, self._workload.model
        for body, due, came in self.unchecked:
            try:
                read_reply(decode, body, rows, model)
            except Fault as fault:
                self.count(fault)
            else:
                self._latencies.append(came - due)
                self.last_good = came
        self.unchecked.clear()

    def read(self) -> EndpointReport:
        """Returns all that has happened since the last call."""
        self.check()
        reading = EndpointReport(self._latencies, self._errors)
        self._latencies, self._errors = array("d"), {}
        return reading


class Slot:
    """A connection, and the times of its request in flight."""

    freed: Callable[["Slot"], None]

    def __init__(self, sender: Sender) -> None:
        self.sender = sender
        self.connection = sender.transport.connection(self._replied, self._failed)
        self.due = 0.0
        """When the request's latency began."""
        self.sent = inf
        """When it really went; infinite while no request is in flight."""
        self._events = asyncio.get_running_loop()
        self._rest: asyncio.TimerHandle | None = None

    def send(self, due: float, now: float) -> None:
        self.due = due
        self.sent = now
        self.connection.send(next(self.sender.upcoming))

    def time_out(self, timeout: float) -> None:
        self.connection.abandon()
        self._failed(Fault("timeout", f"no reply within {timeout:g} s"))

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
        unchecked.append((body, self.due, monotonic()))
        self.sent = inf
        self.freed(self)

    def _failed(self, fault: Fault) -> None:
        self.sender.count(fault)
        self.sent = inf
        if fault.kind == "connect":
            self._rest = self._events.call_later(_REST_S, self.freed, self)
        else:
            self.freed(self)
