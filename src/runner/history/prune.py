"""Chooses runs to delete, and deletes them without touching any other."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from stat import S_ISDIR

from runner.errors import Refused
from runner.storage import code_store
from runner.storage.directory import VERSION, prune_lock, reserve_highest_version, scratch_of
from runner.storage.journal import tidy_index
from runner.storage.lineage import sources_of, steps_of
from runner.storage.notes import set_note
from runner.storage.record import LIVE, Record, now
from runner.storage.scratch import clear_dead_scratch
from runner.storage.store import Store, tags_of
from runner.storage.working_folder import WORK, remove_abandoned, settle
from runner.terminal import warn


@dataclass(frozen=True)
class Selection:
    """A run is selected if it meets every condition that is given."""

    paths: Collection[Path] | None = None
    """Run directories, and the folders of whole tasks."""
    older_than: timedelta | None = None
    statuses: Collection[str] = ()
    keep: int = 0
    """How many of each task's newest runs stay."""

    def among(self, runs: Iterable[Record]) -> list[Record]:
        """Returns the selected runs, given all runs, newest first."""
        newer: Counter[Path] = Counter()
        selected = []
        for run in runs:
            if (
                (self.paths is None or run.path in self.paths or run.path.parent in self.paths)
                and newer[run.path.parent] >= self.keep
                and (not self.statuses or run.status in self.statuses)
                and (not self.older_than or now() - run.started > self.older_than)
            ):
                selected.append(run)
            newer[run.path.parent] += 1
        return selected


def choose(
    outputs: Path, selection: Selection, quiet: bool = False
) -> tuple[list[Record], dict[str, str]]:
    """Returns the selected runs that may go, newest first, and why each of the others stays."""
    runs = Store(outputs, quiet).runs()
    # A linked task's runs lie elsewhere: they can keep ours, but are never deleted.
    own = {folder.resolve() for folder in _own_folders(outputs)}
    selected = selection.among(run for run in runs if run.path.parent in own)
    by_name = {run.name: run for run in runs}
    reasons = _protected(outputs, runs, quiet)
    for name in [name for name in reasons if name in by_name]:
        # Not a baseline's baseline, or `baseline=TASK/latest` would keep every run for good.
        reached = _reachable(sources_of(by_name[name]), by_name, _made_from)
        # A resumed run has all the files of the one before it, but what that one read stays.
        needed = {
            n for each in {name, *reached} for n in sources_of(by_name[each], each == name, False)
        }
        reasons = dict.fromkeys(reached & needed, f"{name} came from it") | reasons
    going = {run.name for run in selected} - reasons.keys()
    for run in runs:
        if run.steps and run.name not in going:
            for step in _reachable(steps_of(run), by_name, steps_of):
                reasons.setdefault(step, f"it is a step of {run.name}")
    spared = {run.name: reasons[run.name] for run in selected if run.name in reasons}
    return [run for run in selected if run.name not in spared], spared


def space_freed(runs: Iterable[Record]) -> int:
    """Returns the bytes that deleting these runs frees."""
    walks = (os.walk(top) for run in runs for top in _folders_of(run.path))
    return space_in(
        f"{top}/{name}" for walk in walks for top, _, names in walk for name in ("", *names)
    )


def space_in(paths: Iterable[str | Path]) -> int:
    """Returns the bytes that deleting these frees. A file counts only if all its hard links go."""
    links_left: dict[tuple[int, int], int] = {}
    freed = 0
    for path in paths:
        with suppress(FileNotFoundError):  # another prune was quicker
            status = os.lstat(path)
            inode, names = (
                (status.st_dev, status.st_ino),
                1 if S_ISDIR(status.st_mode) else status.st_nlink,
            )
            links_left[inode] = links_left.get(inode, names) - 1
            freed += 0 if links_left[inode] else status.st_blocks * 512
    return freed


def delete(outputs: Path, agreed: Iterable[Record]) -> list[Record]:
    """Deletes and returns those of the agreed runs that nothing has come to need meanwhile."""
    with prune_lock(outputs, shared=False):
        runs, _ = choose(outputs, Selection({run.path for run in agreed}), quiet=True)
        for folder in {run.path.parent for run in runs}:
            reserve_highest_version(folder)
        # Out of sight first, and a pipeline before its steps, so a kill leaves no half of one.
        for run in sorted(runs, key=lambda run: not run.steps):
            settle(run.path)
            run.path.rename(run.path.with_name(f".{run.path.name}.deleting"))
            set_note(run.path, "")
    finish_deleting(outputs)
    return runs


def finish_deleting(outputs: Path) -> None:
    """Removes the runs that this or any earlier prune has put out of sight."""
    for folder in _own_folders(outputs):
        if hidden := [each for each in folder.glob(".v*.deleting") if not each.is_symlink()]:
            if not (folder / ".scratch").is_symlink():
                clear_dead_scratch(folder)
            if not (folder / ".index").is_symlink():
                tidy_index(folder)
            for each in hidden:
                _remove_tree(each)
    remove_abandoned(outputs)
    code_store.tidy(outputs)


def _folders_of(run: Path) -> list[Path]:
    """Returns where a run's files lie. A killed run's may still be in its working folder."""
    files = run / "files"
    is_elsewhere = files.is_symlink() and files.readlink().parent.name == WORK
    return [run, scratch_of(run), *[files.resolve()] * is_elsewhere]


def _own_folders(outputs: Path) -> list[Path]:
    folders = (outputs / task for task in Store(outputs).tasks())
    return [folder for folder in folders if not folder.is_symlink()]


def _protected(outputs: Path, runs: Sequence[Record], quiet: bool) -> dict[str, str]:
    """Returns the reason for each run that stays in its own right."""
    folders = {run.path.parent for run in runs}
    latest = {Store(each.parent).latest(each.name) for each in folders}
    latest |= {Path(os.path.realpath(each / "latest")) for each in folders}
    tags = tags_of(runs)
    reasons: dict[str, str] = {}
    for sweep in Store(outputs, quiet=True).sweeps():
        if sweep.status in LIVE:
            needed = [*sweep.reads, *(job.run for job in sweep.jobs if job.run)]
            reasons |= dict.fromkeys(needed, f"{sweep.name} is {sweep.status} and needs it")
    copied = {each.id: each.path for folder in folders for each in _copied_tags(folder)}
    for run in runs:
        if run.id in copied and run.path not in tags:
            reasons[run.name] = f"{copied[run.id].name} is a copy of it"
            if not quiet:
                fix = f"`rm -r {copied[run.id]}` and `runner tag {run.name} {copied[run.id].name}`"
                warn(f"{copied[run.id]} is a folder, as `cp -rL` makes of a tag; {fix} mend it")
        if run.status == "queued" and run.resumed_from:
            reasons[run.resumed_from] = f"{run.name} is queued and carries it on"
        if run.status in LIVE:
            reasons[run.name] = f"it is {run.status}"
        elif run.path in tags:
            reasons[run.name] = f"it is tagged {', '.join(tags[run.path])}"
        elif run.path in latest:
            reasons[run.name] = f"it is {run.task}/latest"
    return reasons


def _copied_tags(folder: Path) -> Iterator[Record]:
    """Yields the runs in a task's folder that stand where a tag's link should."""
    with os.scandir(folder) as entries:
        others = [each for each in entries if not VERSION.fullmatch(each.name)]
    for entry in others:
        if entry.name[0] != "." and entry.name != "latest" and not entry.is_symlink():
            with suppress(Refused):
                yield Record.load(entry.path)


def _made_from(run: Record) -> list[str]:
    return sources_of(run, with_baseline=False)


def _reachable(
    names: Iterable[str], runs: Mapping[str, Record], links: Callable[[Record], list[str]]
) -> set[str]:
    """Returns `names`, and all that following `links` from them leads to."""
    reached: set[str] = set()
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) not in reached and name in runs:
            reached.add(name)
            waiting += links(runs[name])
    return reached


def _remove_tree(top: Path) -> None:
    """Removes a folder that may hold read-only ones, and that another prune may be removing."""
    shutil.rmtree(top, ignore_errors=True)
    for folder, names, _ in os.walk(top):
        for path in [Path(folder), *(Path(folder, name) for name in names)]:
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(path.stat().st_mode | 0o700)
    shutil.rmtree(top, ignore_errors=True)
    with suppress(FileNotFoundError):
        shutil.rmtree(top)  # only to raise the reason, if anything is left
