"""What runs units. An engine decides where and when, and nothing else."""

from concurrent.futures import Future
from typing import TYPE_CHECKING, Protocol

from runner.units.store import Entry
from runner.units.work import Failure, Step

if TYPE_CHECKING:
    from runner.preflight.plan import Plan


class Engine(Protocol):
    capacity: int
    """How many unfinished units it should be given at a time."""

    def submit(self, step: Step, key: str, unit: object) -> Future[Entry | Failure]:
        """Has `perform` called for the unit somewhere."""

    def no_more_units(self) -> None:
        """The step has no further units, so idle cores can go to those that are running."""

    def activity(self) -> tuple[float, int]:
        """The finished fractions of the running units, summed, and the items ticked in the step."""

    def close(self) -> None:
        """Stops all work and leaves no process behind."""


def start_engine(plan: "Plan") -> Engine:
    from runner.engines.local import LocalEngine

    return LocalEngine(plan)
