"""What a unit's function can call while it runs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from runner.inputs.stamps import UNSURE_READS

T = TypeVar("T")
R = TypeVar("R")

# Threads share the interpreter's lock, so more than this only add contention and memory.
MAX_THREADS = 32


@dataclass
class Activity:
    """What a running unit and its engine tell each other."""

    threads: int = 1
    """The cores that it may use now. The engine raises this as other units end."""
    fraction: float = 0.0
    items: int = 0


ACTIVITY: ContextVar[Activity] = ContextVar("activity")


def tick(fraction: float) -> None:
    """Counts one item of this unit as done, and says about how much of the unit is behind it."""
    if activity := ACTIVITY.get(None):
        activity.items += 1
        activity.fraction = min(fraction, 1.0)


def spread(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Maps lazily and in order, on threads over the cores that no other unit needs."""
    activity = ACTIVITY.get(Activity())
    reads = UNSURE_READS.get([])
    pending: deque[Future[R]] = deque()
    threads, pool = 1, ThreadPoolExecutor(1)
    try:
        for item in items:
            if (share := min(activity.threads, MAX_THREADS)) > threads:
                pool.shutdown(wait=False)
                threads, pool = (
                    share,
                    ThreadPoolExecutor(share, "spread", UNSURE_READS.set, (reads,)),
                )
            if threads == 1:
                yield function(item)
                continue
            pending.append(pool.submit(function, item))
            if len(pending) >= 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
