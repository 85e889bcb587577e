"""The order of one user's queued commands on this machine.

    N.ticket     locked until the command has ended; it says which run that is, and what it needs
    N.waiting    locked until its turn has come

A ticket counts only while it is locked, so a kill or a reboot gives up its place.
"""

import fcntl
import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import Self

import msgspec

from runner.errors import Refused
from runner.leases import exclusive
from runner.storage.liveness import is_locked

_POLL_S = 0.1


@dataclass(frozen=True)
class TicketEntry:
    """What a ticket says."""

    pid: int = 0
    """Of the process that checks it."""
    directory: bytes = b""
    """Its run's or its sweep's; empty while it is being checked."""
    gpus: float = 0
    """How many its jobs take at once. With none, it has the machine to itself."""
    visible: list[str] = field(default_factory=list)
    """The UUIDs of the GPUs that it may use."""

    @property
    def path(self) -> Path | None:
        return Path(os.fsdecode(self.directory)) if self.directory else None

    def fits_beside(self, running: "list[TicketEntry]") -> bool:
        if not all(each.gpus for each in (self, *running)):
            return not running
        taken = sum(each.gpus for each in running if {*each.visible} & {*self.visible})
        return taken + self.gpus <= len(self.visible) + 1e-9


class Ticket:
    """A place in the queue. It passes to any process that is given its `descriptors`."""

    def __init__(self, folder: Path, number: int, descriptors: list[int]) -> None:
        self.folder, self.number, self.descriptors = folder, number, descriptors
        self._files = self._ticket, self._waiting = [FileIO(each, "r+") for each in descriptors]
        for file in self._files:
            os.set_inheritable(file.fileno(), False)
            # A forked child shares the lock, and would hold it after this process is killed.
            os.register_at_fork(after_in_child=file.close)

    @classmethod
    def take(cls) -> Self:
        """Returns the place at the end."""
        with exclusive(folder := queue_folder()):
            live = entries(folder)
            for number in _numbers(folder) - live.keys():
                for suffix in ("waiting", "ticket"):
                    (folder / f"{number}.{suffix}").unlink(missing_ok=True)
            number, descriptors = max(live, default=0) + 1, []
            for suffix in ("ticket", "waiting"):
                descriptors.append(os.open(folder / f"{number}.{suffix}", os.O_RDWR | os.O_CREAT))
                fcntl.flock(descriptors[-1], fcntl.LOCK_EX)
            (ticket := cls(folder, number, descriptors)).write(TicketEntry(os.getpid()))
        return ticket

    def write(self, entry: TicketEntry) -> None:
        os.pwrite(self._ticket.fileno(), msgspec.json.encode(entry), 0)

    def wait_for_room(self) -> None:
        """Waits until it fits beside those before it, all of which have had their turn by now."""
        running = entries(self.folder)
        own = running[self.number]
        running = {number: entry for number, entry in running.items() if number < self.number}
        files = {}
        for number in running:
            with suppress(FileNotFoundError):
                files[number] = FileIO(self.folder / f"{number}.ticket")
        while not own.fits_beside([running[n] for n, file in files.items() if is_locked(file)]):
            time.sleep(_POLL_S)
        for file in files.values():
            file.close()

    def begin(self) -> None:
        """Makes the next in line the first."""
        self._waiting.close()

    def close(self) -> None:
        for file in self._files:
            file.close()


def queue_folder() -> Path:
    # Not TMPDIR or XDG_RUNTIME_DIR, which differ between logins or end with them.
    folder = Path(os.environ.get("RUNNER_QUEUE") or f"/tmp/runner-queue-{os.getuid()}").absolute()
    fix = "set RUNNER_QUEUE to a folder of your own on this machine"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except OSError as error:
        raise Refused(f"can't keep the queue in {folder}: {error.strerror}; {fix}") from None
    if status.st_uid != os.getuid() or status.st_mode & stat.S_IWOTH:
        raise Refused(f"{folder} is a link, or open to other users; {fix}")
    return folder


def entries(folder: Path) -> dict[int, TicketEntry]:
    """Returns what the live tickets say, in order."""
    found = {}
    for number in sorted(_numbers(folder)):
        with suppress(FileNotFoundError), FileIO(folder / f"{number}.ticket") as file:
            if is_locked(file):
                found[number] = TicketEntry()
                with suppress(msgspec.DecodeError):  # It is being written.
                    found[number] = msgspec.json.decode(file.read(), type=TicketEntry)
    return found


def _numbers(folder: Path) -> set[int]:
    return {int(file.stem) for file in folder.glob("*.ticket") if file.stem.isdecimal()}
