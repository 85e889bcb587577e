"""Makes one run of the ranks that a launcher has started runner in, as `srun runner train.py` does.

Rank 0 makes the run, and links it under the name of the launch. Every other rank waits for that
link, runs its own code in the run, and says in the run's scratch folder how that ended.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import xxhash

from runner import ranks
from runner.config.stored import flattened
from runner.errors import Failed, Refused
from runner.preflight.plan import Plan
from runner.preflight.target import Configuration
from runner.storage.directory import make_folder, scratch_of
from runner.storage.files import replacing, write_atomically
from runner.storage.liveness import is_live, keep_alive
from runner.storage.record import Record
from runner.storage.working_folder import WORK
from runner.terminal import echo, warn

WAIT_S = 300
"""How long the ranks wait for each other to arrive."""

_POLL_S = 0.05
_SILENT_S = 10
_SEPARATE = "add join=false if the ranks aren't one training"


class Rendezvous:
    def __init__(self, plan: Plan, rank: int, size: int, launch: str) -> None:
        self.rank, self._size, self._plan = rank, size, plan
        name = xxhash.xxh3_64_hexdigest(ascii(launch).encode())
        self._link = plan.outputs / WORK / f"launch-{name}"
        self._work = _work_of(plan.configuration, size)

    @classmethod
    def of(cls, plan: Plan) -> "Rendezvous | None":
        launched = ranks.launch()
        is_wanted = plan.configuration.own_code and plan.configuration.run_settings.join
        return cls(plan, *launched) if launched and is_wanted else None

    @contextmanager
    def leading(self, run: Path) -> Iterator[None]:
        """Lets the other ranks join, and at the end waits for them. Raises `Failed` for theirs."""
        write_atomically(scratch_of(run) / "work", self._work)
        make_folder(self._link.parent)
        with replacing(self._link) as draft:
            draft.symlink_to(run)
        started = time.monotonic()
        try:
            yield
            for _ in _waiting(started, "the other ranks to start"):
                if all(_place_of(run, rank).exists() for rank in range(1, self._size)):
                    break
            else:
                warn(f"not every rank joined {run.parent.name}/{run.name}; {_SEPARATE}")
            if errors := list(filter(None, (_ending(run, n) for n in range(1, self._size)))):
                raise Failed(errors[0])
        finally:
            self._link.unlink(missing_ok=True)

    def join(self) -> Record | None:
        """Runs this rank in rank 0's run, and returns that with this rank's own status.

        Returns None if rank 0 does other work, or makes no run, so that this rank needs its own.
        """
        if not (run := self._find()):
            warn(f"rank 0 made no run, so rank {self.rank} has its own; {_SEPARATE}")
            return None
        place, error = _place_of(run.path, self.rank), ""
        with keep_alive(place):
            is_same = (scratch_of(run.path) / "work").read_text() == self._work
            try:
                if is_same:
                    self._plan.configuration.settings.join(self._plan, run)
            except Failed as failure:
                error = f"rank {self.rank}: {failure}"
            except BaseException:
                error = f"rank {self.rank} was stopped"
                raise
            finally:
                with suppress(OSError):  # Rank 0 has failed, and its run has ended.
                    write_atomically(place / "ending", error)
        if not is_same:
            warn(f"rank {self.rank} has its own run, as its settings aren't rank 0's; {_SEPARATE}")
            return None
        status = "failed" if error else "succeeded"
        return replace(run, status=status, error=error or None)  # type: ignore[arg-type]

    def _find(self) -> Record | None:
        for _ in _waiting(time.monotonic(), "rank 0"):
            # An earlier launch of this name has ended, or has this rank already.
            with suppress(Refused, OSError):
                if (run := Record.load(self._link)).status == "running":
                    _place_of(run.path, self.rank).mkdir()
                    return run
        return None


def _work_of(configuration: Configuration, size: int) -> str:
    """Returns what the ranks of one training have in common."""
    # As written, since `${now:...}` differs for each rank.
    values = [f"{name}={value}" for name, value in flattened(configuration.unresolved, {})]
    words = configuration.program["words"] if configuration.program else ()
    text = " ".join([configuration.name, *words, *values])
    # Some launchers tell each process its rank among its words. A larger number is another thing.
    same = re.sub(r"rank[= ](\d+)", lambda found: found[0] * (int(found[1]) >= size), text)
    return xxhash.xxh3_64_hexdigest(ascii(same).encode())


def _place_of(run: Path, rank: int) -> Path:
    return scratch_of(run) / f"rank-{rank}"


def _ending(run: Path, rank: int) -> str:
    """Waits for a rank that has joined, and returns its error, if any."""
    place = _place_of(run, rank)
    while place.exists() and not (place / "ending").exists():
        if not is_live(place, "", 0, 0, place) and not (place / "ending").exists():
            return f"the process of rank {rank} is gone"
        time.sleep(_POLL_S)
    return (place / "ending").read_text() if place.exists() else ""


def _waiting(since: float, whom: str) -> Iterator[None]:
    yield
    has_said, began = False, time.monotonic()
    while time.monotonic() - since < WAIT_S:
        if not has_said and (has_said := time.monotonic() - began > _SILENT_S):
            echo(f"waiting for {whom}; {_SEPARATE}")
        time.sleep(_POLL_S)
        yield
