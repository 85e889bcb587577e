"""The loader's worker processes, and the ring of shared buffers that they fill.

Workers are fresh interpreters. So they behave the same whatever multiprocessing's start method is,
never run the caller's script, and inherit none of its threads.
"""

import math
import mmap
import os
import sys
import tempfile
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from runner.processes import WorkerDied, WorkerProcess, worker_environment
from runner_tasks.cv_augment.worker import Job, Original, Outcome, SampleType, Setup

# A `for` loop still holds one batch when it is given the next.
_MAX_HELD = 2


class _Buffer:
    """Shared memory for one batch. It has no name, so it ends with the processes that map it.

    It grows as the workers write, since only their first sample tells a function's output size.
    """

    def __init__(self) -> None:
        self.file = _nameless_file()
        self._memory: mmap.mmap | None = None
        self._view: weakref.ref[NDArray[Any]] | None = None

    @property
    def held(self) -> bool:
        """Whether the caller still holds the last batch, or any view or tensor made from it."""
        return self._view is not None and self._view() is not None

    def view(self, rows: int, sample: SampleType) -> NDArray[Any]:
        count = rows * math.prod(sample.shape)
        size = count * np.dtype(sample.dtype).itemsize
        if self._memory is None or len(self._memory) < size:
            self.file.truncate(size)
            self._memory = mmap.mmap(self.file.fileno(), size)
        flat = np.frombuffer(self._memory, sample.dtype, count)
        self._view = weakref.ref(flat)  # numpy makes it the base of every view
        return flat.reshape(rows, *sample.shape)


@dataclass(eq=False)
class PendingBatch:
    """A batch that the workers are filling."""

    buffer: _Buffer
    epoch: int
    indices: dict[int, int] = field(default_factory=dict)
    """Which image is in each row."""
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    error: Exception | None = None


class Pool:
    """Fills batches ahead of the caller. `files` are descriptors that the workers need too."""

    def __init__(self, setup: Setup, workers: int, prefetch: int, files: Sequence[int]) -> None:
        self._prefetch = prefetch
        self._buffers = [_Buffer() for _ in range(prefetch + _MAX_HELD)]
        self._queues: dict[WorkerProcess, deque[PendingBatch]] = {}
        """For each worker, the batches of the jobs that it has yet to answer."""
        self.close = weakref.finalize(self, _release, os.getpid(), self._queues, self._buffers)
        shared = [*files, *(buffer.file.fileno() for buffer in self._buffers)]
        for _ in range(workers):
            worker = WorkerProcess(f"{Job.__module__}:serve", worker_environment(1), shared)
            self._queues[worker] = deque()
        for worker in self._queues:
            with _reporting_death(worker):
                worker.send(setup)
        self._turns = cycle(list(self._queues))

    def render(
        self, batches: Iterable[list[tuple[int, Original]]], epoch: int
    ) -> Iterator[PendingBatch]:
        """Yields each batch of indexed images once all its rows have an outcome."""
        upcoming = iter(batches)
        pending: deque[PendingBatch] = deque()
        while self.close.alive:
            taken = [batch.buffer for batch in pending]
            free = [each for each in self._buffers if not each.held and each not in taken]
            wanted = self._prefetch + 1 - len(taken)
            for buffer, images in zip(free[:wanted], upcoming, strict=False):
                pending.append(PendingBatch(buffer, epoch))
                self._submit(pending[-1], [(row, *image) for row, image in enumerate(images)])
            if not pending:
                return
            self._wait(pending[0])
            yield pending.popleft()
        raise RuntimeError("the loader was closed in the middle of an epoch")

    def replace(self, batch: PendingBatch, images: list[tuple[int, int, Original]]) -> None:
        """Renders other images into some rows of a batch, and waits for them."""
        self._submit(batch, images)
        self._wait(batch)

    def samples(self, batch: PendingBatch, rows: list[int], sample: SampleType) -> NDArray[Any]:
        """Returns these rows of a finished batch: as a view if it can, else as a copy."""
        spare = sum(buffer.held for buffer in self._buffers) < _MAX_HELD
        view = batch.buffer.view(len(batch.indices), sample)
        return view if spare and len(rows) == len(view) else view[rows]

    def _submit(self, batch: PendingBatch, images: list[tuple[int, int, Original]]) -> None:
        """Splits the images among all workers, so that memory doesn't grow with their number."""
        batch.indices |= {row: index for row, index, _ in images}
        parts = min(len(self._queues), len(images))
        for first, worker in enumerate(islice(self._turns, parts)):
            self._queues[worker].append(batch)
            with _reporting_death(worker):
                worker.send(Job(batch.buffer.file.fileno(), batch.epoch, images[first::parts]))

    def _wait(self, batch: PendingBatch) -> None:
        for worker, queue in self._queues.items():
            while batch in queue:
                with _reporting_death(worker):
                    reply = worker.receive()
                if isinstance(reply, Exception):
                    queue.popleft().error = reply
                else:
                    queue.popleft().outcomes |= reply
        if batch.error:
            raise batch.error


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


def _release(owner: int, workers: dict[WorkerProcess, Any], buffers: list[_Buffer]) -> None:
    if os.getpid() == owner:  # and not a fork of it that is ending
        while workers:
            workers.popitem()[0].stop()
        while buffers:
            buffers.pop().file.close()  # a batch that the caller holds keeps its own mapping
