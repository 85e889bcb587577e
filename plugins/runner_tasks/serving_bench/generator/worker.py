"""A worker process: applies each load that its parent orders, and reports on it every tick."""

import asyncio
import gc
import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count
from math import inf
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic, process_time
from typing import Any

import numpy as np
import uvloop

from runner_tasks.serving_bench.generator.loops import ClosedLoop, OpenLoop
from runner_tasks.serving_bench.generator.messages import (
    TICKS_PER_S,
    ClosedLoad,
    CpuUse,
    Share,
    Start,
    Stop,
    TickReport,
)
from runner_tasks.serving_bench.generator.slots import Sender, Slot

_SCHEDULER_STATISTICS = Path("/proc/self/schedstat")


def serve(pipe: "Connection[Any, Any]") -> None:
    """Runs in the worker process until its parent stops it."""
    uvloop.run(Worker(pipe).serve())


class Worker:
    def __init__(self, pipe: "Connection[Any, Any]") -> None:
        self._pipe = pipe
        self._share, self._timeout = pipe.recv()
        self._senders = [
            Sender(workload, chain.from_iterable(iter(pipe.recv, None)))
            for workload in iter(pipe.recv, None)
        ]
        self._loads: asyncio.Queue[LoadRun] = asyncio.Queue()
        self._load: LoadRun | None = None

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(_crash)
        loop.add_reader(self._pipe, self._take_order)
        os.set_blocking(self._pipe.fileno(), True)  # uvloop unsets it; a report may fill the pipe
        np.seterr(all="ignore")  # The checker expects NaN and overflow.
        gc.collect()
        gc.freeze()  # Or a full collection would stall every request in flight.
        self._pipe.send(None)
        while True:
            load = await self._loads.get()
            await load.run(self._pipe.send)

    def _take_order(self) -> None:
        try:
            order: Start | Stop = self._pipe.recv()
        except (EOFError, ConnectionError):
            os._exit(0)
        if isinstance(order, Start):
            self._load = LoadRun(order, self._senders, self._share, self._timeout)
            self._loads.put_nowait(self._load)
        elif self._load:
            self._load.stop(order)


def _crash(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Ends the worker: a callback that raised has lost a request, so the figures would be wrong."""
    loop.default_exception_handler(context)
    os._exit(1)


class LoadRun:
    """One load, from its start to its last reply."""

    def __init__(
        self, order: Start, senders: Sequence[Sender], share: Share, timeout: float
    ) -> None:
        self._start, self._senders, self._timeout = order.at, senders, timeout
        self._deadline = inf
        self._busy: CpuUse | None = None
        self._loop: ClosedLoop | OpenLoop
        if isinstance(order.load, ClosedLoad):
            self._loop = ClosedLoop(order.load, senders, share, order.at)
        else:
            self._loop = OpenLoop(order.load, senders, share, order.at, timeout)

    def stop(self, order: Stop) -> None:
        self._loop.stop()
        self._deadline = min(self._deadline, monotonic() + order.wait_s)

    async def run(self, report_to: Callable[[TickReport], None]) -> None:
        while (wait := self._start - monotonic()) > 0:
            await asyncio.sleep(wait)
        self._usage_before = _usage()
        for sender in self._senders:
            sender.checker.explained = False
        self._loop.begin()
        watchdog = asyncio.create_task(self._time_out())
        for tick in count(1):
            # The loop's timers may fire up to a millisecond early.
            await asyncio.sleep(self._start + tick / TICKS_PER_S + 0.001 - monotonic())
            report_to(report := self._report())
            if report.final:
                break
        watchdog.cancel()

    def _report(self) -> TickReport:
        loop, now = self._loop, monotonic()
        reports, ended = [sender.read() for sender in self._senders], not loop.has_more(now)
        sending_s = min(loop.end, now) - self._start
        seconds = max(sending_s, *(sender.last_good - self._start for sender in self._senders))
        if ended and seconds and not self._busy:
            spent = [b - a for a, b in zip(self._usage_before, _usage(), strict=True)]
            self._busy = CpuUse(*(part / max(seconds, sum(spent)) for part in spent))
        in_flight = any(slot.sent < inf for slot in self._slots())
        final = ended and (not in_flight or now > self._deadline)
        delays, held_back = array("d"), False
        if isinstance(loop, OpenLoop):
            delays, held_back, loop.send_delays = loop.send_delays, loop.held_back, delays
        return TickReport(
            endpoints=reports,
            send_delays=delays,
            held_back=held_back,
            seconds=seconds,
            sending_s=sending_s,
            busy=self._busy or CpuUse(),
            final=final,
            abandoned=sum(slot.release() for slot in self._slots()) if final else 0,
        )

    async def _time_out(self) -> None:
        """Fails the overdue requests. A timer for each request would cost a third of the rate."""
        while True:
            oldest = min([monotonic(), *(slot.sent for slot in self._slots())])
            await asyncio.sleep(max(oldest + self._timeout - monotonic(), 0.001))
            limit = monotonic() - self._timeout
            for slot in self._slots():
                if slot.sent <= limit:
                    slot.time_out(self._timeout)

    def _slots(self) -> Iterator[Slot]:
        return (slot for sender in self._senders for slot in sender.slots)


def _usage() -> tuple[float, float]:
    """Returns the seconds spent on a core, and those waiting for one, which only Linux gives."""
    if not _SCHEDULER_STATISTICS.exists():
        return process_time(), 0.0
    return process_time(), int(_SCHEDULER_STATISTICS.read_text().split()[1]) / 1e9
