"""The worker processes, as their parent sees them."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from multiprocessing import Pipe
from typing import Any, Self

from runner import Failed
from runner_tasks.serving_bench import generator
from runner_tasks.serving_bench.generator.orders import (
    Closed,
    Open,
    Place,
    Report,
    Route,
    Start,
    Stop,
)

_NOTICE_S = 0.02  # For every worker to have its order before the clock starts.


class Workers:
    """They start at once, and load their libraries while the parent gets ready."""

    def __init__(self, count: int, timeout: float) -> None:
        self._count, self._timeout = count, timeout
        self._workers: list[_Worker] = []

    def __enter__(self) -> Self:
        for index in range(self._count):
            self._workers.append(_Worker(Place(index, self._count), self._timeout))
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.process.kill()
            worker.process.wait()

    def equip(self, routes: Sequence[Route]) -> None:
        """Hands each worker its part of the requests, and waits until all are ready."""
        for worker in self._workers:
            for route in routes:
                worker.send(worker.place.part_of(route))
            worker.send(None)
        for worker in self._workers:
            worker.receive()

    def apply(self, load: Closed | Open) -> Iterator[list[Report]]:
        """Each tick's reports, from the workers that are still busy."""
        self._tell(Start(load, time.monotonic() + _NOTICE_S))
        busy = self._workers
        while busy:
            reports: list[Report] = [worker.receive() for worker in busy]
            busy = [one for one, report in zip(busy, reports, strict=True) if not report.final]
            yield reports

    def stop(self, patience: float) -> None:
        self._tell(Stop(patience))

    def _tell(self, order: Start | Stop) -> None:
        for worker in self._workers:
            worker.send(order)


class _Worker:
    def __init__(self, place: Place, timeout: float) -> None:
        self.place = place
        self._pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", generator.__name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Its idle threads spin.
                process_group=0,  # Ctrl-C is for the parent, which stops the load in order.
            )
        self.send((sys.path, place, timeout))

    def send(self, message: object) -> None:
        try:
            self._pipe.send(message)
        except ConnectionError:
            raise self._death() from None

    def receive(self) -> Any:
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            raise self._death() from None

    def _death(self) -> Failed:
        status = self.process.wait()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return Failed(f"a worker process {how}")
