"""Sends requests when they are due, and counts their latency from then."""

import asyncio
import signal
from array import array
from collections.abc import Iterator, Sequence
from math import ceil, inf
from time import monotonic

from runner_tasks.serving.fault import Fault
from runner_tasks.serving_bench.generator.lines import Line, Meter
from runner_tasks.serving_bench.generator.orders import Open, Place
from runner_tasks.serving_bench.generator.schedule import due_times

_SHORTEST_ALARM_S = 50e-6
_LONGEST_BURST = 64  # However far behind the sends are, replies and orders get their turn.


class OpenLoop:
    """The event loop's timers count in milliseconds, so an interval timer wakes this one."""

    def __init__(
        self, load: Open, meters: Sequence[Meter], place: Place, start: float, timeout: float
    ) -> None:
        self.send_delays = array("d")
        self.held_back = False
        self.end = start + load.duration
        """Of the schedule. Requests that are overdue by then still go."""
        self._timeout, self._alarm = timeout, inf
        self._overdue = Fault("not_sent", f"it could not be sent within {timeout:g} s of its time")
        streams = place.among * len(meters)
        self._most_lines = ceil(load.max_in_flight / streams)
        self._streams: dict[Meter, _Stream] = {}
        for number, meter in enumerate(meters):
            times = due_times(load, Place(place.index * len(meters) + number, streams))
            self._streams[meter] = _Stream(meter, (start + time for time in times))

    def begin(self) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGALRM, self._wake)
        self._wake()

    def stop(self) -> None:
        self.end = min(self.end, monotonic())
        for stream in self._streams.values():
            stream.due = inf

    def has_more(self, now: float) -> bool:
        return now < self.end or any(stream.due < inf for stream in self._streams.values())

    def _wake(self) -> None:
        self._alarm = inf
        for stream in self._streams.values():
            self._send_due(stream)

    def _freed(self, line: Line) -> None:
        stream = self._streams[line.meter]
        stream.idle.append(line)
        self._send_due(stream)

    def _send_due(self, stream: "_Stream") -> None:
        for _ in range(_LONGEST_BURST):
            if stream.due > (now := monotonic()):
                break
            if now - stream.due > self._timeout:
                stream.meter.count(self._overdue)
            elif line := self._free_line(stream):
                self.send_delays.append(now - stream.due)
                line.send(stream.due, now)
            else:
                self.held_back = True
                return
            stream.due = next(stream.times, inf)
        if stream.due < self._alarm:
            self._alarm = stream.due
            signal.setitimer(signal.ITIMER_REAL, max(stream.due - now, _SHORTEST_ALARM_S))

    def _free_line(self, stream: "_Stream") -> Line | None:
        """The one used last, so that no more connections stay open than the load needs."""
        if stream.idle:
            return stream.idle.pop()
        if stream.lines == self._most_lines:
            return None
        stream.lines += 1
        return stream.meter.line(stream.lines - 1, self._freed)


class _Stream:
    """One endpoint's schedule. What is overdue stays in the iterator, so it takes no memory."""

    def __init__(self, meter: Meter, times: Iterator[float]) -> None:
        self.meter, self.times = meter, times
        self.due = next(times, inf)
        self.idle: list[Line] = []
        self.lines = 0
