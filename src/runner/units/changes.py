"""Holds what a unit used against what its fingerprint was taken of.

Each check raises `Failed` for a change that makes the result wrong. It returns False for one that
may be harmless, such as a new file in a folder: that result serves its run, but is never reused.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from tempfile import gettempdir

from runner.errors import Failed
from runner.inputs.file import File, stat_when_found
from runner.libraries.imports import Location, digest_of, locate
from runner.libraries.loaded import watch_imports
from runner.libraries.reach import Reach
from runner.storage.journal import UnitRecord
from runner.storage.stats import Stat, has_changed, stat_of


@dataclass(frozen=True)
class PathState:
    """What the `Path`s in a value led to when its fingerprint was taken."""

    files: list[File] = field(default_factory=list)
    times: dict[str, int | None] = field(default_factory=dict)
    """The modification time of each folder, and None for each path that didn't exist."""

    def check(self) -> bool:
        unchanged = check_files(self.files)
        stats = {path: None if t is None else Stat(mtime_ns=t) for path, t in self.times.items()}
        return unchanged and not any(has_changed(stats[path], stat_of(path)) for path in stats)


def check_files(files: Iterable[File]) -> bool:
    """Checks local files. Permissions are in no stamp, so an unreadable one is unverified."""
    unchanged = True
    for file in files:
        if (stat := stat_when_found(file)) and has_changed(stat, stat_of(file.location)):
            raise Failed(f"{file} changed during the run; run the command again")
        if file.size and file.location.startswith("/"):
            unchanged &= os.access(file.location, os.R_OK)
    return unchanged


def check_imported(code: Sequence[Reach]) -> None:
    """Checks the modules that this process has imported. An edit after that can't affect it."""
    for reach in code:
        for module, digest in reach.modules.items():
            if module in sys.modules and _imported_digest(module) != digest:
                raise Failed(f"the code of {module} changed during the run; run the command again")


def check_code(code: Sequence[Reach]) -> bool:
    """Checks the modules, also those imported late or run as a program, and their data files."""
    check_imported(code)
    for reach in code:
        for module in reach.modules.keys() - sys.modules.keys():
            if _current_digest(_location(module).file) != reach.modules[module]:
                return False
    return not any(changed_data(code))


def changed_data(code: Sequence[Reach]) -> Iterator[str]:
    """Yields each data file of the code that is no longer what it was."""
    for reach in code:
        for name, digest in reach.data.items():
            if _current_digest(path := data_path(*name), ":" in digest) != digest:
                yield path


def data_path(top: str, path: str) -> str:
    """Returns where a file lies that `Reach.data` names so."""
    return f"{_location(top).parent}/{path}"


def imports_outside(code: Sequence[Reach]) -> dict[str, tuple[str, str]]:
    """Returns the project's modules that this process has loaded though no source names them.

    One that an earlier unit loaded counts too, since importing it again leaves no sign.
    """
    return {
        file: (module, digest)
        for file, (module, digest) in list(watch_imports().items())
        if not any(reach.modules.get(module) == digest for reach in code)
    }


def has_same_imports(entry: UnitRecord) -> bool:
    """Says whether each module that `imports_outside` found for a unit is as it was then."""
    for file, (module, digest) in entry.imports.items():
        # A library may have written it for one process, as PyTorch does.
        was_temporary = file.startswith(gettempdir()) and _current_digest(file) is None
        found = locate(module)  # The project may be another checkout now.
        files = filter(None, [None if was_temporary else file, found.file if found else None])
        if any(_current_digest(each) != digest for each in files):
            return False
    return True


@cache
def _imported_digest(module: str) -> str | None:
    file = _location(module).file
    loaded = watch_imports().get(file or "")
    return loaded[1] if loaded else _current_digest(file)


def _location(module: str) -> Location:
    return _location_on(module, *sys.path)


@cache
def _location_on(module: str, *_path: str) -> Location:
    return locate(module) or Location(None, ())


def _current_digest(file: str | None, by_time: bool = False) -> str | None:
    return _digest_at(file, by_time, stat) if (stat := stat_of(file or "")) else None


@lru_cache(maxsize=1 << 16)
def _digest_at(file: str, by_time: bool, _stat: Stat) -> str | None:
    return digest_of(file, -1) if by_time else digest_of(file)
