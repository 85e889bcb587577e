"""Keeps a tracer fed: with what child processes do, or with what this process does itself."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from runner.errors import describe
from runner.observer import watcher
from runner.observer.accesses import Access
from runner.observer.fallback import Fallback
from runner.observer.region import Region, open_region
from runner.terminal import warn
from runner.traces.tracer import Tracer

_POLL_S, _IDLE_POLL_S = 0.02, 0.1
_IDLE_AFTER = 250
"""So many looks that found nothing make it idle, as a training is once it has met all its files."""


class Accesses:
    """Where accesses wait until they are traced."""

    def __init__(self, region: Region | None) -> None:
        self.region = region
        self.queue: deque[Access] = deque()
        """Those that don't come through the library."""
        self.fallback: Fallback | None = None

    @classmethod
    def of_this_process(cls, observe: bool, may_attach: bool = True) -> "Accesses":
        """Starts to observe this process, with the library if that is loaded."""
        region = open_region()[0] if observe and may_attach else None
        if region and not watcher.note(watcher.ATTACH, region.address):
            region.close()
            region = None
        self = cls(region)
        if not region:
            self.fallback = Fallback(self.queue.append, sees_files=observe)
            self.fallback.install()
        watcher.watch()
        return self

    def drain(self, is_last: bool = False) -> Iterator[Access]:
        while self.queue:
            yield self.queue.popleft()
        yield from self.region.drain(is_last) if self.region else ()

    def forget(self) -> None:
        """Has each path noted again when it is next touched."""
        if self.region:
            self.region.forget()
        if self.fallback:
            self.fallback.seen.clear()


class Observation:
    """Traces accesses as they come, so that each file is taken before it can change."""

    def __init__(
        self, tracer: Tracer, accesses: Accesses, poll: Callable[[], object] = tuple
    ) -> None:
        """`poll` is called ahead of each look, and may queue more."""
        self.accesses, self._tracer, self._poll = accesses, tracer, poll
        self.sees_all = accesses.region is not None
        """Whether the library is at work, and not only the fallback."""
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    @contextmanager
    def tracer(self, is_current: bool = True) -> Iterator[Tracer]:
        """Yields the tracer, which is up to date and stands still meanwhile."""
        with self._lock, watcher.muted():
            if is_current and not self._stopped.is_set():
                self._take_in(is_last=False)
            yield self._tracer

    def stop(self) -> None:
        """Takes in the rest, once the observed processes have ended."""
        if self._stopped.is_set():
            return
        self._stopped.set()
        self._thread.join()
        with watcher.muted():
            self._take_in(is_last=True)
        if region := self.accesses.region:
            self.accesses.region = None
            region.close()

    def _follow(self) -> None:
        count = empty = 0
        while not self._stopped.wait(_POLL_S if empty < _IDLE_AFTER else _IDLE_POLL_S):
            with self.tracer() as tracer:
                empty = empty + 1 if tracer.count == count else 0
                count = tracer.count

    def _take_in(self, is_last: bool) -> None:
        self._poll()
        take_in(self._tracer, self.accesses, self.accesses.drain(is_last))


def take_in(tracer: Tracer, source: Accesses, seen: Iterable[Access]) -> None:
    """Traces accesses. A fault in that costs the reuse of a result, and never the result."""
    seen = iter(seen)
    while True:
        try:
            tracer.add(seen)
            break
        except Exception as error:
            tracer.doubt(f"what it read couldn't be traced ({describe(error)})")
    if source.region and source.region.has_lost:
        tracer.doubt("it opened files faster than they could be traced")


@cache
def warn_of_fallback(reason: str) -> None:
    warn(f"the observer is off, as {reason}. Only what Python itself opens is seen")
