"""The two ways to pace requests: a closed loop follows the replies, an open one a schedule."""

import asyncio
import random
import signal
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from math import ceil, inf
from time import monotonic

from runner_tasks.serving.fault import Fault
from runner_tasks.serving_bench.generator.messages import ClosedLoad, OpenLoad, Share
from runner_tasks.serving_bench.generator.slots import Sender, Slot

_SHORTEST_ALARM_S = 50e-6
_LONGEST_BURST = 64  # However far behind the sends are, replies and orders get their turn.


class ClosedLoop:
    """Keeps a number of requests in flight.

    Every endpoint has equally many slots, so one that hangs can't take the others' share. Where
    that makes more slots than threads, the slots take turns.
    """

    def __init__(
        self, load: ClosedLoad, senders: Sequence[Sender], share: Share, start: float
    ) -> None:
        self._threads = share.of(load.threads)
        self._left = share.of(load.requests) if load.requests else inf
        self.end = start + (load.duration or inf) if self._left else start
        """When the sending ends, as far as is known."""
        first = share.index * self._threads % len(senders)  # Not every worker at the same one.
        self._idle = deque(
            sender.slot(number, self._freed)
            for number in range(ceil(self._threads / len(senders)))
            for sender in [*senders[first:], *senders[:first]]
        )

    def begin(self) -> None:
        for _ in range(self._threads):
            self._freed(self._idle.pop())

    def stop(self) -> None:
        self.end = min(self.end, monotonic())

    def has_more(self, now: float) -> bool:
        return now < self.end

    def _freed(self, slot: Slot) -> None:
        idle = self._idle
        idle.append(slot)
        now = monotonic()
        if now < self.end:
            self._left -= 1
            if not self._left:
                self.end = now
            idle.popleft().send(now, now)


class OpenLoop:
    """Sends requests when they are due, and counts their latency from then.

    The event loop's timers count in milliseconds, so an interval timer wakes this one.
    """

    def __init__(
        self, load: OpenLoad, senders: Sequence[Sender], share: Share, start: float, timeout: float
    ) -> None:
        self.send_delays = array("d")
        self.held_back = False
        self.end = start + load.duration
        """Of the schedule. Requests that are overdue by then still go."""
        self._timeout, self._alarm = timeout, inf
        self._overdue = Fault("not_sent", f"it could not be sent within {timeout:g} s of its time")
        schedules = share.count * len(senders)
        self._most_slots = ceil(load.max_in_flight / schedules)
        self._schedules: dict[Sender, _Schedule] = {}
        for number, sender in enumerate(senders):
            times = due_times(load, Share(share.index * len(senders) + number, schedules))
            self._schedules[sender] = _Schedule(sender, (start + time for time in times))

    def begin(self) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGALRM, self._wake)
        self._wake()

    def stop(self) -> None:
        self.end = min(self.end, monotonic())
        for schedule in self._schedules.values():
            schedule.due = inf

    def has_more(self, now: float) -> bool:
        return now < self.end or any(schedule.due < inf for schedule in self._schedules.values())

    def _wake(self) -> None:
        self._alarm = inf
        for schedule in self._schedules.values():
            self._send_due(schedule)

    def _freed(self, slot: Slot) -> None:
        schedule = self._schedules[slot.sender]
        schedule.idle.append(slot)
        self._send_due(schedule)

    def _send_due(self, schedule: "_Schedule") -> None:
        for _ in range(_LONGEST_BURST):
            if schedule.due > (now := monotonic()):
                break
            if now - schedule.due > self._timeout:
                skipped, _ = next(schedule.sender.upcoming)  # A trace's lines keep their times.
                schedule.sender.count(self._overdue, skipped, schedule.due, now)
            elif slot := self._free_slot(schedule):
                self.send_delays.append(now - schedule.due)
                slot.send(schedule.due, now)
            else:
                self.held_back = True
                return
            schedule.due = next(schedule.times, inf)
        if schedule.due < self._alarm:
            self._alarm = schedule.due
            signal.setitimer(signal.ITIMER_REAL, max(schedule.due - now, _SHORTEST_ALARM_S))

    def _free_slot(self, schedule: "_Schedule") -> Slot | None:
        """Returns the slot used last, so that no more connections stay open than are needed."""
        if schedule.idle:
            return schedule.idle.pop()
        if schedule.slots == self._most_slots:
            return None
        schedule.slots += 1
        return schedule.sender.slot(schedule.slots - 1, self._freed)


class _Schedule:
    """One endpoint's schedule. What is overdue stays in the iterator, so it takes no memory."""

    def __init__(self, sender: Sender, times: Iterator[float]) -> None:
        self.sender, self.times = sender, times
        self.due = next(times, inf)
        self.idle: list[Slot] = []
        self.slots = 0


def due_times(load: OpenLoad, share: Share) -> Iterator[float]:
    """Returns one schedule's share of the load, in seconds from the start."""
    if load.arrival == "trace":
        return iter(load.times[share.index :: share.count])
    if load.arrival == "constant":
        return (number / load.rate for number in range(share.index, load.requests, share.count))
    generator = random.Random(f"{load.seed} {share.index}")
    return _poisson(share.of(load.requests), load.duration, generator)


def _poisson(count: int, duration: float, generator: random.Random) -> Iterator[float]:
    """Yields exactly `count` Poisson arrivals, so that even a short run has the right rate.

    Those are `count` uniform times in order: each is the least of the ones still to come.
    """
    remaining = duration
    for left in range(count, 0, -1):
        remaining *= generator.random() ** (1 / left)
        yield duration - remaining
