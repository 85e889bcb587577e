"""The one way to tell, without reading a file, whether it has changed."""

import os
import time
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


class Stat(NamedTuple):
    """What is known of a file's state. A field that is None says nothing."""

    size: int | None = None
    mtime_ns: int | None = None
    inode: int | None = None
    ctime_ns: int | None = None
    """Shows every change, but also a new hard link, so it suits only files that get none."""


fields_of = attrgetter("st_size", "st_mtime_ns", "st_ino", "st_ctime_ns")
"""Takes an `os.stat_result` to the fields of a `Stat`, faster than making one."""


def stat_of(path: str | Path) -> Stat | None:
    """Returns the stat of a file or folder as it is now; None if it can't be reached."""
    try:
        return Stat(*fields_of(os.stat(path)))  # noqa: PTH116
    except OSError:
        return None


def has_changed(earlier: Stat | None, now: Stat | None) -> bool:
    """Says whether a file came or went, or differs in anything that was known of it."""
    if earlier is None or now is None:
        return earlier is not now
    return any(then not in (None, later) for then, later in zip(earlier, now, strict=True))


def is_settled(ctime_ns: int) -> bool:
    """Says whether the file system's clock has moved on, so that the next change will show."""
    tick = _TICK_NS if ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    return abs(time.time_ns() - ctime_ns) > tick
