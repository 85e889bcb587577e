"""Ends a run before its time, for `timeout` or `early_stop`, as Ctrl-C would end that one run."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from runner.durations import duration_of
from runner.errors import Refused
from runner.signals import Signals
from runner.storage.record import Status

_POLL_S = 0.05
_MOST_OF_THE_TIME = 0.03
"""How much of a run's time may go to reading its curve."""


@dataclass(frozen=True)
class Halt:
    """What a run that was ended so comes to."""

    status: Status
    reason: str


class Watchdog:
    def __init__(
        self, signals: Signals, timeout: str | None, judge: Callable[[], str | None] | None
    ) -> None:
        """`judge` is asked again and again, until it returns a reason to stop."""
        self.halt: Halt | None = None
        self._signals, self._timeout, self._judge = signals, timeout, judge
        self._left = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._left.set()
        self._thread.join()

    def _watch(self) -> None:
        limit = duration_of(self._timeout or "")
        deadline = time.monotonic() + limit.total_seconds() if limit else math.inf
        pause = _POLL_S if self._judge else threading.TIMEOUT_MAX
        while not self._left.wait(min(pause, deadline - time.monotonic())):
            halt, started = None, time.thread_time()
            if time.monotonic() >= deadline:
                halt = Halt("failed", f"it ran past timeout={self._timeout}")
            elif self._judge:
                with suppress(OSError, Refused):  # A file that can't be read stops nothing.
                    halt = Halt("stopped", reason) if (reason := self._judge()) else None
                pause = max(_POLL_S, (time.thread_time() - started) / _MOST_OF_THE_TIME)
            if halt:
                # A run that is saving its work after a real signal would take ours for a second.
                if not (self._left.is_set() or self._signals.received):
                    self.halt = halt
                    self._signals.interrupt()
                return
