"""Keeps a number of requests in flight."""

from collections import deque
from collections.abc import Sequence
from math import ceil, inf
from time import monotonic

from runner_tasks.serving_bench.generator.lines import Line, Meter
from runner_tasks.serving_bench.generator.orders import Closed, Place


class ClosedLoop:
    """Every endpoint has equally many lines, so one that hangs can't take the others' share.

    Where that makes more lines than threads, the lines take turns.
    """

    def __init__(self, load: Closed, meters: Sequence[Meter], place: Place, start: float) -> None:
        self._threads = place.share(load.threads)
        self._left = place.share(load.requests) if load.requests else inf
        self.end = start + (load.duration or inf) if self._left else start
        """When the sending ends, as far as is known."""
        first = place.index * self._threads % len(meters)  # Not every worker at the same one.
        self._idle = deque(
            meter.line(number, self._freed)
            for number in range(ceil(self._threads / len(meters)))
            for meter in [*meters[first:], *meters[:first]]
        )

    def begin(self) -> None:
        for _ in range(self._threads):
            self._freed(self._idle.pop())

    def stop(self) -> None:
        self.end = min(self.end, monotonic())

    def has_more(self, now: float) -> bool:
        return now < self.end

    def _freed(self, line: Line) -> None:
        idle = self._idle
        idle.append(line)
        now = monotonic()
        if now < self.end:
            self._left -= 1
            if not self._left:
                self.end = now
            idle.popleft().send(now, now)
