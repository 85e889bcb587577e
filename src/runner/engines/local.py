"""Runs units in worker processes on this machine.

The standard library's pools break as a whole when one worker dies, can't say which unit it held,
and outlive a killed parent. Here each worker has a socket and a process group of its own.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from queue import LifoQueue

from runner.engines.engine import Resources
from runner.machine import usable_gpus
from runner.processes import worker_environment
from runner.storage.journal import UnitRecord
from runner.units.inside import Activity
from runner.units.work import MapCall, UnitFailure

_ATTEMPTS = 2


class LocalEngine:
    def __init__(self, resources: Resources) -> None:
        environment = os.environ | worker_environment(resources.unit_cpus)
        environments = [environment] * max(1, resources.workers // resources.unit_cpus)
        if resources.unit_gpus and (gpus := usable_gpus() * int(1 / resources.unit_gpus)):
            environments = [environment | {"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus][
                : len(environments)
            ]
        self._cores = resources.workers
        self._workers = [_Worker(environment) for environment in environments]
        # Last in, first out: a worker that has started is used before another is.
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(len(self._workers))
        self._lock = threading.Lock()
        self._step: MapCall | None = None
        self._unfinished = self._items = 0
        self._all_given = False
        self.capacity = 2 * len(self._workers) + 2

    def submit(
        self, step: MapCall, key: str, unit: object, to_come: int | None
    ) -> Future[UnitRecord | UnitFailure]:
        order = pickle.dumps((key, unit))
        with self._lock:
            if step is not self._step:
                self._step, self._items = step, 0
            self._unfinished += 1
            self._all_given = False
        outcome = self._threads.submit(self._perform, step, order)
        outcome.add_done_callback(self._finished)
        return outcome

    def no_more_units(self) -> None:
        self._all_given = True
        self._share_cores()

    def activity(self) -> tuple[float, int]:
        running = [activity for worker in self._workers if (activity := worker.activity)]
        return sum(a.fraction for a in running), self._items + sum(a.items for a in running)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()
        for worker in self._workers:
            worker.reap()

    def _perform(self, step: MapCall, order: bytes) -> UnitRecord | UnitFailure:
        worker = self._idle.get()
        try:
            for _ in range(_ATTEMPTS):
                try:
                    outcome, items = worker.run_unit(step, order, self._share)
                except (EOFError, ConnectionError):
                    ending = worker.reap()
                else:
                    with self._lock:
                        self._items += items
                    return outcome
            return UnitFailure(f"its worker {ending}, twice; if memory ran out, lower workers")
        finally:
            self._idle.put(worker)

    def _finished(self, _: object) -> None:
        with self._lock:
            self._unfinished -= 1
        self._share_cores()

    def _share(self) -> int:
        """The cores for each running unit, rounded up so that none stays idle."""
        running = min(self._unfinished, len(self._workers)) if self._all_given else None
        return -(-self._cores // running) if running else self._cores // len(self._workers)

    def _share_cores(self) -> None:
        if self._all_given:
            for worker in self._workers:
                worker.allow(self._share)


class _Worker:
    """One process, started when it is first needed and again after it dies."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.activity: Activity | None = None
        self._environment = environment
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._step: MapCall | None = None
        self._closed = False

    def run_unit(
        self, step: MapCall, order: bytes, share: Callable[[], int]
    ) -> tuple[UnitRecord | UnitFailure, int]:
        try:
            with self._lock:
                if self._closed:
                    return UnitFailure("the run has ended"), 0
                if self._process is None:
                    self._start()
                connection, self.activity = self._connection, Activity()
            with self._sending:
                if step is not self._step:
                    connection.send(("step", pickle.dumps(step)))
                    self._step = step
                connection.send(("threads", share()))
                connection.send(("unit", order))
            while True:
                outcome, self.activity = connection.recv()
                if outcome is not None:
                    return outcome, self.activity.items
        finally:
            self.activity = None

    def allow(self, share: Callable[[], int]) -> None:
        if self.activity:
            with self._sending, suppress(OSError):
                self._connection.send(("threads", share()))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._kill()

    def reap(self) -> str:
        """Ends the process and all that it started, and says how it ended."""
        with self._lock:
            if self._process is None:
                return "never started"
            self._kill()
            status, self._process, self._step = self._process.wait(), None, None
            with self._sending:
                self._connection.close()
        return f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        self._sending = threading.Lock()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "runner.engines.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,
                env=self._environment,
                start_new_session=True,
            )
        self._connection.send(sys.path)

    def _kill(self) -> None:
        # The process hasn't been waited for, so its number can't yet be anyone else's.
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
