"""Measures the CPU time, memory and GPU that a run's processes use."""

import os
import resource
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from runner.observer import watcher
from runner.storage.columns import Tail
from runner.storage.curves import Number, append_line
from runner.storage.record import REACHED, USAGE_CURVES, Record, RecordedUsage

if TYPE_CHECKING:
    from runner.execution.sampler import Sampler

_INTERVAL_S = 1.0
_SHARE_OF_TIME = 0.004
_SAMPLES_BEFORE_SLOWING = 1000
_CURVES_BYTES = 16_000
"""How much of the newest curves a sample reads."""
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Meter:
    """Samples a process and all below it, from a moment after the start."""

    def __init__(self, run: Record, supervisor: int | None, may_use_gpu: bool) -> None:
        """It measures what lies below the `supervisor`, or else this process too."""
        self._file, self._supervisor = str(run.path / USAGE_CURVES), supervisor
        self._curves = Tail(run.path / run.curves) if run.curves else None
        self._may_use_gpu = may_use_gpu
        self._sampler: Sampler | None = None
        self._started, self._before = time.monotonic(), _own_totals()
        self._stopped, self._sampling = threading.Event(), threading.Lock()
        if supervisor is None:  # A worker that is forked amid an import would wait for its lock.
            lock = self._sampling
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def stop(self, totals: tuple[float, int] = (0, 0)) -> RecordedUsage:
        """Takes the supervisor's count of CPU seconds, and its `ru_maxrss` of the processes."""
        self._stopped.set()
        self._thread.join()
        seconds, largest = totals
        if self._supervisor is None:
            seconds, largest = _own_totals()
            seconds -= self._before[0]
            # An earlier run in this process may have set the peak, and then the samples tell more.
            largest *= largest > self._before[1] or not self._sampler
        usage = RecordedUsage(cpu_seconds=round(seconds, 3), peak_memory=largest * _RSS_UNIT)
        return self._sampler.close(usage) if self._sampler else usage

    def _follow(self) -> None:
        interval = _INTERVAL_S
        while not self._stopped.wait(interval):
            with self._sampling, watcher.muted(), suppress(Exception):
                from runner.execution.sampler import Sampler

                self._sampler = self._sampler or Sampler(
                    self._supervisor, self._may_use_gpu, 0 if self._supervisor else self._before[0]
                )
                began, elapsed = time.thread_time(), time.monotonic() - self._started
                sample = {**self._sampler.sample(elapsed), **self._steps_reached()}
                append_line(self._file, {"step": round(elapsed, 1), **sample})
                cost = (time.thread_time() - began) / _SHARE_OF_TIME
                interval = max(_INTERVAL_S, cost, elapsed / _SAMPLES_BEFORE_SLOWING)

    def _steps_reached(self) -> dict[str, Number]:
        blocks = self._curves.read(most_bytes=_CURVES_BYTES) if self._curves else ()
        return {REACHED + name: steps[-1] for each in blocks for name, (steps, _) in each.items()}


def _own_totals() -> tuple[float, int]:
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(each.ru_utime + each.ru_stime for each in both), max(e.ru_maxrss for e in both)
