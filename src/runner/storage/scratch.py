"""Where a run's outputs lie until they are whole, and what becomes of a killed run's."""

import shutil
from contextlib import suppress
from pathlib import Path

from runner.errors import Refused
from runner.storage.directory import VERSION, scratch_of
from runner.storage.files import files_in, make_links_movable
from runner.storage.record import Record
from runner.storage.working_folder import settle

PARTIAL = "partial"


def staging_of(run: Path) -> Path:
    """Returns the folder in which a task writes its outputs, before they get their final names."""
    return scratch_of(run) / "outputs"


def keep_unfinished(run: Path, folder: Path) -> None:
    """Moves what is left of a run's outputs in scratch space into `folder`."""
    staging = staging_of(run)
    links = make_links_movable(staging) if staging.exists() else []
    for file in {*files_in(staging), *links}:
        inside = file.relative_to(staging)
        if not (run / inside).exists():  # as a unit's file does
            (folder / inside).parent.mkdir(parents=True, exist_ok=True)
            file.replace(folder / inside)


def clear_dead_scratch(parent: Path) -> None:
    """Removes the scratch space of runs that were killed. Their outputs so far are kept."""
    for scratch in (parent / ".scratch").glob("v*"):
        with suppress(Refused, OSError):  # Another run may be doing the same.
            if scratch.is_symlink() or not VERSION.fullmatch(scratch.name):
                continue
            if (run := parent / scratch.name).exists():
                if Record.load(run).status == "running":
                    continue
                settle(run)
                keep_unfinished(run, run / PARTIAL)
            shutil.rmtree(scratch, ignore_errors=True)
