"""What a run has written outside its own folder, and what that means for what it read."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from runner.observer import accesses
from runner.observer.accesses import Access
from runner.storage.stats import is_settled
from runner.traces.places import Kind, Place, Places
from runner.traces.readings import Readings, look_up
from runner.traces.trace import ABSENT, Trace


class _Write(NamedTuple):
    place: Place
    name: str
    kinds: str
    """All that was done to it, in order."""


class Writes:
    def __init__(self, places: Places, readings: Readings) -> None:
        self.folders: set[str] = set()
        """The folders in which the run has made or removed anything."""
        self.count_for_reuse = True
        self._places, self._readings = places, readings
        self._files: dict[str, _Write] = {}
        self._unsettled: list[str] = []
        self._temporary: set[str] = set()
        self._opened: list[tuple[str, int]] = []

    def add(self, access: Access, place: Place, name: str) -> None:
        if place.kind not in (Kind.ORDINARY, Kind.CACHE):
            return
        path = place.path + name
        if place.kind is Kind.ORDINARY and access.kind in (accesses.WRITTEN, accesses.APPENDED):
            self._opened.append((path, max(0, access.size) * (access.kind == accesses.APPENDED)))
        if place.temporary == "":
            self._temporary.add(os.path.realpath(path))
        if path not in self._files:
            self._unsettled.append(path)
        earlier = self._files[path].kinds if path in self._files else ""
        self._files[path] = _Write(
            place, name, earlier + access.kind * (access.kind not in earlier)
        )
        if access.kind == accesses.WRITTEN and access.type == accesses.FOLDER:  # by renaming it
            self.folders.add(f"{path}/")
            with suppress(OSError), os.scandir(path) as entries:
                for entry in entries:
                    type_ = accesses.FOLDER * entry.is_dir(follow_symlinks=False)
                    moved = Access(accesses.WRITTEN, entry.path, type_)
                    self.add(moved, self._places.of(path, access.is_relative), entry.name)

    def take_opened(self) -> list[tuple[str, int]]:
        """Returns the files that were written since the last call, and how much of each was old."""
        opened, self._opened = self._opened, []
        return opened

    def name(self, path: str) -> None:
        """Has what was written at a path count, though it lies where temporary files do."""
        self._temporary.discard(os.path.realpath(path))

    def made(self, place: Place, name: str) -> bool:
        """Says whether what is at this path now is the run's own work."""
        if place.temporary in self._temporary:
            return True
        write = self._files.get(place.path + name)
        return write is not None and write.kinds not in (accesses.APPENDED, accesses.CREATED)

    def touched(self, path: str) -> bool:
        return path in self._files or f"{path}/" in self.folders

    def settle(self, trace: Trace) -> Iterator[str]:
        """Puts the writes into the trace, and yields each file that was read and then changed."""
        writes = {(w := self._files[path]).place.name + w.name: w for path in self._unsettled}
        self._unsettled = []
        read = trace.read.take(writes)
        trace.looked_up.take(writes)
        for name, write in writes.items():
            place, status = write.place, _status(write.place.path + write.name)
            top = os.path.realpath(place.path + write.name) if place.temporary == "" else None
            is_temporary = (top or place.temporary) in self._temporary
            is_folder = status and stat.S_ISDIR(status.st_mode)
            kind = self._places.of(place.path + write.name).kind if is_folder else place.kind
            if kind is Kind.CACHE or write.name.endswith(".lock"):
                continue
            if (content := read.get(name)) and content[0]:
                if status and (status.st_size, status.st_mtime_ns) == content[:2]:
                    trace.read.add(place.name, write.name, content)  # as a database is opened
                    continue
                yield name
            if self.count_for_reuse:
                self._record(trace, write, status, is_temporary)

    def _record(
        self, trace: Trace, write: _Write, status: os.stat_result | None, is_temporary: bool
    ) -> None:
        place, name, kinds = write
        if status and stat.S_ISREG(status.st_mode):
            checksum = self._readings.checksum(place.path, name, status)
            ctime_ns = status.st_ctime_ns * is_settled(status.st_ctime_ns)
            trace.written.add(
                place.name, name, (status.st_size, status.st_mtime_ns, ctime_ns, checksum)
            )
            if is_temporary or kinds.replace(accesses.DELETED, "") == accesses.APPENDED:
                trace.transient.append(place.name + name)
        elif not is_temporary and (status or kinds == accesses.DELETED):
            found = look_up(place.path + name) if status else ABSENT
            trace.looked_up.add(place.name, name, found)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None
