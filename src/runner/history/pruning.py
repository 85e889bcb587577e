"""Chooses runs to delete, and deletes them without touching any other."""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from runner.storage.directory import newest_success, reserve_highest_version, scratch_of
from runner.storage.journal import tidy_index
from runner.storage.record import Record, now


@dataclass(frozen=True)
class Selection:
    """A run is chosen if it meets every condition that is given."""

    task: str | None = None
    older_than: timedelta | None = None
    statuses: Collection[str] = ()
    keep: int = 0
    """How many of each task's newest runs stay."""


def choose(runs: Sequence[Record], selection: Selection) -> list[Record]:
    """From all runs, newest first. Never a live run, one that it reads, or a task's `latest`."""
    live = [run for run in runs if run.status == "running"]
    read = {each["run"] for run in live for given in run.inputs.values() for each in given["runs"]}
    folders = {run.path.parent for run in runs}
    spared = {newest_success(folder) for folder in folders}
    spared |= {(folder / "latest").resolve() for folder in folders}
    seen: Counter[Path] = Counter()
    chosen = []
    for run in runs:
        seen[run.path.parent] += 1
        if run.status == "running" or run.path in spared or run.name in read:
            continue
        if (
            selection.task in (None, run.path.parent.name)
            and seen[run.path.parent] > selection.keep
            and (not selection.statuses or run.status in selection.statuses)
            and (not selection.older_than or now() - run.started > selection.older_than)
        ):
            chosen.append(run)
    return chosen


def space_freed(runs: Iterable[Record]) -> int:
    """Counts a file only if all of its hard links go."""
    links_left: dict[tuple[int, int], int] = {}
    freed = 0
    for run in runs:
        for top in (run.path, scratch_of(run.path)):
            for folder, _, names in os.walk(top):
                freed += os.lstat(folder).st_blocks * 512
                for name in names:
                    status = os.lstat(f"{folder}/{name}")
                    inode = (status.st_dev, status.st_ino)
                    links_left[inode] = links_left.get(inode, status.st_nlink) - 1
                    freed += 0 if links_left[inode] else status.st_blocks * 512
    return freed


def delete(runs: Sequence[Record]) -> None:
    folders = {run.path.parent for run in runs}
    for folder in folders:
        reserve_highest_version(folder)
    for run in runs:
        # Out of sight first, so that a stop halfway leaves no half of a run.
        run.path.rename(run.path.with_name(f".{run.path.name}.deleting"))
        if not scratch_of(run.path).parent.is_symlink():
            shutil.rmtree(scratch_of(run.path), ignore_errors=True)
    for folder in folders:
        for doomed in folder.glob(".v*.deleting"):
            shutil.rmtree(doomed)
        if not (folder / ".index").is_symlink():
            tidy_index(folder)
