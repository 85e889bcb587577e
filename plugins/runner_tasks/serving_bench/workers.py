"""The worker processes, as their parent sees them."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

from runner import Failed
from runner.processes import WorkerDied, WorkerProcess, worker_environment
from runner_tasks.serving.server.process import describe_status
from runner_tasks.serving_bench.generator.messages import (
    Batch,
    ClosedLoad,
    OpenLoad,
    Share,
    Start,
    Stop,
    TickReport,
    Workload,
)

_FUNCTION = "runner_tasks.serving_bench.generator.worker:serve"
_MESSAGES = 64  # In one, the requests would briefly take three times their memory.
_NOTICE_S = 0.02  # For every worker to have its order before the clock starts.
_NOTICE_FOR_A_TIME_S = 2e-7


class Workers:
    """Starts the workers at once, so that they load their libraries while the parent gets ready."""

    def __init__(self, count: int, timeout: float) -> None:
        self._count, self._timeout = count, timeout
        self._workers: list[WorkerProcess] = []

    def __enter__(self) -> Self:
        for index in range(self._count):
            self._workers.append(worker := WorkerProcess(_FUNCTION, worker_environment(threads=1)))
            _send(worker, (Share(index, self._count), self._timeout))
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.stop()

    def assign(self, workloads: Sequence[tuple[Workload, list[Batch]]], once: bool) -> None:
        """Hands each worker its part of the requests, and waits until all are ready.

        With `once`, the endpoints share the batches too, as they do the times of a trace.
        """
        ways = len(workloads) if once else 1
        for index, worker in enumerate(self._workers):
            for number, (workload, batches) in enumerate(workloads):
                _send(worker, workload)
                part = Share(index * ways + number % ways, self._count * ways).part_of(batches)
                step = len(part) // _MESSAGES + 1
                for start in range(0, len(part), step):
                    _send(worker, part[start : start + step])
                _send(worker, None)
            _send(worker, None)
        for worker in self._workers:
            _receive(worker)

    def start(self, load: ClosedLoad | OpenLoad) -> float:
        """Orders a load, and returns when it begins."""
        times = load.times if isinstance(load, OpenLoad) else ()
        began = time.monotonic() + _NOTICE_S + _NOTICE_FOR_A_TIME_S * len(times) * self._count
        self._broadcast(Start(load, began))
        return began

    def reports(self) -> Iterator[list[TickReport]]:
        """Yields each tick's reports from the workers that are still busy with the load."""
        busy = self._workers
        while busy:
            reports: list[TickReport] = [_receive(worker) for worker in busy]
            busy = [one for one, report in zip(busy, reports, strict=True) if not report.final]
            yield reports

    def stop(self, wait_s: float) -> None:
        """Ends the sending, and gives the requests in flight this long."""
        self._broadcast(Stop(wait_s))

    def _broadcast(self, order: Start | Stop) -> None:
        for worker in self._workers:
            _send(worker, order)


def _send(worker: WorkerProcess, message: object) -> None:
    try:
        worker.send(message)
    except WorkerDied:
        raise _death(worker) from None


def _receive(worker: WorkerProcess) -> Any:
    try:
        return worker.receive()
    except WorkerDied:
        raise _death(worker) from None


def _death(worker: WorkerProcess) -> Failed:
    return Failed(f"a worker process {describe_status(worker.stop())}")
