"""Runs units in worker processes on this machine."""

import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import LifoQueue

from runner.engines.engine import Engine, Resources
from runner.machine import gpu_variables, usable_gpus
from runner.processes import WorkerDied, WorkerProcess, worker_environment
from runner.units.inside import Activity
from runner.units.work import MapCall, Outcome, UnitFailure, Work

_ATTEMPTS = 2


class LocalEngine(Engine):
    def __init__(self, resources: Resources) -> None:
        environment = worker_environment(resources.unit_cpus) | resources.environment
        environments = [environment] * max(1, resources.workers // resources.unit_cpus)
        if resources.unit_gpus and (gpus := usable_gpus() * int(1 / resources.unit_gpus)):
            gpus = gpus[: len(environments)]
            environments = [environment | gpu_variables([gpu]) for gpu in gpus]
        self._cores = resources.workers
        self._slots = [_Slot(environment) for environment in environments]
        # Last in, first out: a worker that has started is used before another is.
        self._idle: LifoQueue[_Slot] = LifoQueue()
        for slot in self._slots:
            self._idle.put(slot)
        self._threads = ThreadPoolExecutor(len(self._slots))
        self._lock = threading.Lock()
        self._call: MapCall | None = None
        self._unfinished = self._items = 0
        self._all_submitted = False
        self.capacity = 2 * len(self._slots) + 2

    def submit(self, work: Work) -> Future[Outcome]:
        call, pickled = work.call, pickle.dumps(work.unit)
        with self._lock:
            if call is not self._call:
                self._call, self._items = call, 0
            self._unfinished += 1
            self._all_submitted = False
        outcome = self._threads.submit(self._run, call, pickled)
        outcome.add_done_callback(self._finished)
        return outcome

    def no_more_units(self) -> None:
        self._all_submitted = True
        self._share_cores()

    def activity(self) -> tuple[float, int]:
        running = [activity for slot in self._slots if (activity := slot.activity)]
        return sum(a.fraction for a in running), self._items + sum(a.items for a in running)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for slot in self._slots:
            slot.close()
        self._threads.shutdown()
        for slot in self._slots:
            slot.stop()

    def _run(self, call: MapCall, unit: bytes) -> Outcome:
        slot = self._idle.get()
        try:
            for _ in range(_ATTEMPTS):
                try:
                    outcome, items = slot.run(call, unit, self._cores_each)
                except WorkerDied as death:
                    ending = str(death)
                    slot.stop()
                else:
                    with self._lock:
                        self._items += items
                    return outcome
            return UnitFailure(f"its worker {ending}, twice; if memory ran out, lower workers")
        finally:
            self._idle.put(slot)

    def _finished(self, _: object) -> None:
        with self._lock:
            self._unfinished -= 1
        self._share_cores()

    def _cores_each(self) -> int:
        """Returns the cores for each running unit, rounded up so that none stays idle."""
        running = min(self._unfinished, len(self._slots)) if self._all_submitted else None
        return -(-self._cores // running) if running else self._cores // len(self._slots)

    def _share_cores(self) -> None:
        if self._all_submitted:
            for slot in self._slots:
                slot.set_threads(self._cores_each)


class _Slot:
    """A place for one worker, which is started when it is first needed and again after it dies."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.activity: Activity | None = None
        self._environment = environment
        self._lock = threading.Lock()
        self._counting = threading.Lock()
        self._worker: WorkerProcess | None = None
        self._call: MapCall | None = None
        self._closed = False

    def run(self, call: MapCall, unit: bytes, threads: Callable[[], int]) -> tuple[Outcome, int]:
        """Returns the unit's outcome and the items that it ticked, or raises `WorkerDied`."""
        with self._lock:
            if self._closed:
                return UnitFailure("the run has ended"), 0
            if self._worker is None:
                self._worker = WorkerProcess("runner.engines.worker:serve", self._environment)
            worker, self.activity = self._worker, Activity()
        try:
            if call is not self._call:
                worker.send(("call", pickle.dumps(call)))
                self._call = call
            self.set_threads(threads)
            worker.send(("unit", unit))
            while True:
                outcome, self.activity = worker.receive()
                if outcome is not None:
                    return outcome, self.activity.items
        finally:
            self.activity = None

    def set_threads(self, threads: Callable[[], int]) -> None:
        # Counted under a lock, so that an older count is never sent after a newer one.
        if self.activity and (worker := self._worker):
            with self._counting, suppress(WorkerDied):
                worker.send(("threads", threads()))

    def close(self) -> None:
        """Kills the worker, and starts no other."""
        with self._lock:
            self._closed = True
            if self._worker:
                self._worker.kill()

    def stop(self) -> None:
        with self._lock:
            if self._worker:
                self._worker.stop()
            self._worker = self._call = None
