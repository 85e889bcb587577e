"""Hands each unit to Ray, which places it and runs it again if its worker or node is lost."""

import os
import pickle
import sys
import time
from collections.abc import Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import exceptions

from runner.engines.engine import Engine, Resources
from runner.engines.ray.checks import check_cluster
from runner.engines.ray.connection import Node, join_cluster, nodes, start_instance, stop_instance
from runner.engines.ray.node import DriverEnvironment
from runner.engines.ray.worker import compute
from runner.inputs.input import Input
from runner.machine import usable_gpus
from runner.processes import worker_environment
from runner.terminal import warn
from runner.units.work import MapCall, Outcome, UnitFailure, Work

_RETRIES = 3
_RECOUNT_S = 5
_CANCEL_S = 10


@dataclass
class _StoredCall:
    """The `run.map` call whose units are being submitted, in Ray's object store."""

    call: MapCall
    stored: "ray.ObjectRef[bytes]"
    items: int = 0


class RayEngine(Engine):
    def __init__(self, resources: Resources) -> None:
        self._cpus = resources.unit_cpus
        self._gpus = resources.unit_gpus
        self._expected = DriverEnvironment.here(resources.module, resources.libraries)
        self._environment = worker_environment(self._cpus) | resources.environment
        self._is_ours = not join_cluster()
        self._most_cpus = None if self._is_ours else resources.cluster_cpus
        if self._is_ours:
            self._environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
            gpus = len(usable_gpus()) if self._gpus else 0
            start_instance(max(resources.workers, self._cpus), gpus, self._environment)
        self._remotes: dict[int, Any] = {}
        self._current: _StoredCall | None = None
        self._unfinished: dict[Future[Outcome], ray.ObjectRef[Any]] = {}
        self._nodes: list[Node] = []
        self._count_nodes()

    @classmethod
    def cluster_gpus(cls) -> int | None:
        return sum(node.gpus for node in nodes()) if join_cluster() else None

    @classmethod
    def check(cls, resources: Resources, outputs: Path, inputs: Iterable[Input]) -> None:
        if join_cluster():
            check_cluster(resources, outputs, inputs)

    def submit(self, work: Work) -> Future[Outcome]:
        call, unit, to_come = work.call, work.unit, work.to_come
        if self._current is None or self._current.call is not call:
            self._current = _StoredCall(call, ray.put(pickle.dumps(call)))
        cpus = self._cpus if to_come is None else self._widest(len(self._unfinished) + 1 + to_come)
        task = self._remote(cpus).remote(
            self._expected, self._current.stored, pickle.dumps(unit), cpus
        )
        outcome: Future[Outcome] = Future()
        self._unfinished[outcome] = task
        outcome.add_done_callback(lambda _: outcome.cancelled() and ray.cancel(task, force=True))
        task.future().add_done_callback(partial(self._finished, self._current, outcome))
        return outcome

    def activity(self) -> tuple[float, int]:
        if time.monotonic() - self._counted > _RECOUNT_S:
            self._count_nodes()
        return 0.0, self._current.items if self._current else 0

    def close(self) -> None:
        if unfinished := self._unfinished.copy():
            for outcome in unfinished:
                outcome.cancel()
            ray.wait(list(unfinished.values()), num_returns=len(unfinished), timeout=_CANCEL_S)
        if self._is_ours:
            stop_instance()

    def _count_nodes(self) -> None:
        """Sets the capacity to twice what can run: no core waits, and an autoscaler sees demand."""
        before, self._nodes, self._counted = self._nodes, nodes(), time.monotonic()
        for gone in set(before) - set(self._nodes):
            then = "the others carry on" if self._slots(self._cpus) else "waiting for another"
            warn(f"the Ray node {gone.name} is gone; {then}")
        self.capacity = 2 * self._slots(self._cpus) + 2
        if self._most_cpus:
            self.capacity = min(self.capacity, max(1, self._most_cpus // self._cpus))

    def _slots(self, cpus: int) -> int:
        slots = sum(node.slots(cpus, self._gpus) for node in self._nodes)
        return min(slots, self._most_cpus // cpus) if self._most_cpus else slots

    def _widest(self, units: int) -> int:
        """Returns the most cores that each of a few units can have, all running at once."""
        cpus = self._cpus
        if units < self.capacity:
            # What fits the smallest node still fits when a larger one is lost.
            most = min((n.cpus for n in self._nodes if n.slots(cpus, self._gpus)), default=cpus)
            while cpus < most and self._slots(cpus + 1) >= units:
                cpus += 1
        return cpus

    def _remote(self, cpus: int) -> Any:
        if cpus not in self._remotes:
            self._remotes[cpus] = ray.remote(
                num_cpus=cpus,
                num_gpus=self._gpus,
                max_retries=_RETRIES,
                runtime_env={"env_vars": self._environment},
            )(compute)
        return self._remotes[cpus]

    def _finished(self, current: _StoredCall, outcome: Future[Outcome], task: Future[Any]) -> None:
        """Passes a Ray task's result on. It is called in a thread of Ray's."""
        error = task.exception()
        result, items = (_lost(error), 0) if error else task.result()
        current.items += items
        del self._unfinished[outcome]
        with suppress(InvalidStateError):  # the task has stopped asking for it
            outcome.set_result(result)


def _lost(error: BaseException) -> UnitFailure:
    if isinstance(error, exceptions.OutOfMemoryError):
        message = "its node ran out of memory; lower workers, or give the nodes fewer CPUs"
    elif isinstance(error, exceptions.WorkerCrashedError | exceptions.NodeDiedError):
        message = f"its worker or node died, {_RETRIES + 1} times"
    else:
        message = f"Ray couldn't run it ({type(error).__name__}; run.log has the details)"
    return UnitFailure(message, str(error))
