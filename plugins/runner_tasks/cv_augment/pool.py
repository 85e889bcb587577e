"""The loader's processes, and the ring of shared memory that they fill.

They are fresh interpreters that import this package alone. So they behave the same whatever
multiprocessing's start method is, never run the caller's script, and inherit none of its threads.
"""

import os
import subprocess
import sys
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from multiprocessing import Pipe
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner_tasks.cv_augment.slots import Slot
from runner_tasks.cv_augment.stored import Stored
from runner_tasks.cv_augment.transform import Transform
from runner_tasks.cv_augment.worker import Faults, Order

# A `for` loop still holds one batch when it is given the next.
_MAX_LENT = 2
_SERVE = "from runner_tasks.cv_augment.worker import serve; serve({}, {})"
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc otherwise returns each image's buffers to the system, and faults them in again.
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


class Pool:
    def __init__(
        self, transform: Transform, rows: int, workers: int, prefetch: int, files: Sequence[int]
    ) -> None:
        """`files` are descriptors that the workers need too."""
        self._prefetch = prefetch
        self._slots = [Slot(rows, transform) for _ in range(prefetch + _MAX_LENT)]
        self._workers: list[_Worker] = []
        self.close = weakref.finalize(self, _release, os.getpid(), self._workers, self._slots)
        shared = [*files, *(slot.file.fileno() for slot in self._slots)]
        self._workers.extend(_Worker(shared) for _ in range(workers))
        for worker in self._workers:
            worker.send(transform)
        self._turns = cycle(self._workers)

    def render(
        self, batches: Iterable[list[tuple[int, Stored]]], epoch: int
    ) -> Iterator[tuple[NDArray[Any], Faults]]:
        """Each batch of indexed images, without the rows that have a fault."""
        upcoming = iter(batches)
        pending: deque[tuple[Slot, int, list[_Worker]]] = deque()
        while self.close.alive:
            taken = [slot for slot, _, _ in pending]
            free = [slot for slot in self._slots if not slot.lent and slot not in taken]
            for slot, batch in zip(free[: self._prefetch + 1 - len(taken)], upcoming, strict=False):
                pending.append((slot, len(batch), self._hand_out(batch, slot, epoch)))
            if not pending:
                return
            yield self._collect(*pending.popleft())
        raise RuntimeError("the loader was closed in the middle of an epoch")

    def _hand_out(self, batch: list[tuple[int, Stored]], slot: Slot, epoch: int) -> "list[_Worker]":
        """All work on each batch, so that memory doesn't grow with their number."""
        rows = [(row, *image) for row, image in enumerate(batch)]
        workers = [next(self._turns) for _ in range(min(len(self._workers), len(rows)))]
        for first, worker in enumerate(workers):
            worker.send(Order(slot.file.fileno(), epoch, rows[first :: len(workers)]))
        return workers

    def _collect(
        self, slot: Slot, rows: int, workers: "list[_Worker]"
    ) -> tuple[NDArray[Any], Faults]:
        faults = {row: fault for worker in workers for row, fault in worker.receive().items()}
        if faults or sum(other.lent for other in self._slots) >= _MAX_LENT:
            return np.delete(slot.lend(rows), list(faults), axis=0), faults  # a copy
        return slot.lend(rows), faults


class _Worker:
    def __init__(self, shared: Sequence[int]) -> None:
        self._connection, theirs = Pipe()
        path = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _SERVE.format(theirs.fileno(), os.getpid())],
                pass_fds=[theirs.fileno(), *shared],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **_ENVIRONMENT, **path},
                start_new_session=True,  # Ctrl-C is the caller's to handle
            )

    def send(self, message: Transform | Order) -> None:
        with self._alive():
            self._connection.send(message)

    def receive(self) -> Faults:
        with self._alive():
            reply: Faults | Exception = self._connection.recv()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def stop(self) -> int:
        self._process.kill()
        self._connection.close()
        return self._process.wait()

    @contextmanager
    def _alive(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):
            raise RuntimeError(
                f"a worker of the loader died with status {self.stop()}; "
                "if memory ran out, lower workers, batch_size or prefetch"
            ) from None


def _release(owner: int, workers: list[_Worker], slots: list[Slot]) -> None:
    if os.getpid() == owner:  # and not a fork of it that is ending
        while workers:
            workers.pop().stop()
        while slots:
            slots.pop().file.close()  # a batch that the caller holds keeps its own mapping
