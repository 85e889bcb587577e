"""Lines, each carrying one request at a time, and the meter of an endpoint's replies."""

import asyncio
from array import array
from collections.abc import Callable
from itertools import cycle
from math import inf
from time import monotonic

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.transports import transport_to
from runner_tasks.serving_bench.generator.orders import Errors, Reading, Route

# A port that refuses at once would otherwise take the worker's CPU from the other endpoints.
_REST_S = 0.01


class Meter:
    """One endpoint. Its lines, and so its connections, last from one load to the next."""

    def __init__(self, route: Route) -> None:
        self.transport = transport_to(route.endpoint, route.transport, route.headers)
        self._route = route
        frames = []
        while route.requests:  # Emptied as it goes, so that the bytes are never held twice.
            frames.append(self.transport.frame(route.requests.pop()))
        self.upcoming = cycle(reversed(frames))
        self.lines: list[Line] = []
        self.unchecked: list[tuple[bytes, float, float]] = []
        """Replies, with when each was due and when it came."""
        self.last_good = 0.0
        self._latencies = array("d")
        self._errors: dict[str, Errors] = {}

    def line(self, number: int, freed: Callable[["Line"], None]) -> "Line":
        """`freed` is called whenever the line can take another request."""
        if number == len(self.lines):
            self.lines.append(Line(self))
        self.lines[number].freed = freed
        return self.lines[number]

    def count(self, fault: Fault) -> None:
        if fault.kind not in self._errors:
            self._errors[fault.kind] = Errors(0, fault.message)
        self._errors[fault.kind].count += 1

    def check(self) -> None:
        """Runs once a turn of the event loop: replies decode faster with no system call between."""
        decode, rows, model = self._route.decode, self._route.rows, self._route.model
        for body, due, came in self.unchecked:
            try:
                read_reply(decode, body, rows, model)
            except Fault as fault:
                self.count(fault)
            else:
                self._latencies.append(came - due)
                self.last_good = came
        self.unchecked.clear()

    def read(self) -> Reading:
        """All that has happened since the last call."""
        self.check()
        reading = Reading(self._latencies, self._errors)
        self._latencies, self._errors = array("d"), {}
        return reading


class Line:
    freed: Callable[["Line"], None]

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.connection = meter.transport.connection(self._replied, self._failed)
        self.due = 0.0
        """When the request's latency began."""
        self.sent = inf
        """When it really went; infinite while no request is in flight."""
        self._events = asyncio.get_running_loop()
        self._rest: asyncio.TimerHandle | None = None

    def send(self, due: float, now: float) -> None:
        self.due = due
        self.sent = now
        self.connection.send(next(self.meter.upcoming))

    def time_out(self, timeout: float) -> None:
        self.connection.abandon()
        self._failed(Fault("timeout", f"no reply within {timeout:g} s"))

    def release(self) -> bool:
        """Ends the line's part in a load. Returns whether that cost a request in flight."""
        if self._rest:
            self._rest.cancel()
        in_flight, self.sent = self.sent < inf, inf
        if in_flight:
            self.connection.abandon()
        return in_flight

    def _replied(self, body: bytes) -> None:
        unchecked = self.meter.unchecked
        if not unchecked:
            self._events.call_soon(self.meter.check)
        unchecked.append((body, self.due, monotonic()))
        self.sent = inf
        self.freed(self)

    def _failed(self, fault: Fault) -> None:
        self.meter.count(fault)
        self.sent = inf
        if fault.kind == "connect":
            self._rest = self._events.call_later(_REST_S, self.freed, self)
        else:
            self.freed(self)
