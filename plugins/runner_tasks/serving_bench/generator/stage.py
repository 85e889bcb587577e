"""One load from its start to its last reply, with a report for each tick."""

import asyncio
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from math import inf
from pathlib import Path
from time import monotonic, process_time

from runner_tasks.serving_bench.generator.closed_loop import ClosedLoop
from runner_tasks.serving_bench.generator.lines import Line, Meter
from runner_tasks.serving_bench.generator.open_loop import OpenLoop
from runner_tasks.serving_bench.generator.orders import (
    TICKS_PER_S,
    Busy,
    Closed,
    Place,
    Report,
    Start,
    Stop,
)

_SCHEDULER_STATISTICS = Path("/proc/self/schedstat")


class Stage:
    def __init__(self, order: Start, meters: Sequence[Meter], place: Place, timeout: float) -> None:
        self._start, self._meters, self._timeout = order.at, meters, timeout
        self._give_up = inf
        self._busy: Busy | None = None
        self._loop: ClosedLoop | OpenLoop
        if isinstance(order.load, Closed):
            self._loop = ClosedLoop(order.load, meters, place, order.at)
        else:
            self._loop = OpenLoop(order.load, meters, place, order.at, timeout)

    def stop(self, order: Stop) -> None:
        self._loop.stop()
        self._give_up = min(self._give_up, monotonic() + order.patience)

    async def run(self, tell: Callable[[Report], None]) -> None:
        while (wait := self._start - monotonic()) > 0:
            await asyncio.sleep(wait)
        self._usage_before = _usage()
        self._loop.begin()
        watchdog = asyncio.create_task(self._time_out())
        for tick in count(1):
            # The loop's timers may fire up to a millisecond early.
            await asyncio.sleep(self._start + tick / TICKS_PER_S + 0.001 - monotonic())
            tell(report := self._report())
            if report.final:
                break
        watchdog.cancel()

    def _report(self) -> Report:
        loop, now = self._loop, monotonic()
        readings, ended = [meter.read() for meter in self._meters], not loop.has_more(now)
        sending_s = min(loop.end, now) - self._start
        seconds = max(sending_s, *(meter.last_good - self._start for meter in self._meters))
        if ended and seconds and not self._busy:
            spent = [b - a for a, b in zip(self._usage_before, _usage(), strict=True)]
            self._busy = Busy(*(part / max(seconds, sum(spent)) for part in spent))
        in_flight = any(line.sent < inf for line in self._lines())
        final = ended and (not in_flight or now > self._give_up)
        delays, held_back = array("d"), False
        if isinstance(loop, OpenLoop):
            delays, held_back, loop.send_delays = loop.send_delays, loop.held_back, delays
        return Report(
            readings=readings,
            send_delays=delays,
            held_back=held_back,
            seconds=seconds,
            sending_s=sending_s,
            busy=self._busy or Busy(),
            final=final,
            abandoned=sum(line.release() for line in self._lines()) if final else 0,
        )

    async def _time_out(self) -> None:
        """One timer for all requests: one for each would cost a third of the rate."""
        while True:
            oldest = min([monotonic(), *(line.sent for line in self._lines())])
            await asyncio.sleep(max(oldest + self._timeout - monotonic(), 0.001))
            limit = monotonic() - self._timeout
            for line in self._lines():
                if line.sent <= limit:
                    line.time_out(self._timeout)

    def _lines(self) -> Iterator[Line]:
        return (line for meter in self._meters for line in meter.lines)


def _usage() -> tuple[float, float]:
    """Seconds on a core, and seconds waiting for one, which only Linux tells."""
    if not _SCHEDULER_STATISTICS.exists():
        return process_time(), 0.0
    return process_time(), int(_SCHEDULER_STATISTICS.read_text().split()[1]) / 1e9
