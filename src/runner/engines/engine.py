"""What every engine is given, and what it does."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from runner.units.work import MapCall, Outcome, Unit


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


class Engine(Protocol):
    capacity: int
    """How many unfinished units it should be given at a time."""

    def submit(self, call: MapCall, unit: Unit, to_come: int | None) -> Future[Outcome]:
        """Has `run_unit` called for it somewhere. At most `to_come` follow, if that is known."""

    def no_more_units(self) -> None:
        """Notes that the call has no further units, so idle cores can go to the running ones."""

    def activity(self) -> tuple[float, int]:
        """Returns the running units' finished fractions, summed, and the call's ticked items."""

    def close(self) -> None:
        """Stops all work and leaves no process behind."""
