"""What runs units. An engine decides where and when, and nothing else."""

import os
from concurrent.futures import Future
from typing import TYPE_CHECKING, Protocol

from runner.units.store import Entry
from runner.units.work import Failure, Step

if TYPE_CHECKING:
    from runner.preflight.plan import Plan


class Engine(Protocol):
    capacity: int
    """How many unfinished units it should be given at a time."""

    def submit(
        self, step: Step, key: str, unit: object, to_come: int | None
    ) -> Future[Entry | Failure]:
        """Has `perform` called for the unit somewhere. At most `to_come` follow, if it is known."""

    def no_more_units(self) -> None:
        """The step has no further units, so idle cores can go to those that are running."""

    def activity(self) -> tuple[float, int]:
        """The finished fractions of the running units, summed, and the items ticked in the step."""

    def close(self) -> None:
        """Stops all work and leaves no process behind."""


def start_engine(plan: "Plan") -> Engine:
    if plan.run_settings.engine == "ray":
        from runner.engines.ray.engine import RayEngine

        return RayEngine(plan)
    from runner.engines.local import LocalEngine

    return LocalEngine(plan)


def worker_environment(unit_cpus: int) -> dict[str, str]:
    """The variables that every engine's workers start with."""
    threads = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    # glibc otherwise returns each large buffer to the system, and faults it in again.
    malloc = {"MALLOC_TRIM_THRESHOLD_": 128 << 20, "MALLOC_MMAP_THRESHOLD_": 32 << 20}
    return dict.fromkeys(threads, str(unit_cpus)) | {
        name: os.environ.get(name, str(size)) for name, size in malloc.items()
    }
