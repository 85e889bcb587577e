"""`TASK/.travelled/MARK`: the version that a run had here when it was pushed or pulled.

If it is pruned and pulled again, it takes that back. With a new number it would become `latest`,
however old it is, and the runs that refer to it would never find it.
"""

from contextlib import suppress
from pathlib import Path

from runner.storage.directory import VERSION, make_folder
from runner.storage.files import write_atomically

_TRAVELLED = ".travelled"


def keep_version(run: Path, mark: str) -> None:
    with suppress(OSError):  # A read-only root can be pushed, and is never pruned.
        make_folder(folder := run.with_name(_TRAVELLED))
        write_atomically(folder / mark, run.name)


def former_version(parent: Path, mark: str) -> Path | None:
    """Returns the directory that a run had in this task's folder, if that is still vacant."""
    with suppress(OSError, ValueError):
        if VERSION.fullmatch(version := (parent / _TRAVELLED / mark).read_text()):
            run = parent / version
            return None if run.exists() or run.is_symlink() else run
    return None
