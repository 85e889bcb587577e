"""What every engine is given, and what it does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.errors import Refused
from runner.hooks.parts import load_part
from runner.inputs.input import Input
from runner.observer.region import preloading
from runner.units.work import Work


@dataclass(frozen=True)
class Resources:
    """Which engine computes a run's units, and what those need."""

    engine: str
    workers: int
    """The cores to use on this machine."""
    cluster_cpus: int | None
    """The most cores to use on a cluster; None for all."""
    unit_cpus: int
    unit_gpus: float
    """0 when the device is the CPU."""
    module: str
    """The module of the task's function, which every node must have as it is here."""
    libraries: dict[str, str]
    """The versions of the task's package and of what it depends on."""
    observe: bool = True

    @property
    def environment(self) -> dict[str, str]:
        """The variables that a worker starts with, or only what Python opens in it is seen."""
        return preloading() if self.observe else {}


class Engine(ABC):
    """Runs a run's units somewhere. It is made when the first unit has to be computed."""

    capacity: int
    """How many unfinished units it should be given at a time."""

    def __init__(self, resources: Resources) -> None:
        self.capacity = 2 * resources.workers + 2

    @classmethod
    def cluster_gpus(cls) -> int | None:
        """Returns how many GPUs its cluster has, or None if units run on this machine."""
        return None

    @classmethod  # noqa: B027
    def check(cls, resources: Resources, outputs: Path, inputs: Iterable[Input]) -> None:
        """Raises `Refused`, before the run has a directory, if it couldn't run such units."""

    @abstractmethod
    def submit(self, work: Work) -> Future[Any]:
        """Has `work()` called in any process that shares the outputs, and returns its result."""

    def no_more_units(self) -> None:  # noqa: B027
        """Notes that the call has no further units, so idle cores can go to the running ones."""

    def activity(self) -> tuple[float, int]:
        """Returns the running units' finished fractions, summed, and the call's ticked items."""
        return 0.0, 0

    @abstractmethod
    def close(self) -> None:
        """Stops all work and leaves no process behind."""


def engine_named(name: str) -> type[Engine]:
    engine = load_part("runner_engines", name)
    if not (isinstance(engine, type) and issubclass(engine, Engine)):
        raise Refused(f"the engine {name} must be a subclass of runner.Engine")
    return engine
