"""The loader's worker processes, and the ring of shared buffers that they fill.

Workers are fresh interpreters. So they behave the same whatever multiprocessing's start method is,
never run the caller's script, and inherit none of its threads.
"""

import mmap
import os
import sys
import tempfile
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from runner.processes import WorkerDied, WorkerProcess, worker_environment
from runner_tasks.cv_augment.stored import Stored
from runner_tasks.cv_augment.transform import Transform
from runner_tasks.cv_augment.worker import Faults, Job

# A `for` loop still holds one batch when it is given the next.
_MAX_HELD = 2


class Pool:
    """Makes batches of up to `rows` samples. `files` are descriptors that the workers need too."""

    def __init__(
        self, transform: Transform, rows: int, workers: int, prefetch: int, files: Sequence[int]
    ) -> None:
        self._prefetch = prefetch
        self._buffers = [_Buffer(rows, transform) for _ in range(prefetch + _MAX_HELD)]
        self._workers: list[WorkerProcess] = []
        self.close = weakref.finalize(self, _release, os.getpid(), self._workers, self._buffers)
        shared = [*files, *(buffer.file.fileno() for buffer in self._buffers)]
        for _ in range(workers):
            worker = WorkerProcess(f"{Job.__module__}:serve", worker_environment(1), shared)
            self._workers.append(worker)
        for worker in self._workers:
            with _reporting_death(worker):
                worker.send(transform)
        self._turns = cycle(self._workers)

    def render(
        self, batches: Iterable[list[tuple[int, Stored]]], epoch: int
    ) -> Iterator[tuple[NDArray[Any], Faults]]:
        """Yields the samples of each batch of indexed images, less the rows that have a fault."""
        upcoming = iter(batches)
        pending: deque[tuple[_Buffer, int, list[WorkerProcess]]] = deque()
        while self.close.alive:
            taken = [buffer for buffer, _, _ in pending]
            free = [each for each in self._buffers if not each.held and each not in taken]
            wanted = self._prefetch + 1 - len(taken)
            for buffer, batch in zip(free[:wanted], upcoming, strict=False):
                pending.append((buffer, len(batch), self._submit(batch, buffer, epoch)))
            if not pending:
                return
            yield self._collect(*pending.popleft())
        raise RuntimeError("the loader was closed in the middle of an epoch")

    def _submit(
        self, batch: list[tuple[int, Stored]], buffer: "_Buffer", epoch: int
    ) -> list[WorkerProcess]:
        """Splits a batch among all workers, so that memory doesn't grow with their number."""
        rows = [(row, *image) for row, image in enumerate(batch)]
        workers = [next(self._turns) for _ in range(min(len(self._workers), len(rows)))]
        for first, worker in enumerate(workers):
            with _reporting_death(worker):
                worker.send(Job(buffer.file.fileno(), epoch, rows[first :: len(workers)]))
        return workers

    def _collect(
        self, buffer: "_Buffer", rows: int, workers: list[WorkerProcess]
    ) -> tuple[NDArray[Any], Faults]:
        faults: Faults = {}
        for worker in workers:
            with _reporting_death(worker):
                reply = worker.receive()
            if isinstance(reply, Exception):
                raise reply
            faults |= reply
        if faults or sum(other.held for other in self._buffers) >= _MAX_HELD:
            return np.delete(buffer.view(rows), list(faults), axis=0), faults  # a copy
        return buffer.view(rows), faults


class _Buffer:
    """Shared memory for one batch. It has no name, so it ends with the processes that map it."""

    def __init__(self, rows: int, transform: Transform) -> None:
        self._transform = transform
        self._view: weakref.ref[NDArray[Any]] | None = None
        self.file = _nameless_file()
        self.file.truncate(rows * transform.nbytes)
        self._memory = mmap.mmap(self.file.fileno(), 0)

    @property
    def held(self) -> bool:
        """Whether the caller still holds the last batch, or any view or tensor made from it."""
        return self._view is not None and self._view() is not None

    def view(self, rows: int) -> NDArray[Any]:
        whole = np.frombuffer(self._memory, self._transform.dtype)
        self._view = weakref.ref(whole)  # numpy makes it the base of every view
        return whole.reshape(-1, *self._transform.shape)[:rows]


def _nameless_file() -> IO[bytes]:
    if sys.platform == "linux":  # unlike /dev/shm, which a container limits to 64 MB
        return os.fdopen(os.memfd_create("cv_augment"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


@contextmanager
def _reporting_death(worker: WorkerProcess) -> Iterator[None]:
    try:
        yield
    except WorkerDied:
        raise RuntimeError(
            f"a worker of the loader died with status {worker.stop()}; "
            "if memory ran out, lower workers, batch_size or prefetch"
        ) from None


def _release(owner: int, workers: list[WorkerProcess], buffers: list[_Buffer]) -> None:
    if os.getpid() == owner:  # and not a fork of it that is ending
        while workers:
            workers.pop().stop()
        while buffers:
            buffers.pop().file.close()  # a batch that the caller holds keeps its own mapping
