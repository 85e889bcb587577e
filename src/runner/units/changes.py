"""Holds the files that a unit was given against what its fingerprint was taken of.

Each check raises `Failed` for a change that makes the result wrong. It returns False for one that
may be harmless, such as a new file in a folder: that result serves its run, but is never reused.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from runner.errors import Failed
from runner.inputs.file import File, stat_when_found
from runner.storage.stats import Stat, has_changed, stat_of


@dataclass(frozen=True)
class PathState:
    """What the `Path`s in a value led to when its fingerprint was taken."""

    files: list[File] = field(default_factory=list)
    times: dict[str, int | None] = field(default_factory=dict)
    """The modification time of each folder, and None for each path that didn't exist."""
    given: list[str] = field(default_factory=list)
    """The paths themselves."""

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
