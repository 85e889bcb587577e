"""What a file, a folder, a pattern or a variable comes to, to make a trace or check one."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

import xxhash

from runner.errors import Refused
from runner.inputs.local import Finder
from runner.inputs.runs import RunFolder, RunLookup
from runner.observer.accesses import Access
from runner.storage.checksums import checksum_of
from runner.traces.places import Places
from runner.traces.trace import ABSENT, IS_FOLDER

SMALL_FILE_BYTES = 16 << 20
_READ_AT_ONCE = 1 << 16


class Readings:
    def __init__(self, places: Places) -> None:
        self._places, self._lookup = places, RunLookup()

    def run_at(self, folder: str) -> RunFolder | None:
        """Returns a folder's place in a run, if it lies in one."""
        with suppress(Refused, OSError):
            return self._lookup.folder(folder.rstrip("/"))
        return None

    def checksum(self, folder: str, name: str, status: os.stat_result) -> str | None:
        """Returns a file's checksum, from its run where that has it; None if it is unreadable."""
        found = self.run_at(folder)
        recorded = found.manifest.get(found.inside + name) if found else None
        if recorded and recorded.holds_for(status):
            return recorded.checksum
        with suppress(OSError):
            if status.st_size > SMALL_FILE_BYTES:
                return checksum_of(folder + name)
            return checksum_of_bytes(read_bytes(folder + name))
        return None

    def checksum_as_opened(self, folder: str, name: str, access: Access) -> str | None:
        """Returns it only if the file is still the one that was opened."""
        status = os.stat(folder + name)
        checksum = self.checksum(folder, name, status)
        status = os.stat(folder + name) if access.size > _READ_AT_ONCE else status
        is_same = (status.st_size, status.st_mtime_ns) == (access.size, access.mtime_ns)
        return checksum if is_same else None

    def names_in(self, folder: str) -> list[str] | None:
        """Returns a folder's entries, but for those that running anything adds."""
        try:
            names = set(os.listdir(folder)) - {"__pycache__"}
        except OSError:
            return None
        real = os.path.realpath(folder)
        if real in (os.path.dirname(self._places.outputs), self._places.tree):
            names.discard(os.path.basename(self._places.outputs))
        found = self.run_at(folder)
        if self._places.is_kept_by_runner(f"{real}/x") or (found and not found.inside):
            names -= {*(found.bookkeeping if found else ()), *(n for n in names if n[0] == ".")}
        return sorted(names)

    def listing(self, folder: str) -> str:
        return digest([self.names_in(folder)])

    def matches(self, pattern: str) -> str:
        """Returns a digest of the names that a pattern matches."""
        try:
            return digest(sorted(file.name for file in Finder().find(pattern)))
        except (Refused, OSError):
            return digest([])


def look_up(path: str) -> int:
    """Returns a file's size, `IS_FOLDER` or `ABSENT`."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ABSENT
    return IS_FOLDER if status.st_mode & 0o170000 == 0o040000 else status.st_size


def modules_in(folder: str, names: Iterable[str]) -> dict[str, str]:
    """Returns, for each of these modules that a folder has, the entry that makes it one."""
    wanted, found = set(names), {}
    with suppress(OSError):
        for entry in os.listdir(folder or "."):
            if (name := entry.partition(".")[0]) not in wanted:
                continue
            if entry in (f"{name}.py", f"{name}.pyc") or entry.endswith(".so"):
                found[name] = entry
            elif entry == name and os.path.isdir(path := os.path.join(folder, entry)):
                sources = sorted(each for each in os.listdir(path) if each.endswith(".py"))
                first = "__init__.py" if "__init__.py" in sources else "".join(sources[:1])
                found |= {name: f"{entry}/{first}"} if first else {}
    return found


def variable_digest(name: str, environment: Mapping[str, str]) -> str:
    """Returns a hash of a variable's value that doesn't give it away."""
    names = (
        sorted(each for each in environment if each.startswith(name)) if name[-1:] == "_" else []
    )
    values = [(each, environment.get(each)) for each in (name, *names)]
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def read_bytes(file: str) -> bytes:
    # Without waiting, should it have become a pipe.
    descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return b"".join(iter(lambda: os.read(descriptor, 1 << 16), b""))
    finally:
        os.close(descriptor)


def checksum_of_bytes(data: bytes) -> str:
    return f"xxh3:{xxhash.xxh3_128_hexdigest(data)}"


def digest(values: Iterable[object]) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(list(values)).encode())
