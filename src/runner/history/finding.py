"""Finds and loads the runs and sweeps under an outputs root."""

import gc
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from runner.errors import Refused, nearest
from runner.storage.directory import locate, versions
from runner.storage.record import Record, read_record
from runner.storage.sweep import Sweep
from runner.task.outputs import NOT_TASKS
from runner.terminal import warn

T = TypeVar("T")


def load(name: str, outputs: Path) -> Record | Sweep:
    """Returns the run or sweep that a path, `TASK/v0003`, `TASK/latest` or `TASK/TAG` means."""
    folder = locate(name, outputs)
    return Record.load(folder) if (folder / "run.json").exists() else Sweep.load(folder)


def load_run(name: str, outputs: Path) -> Record:
    if isinstance(found := load(name, outputs), Sweep):
        raise Refused(f"{name} is a sweep; `runner show {name}` lists its runs")
    return found


def task_folders(outputs: Path, task: str | None = None) -> list[Path]:
    """Returns the folder of every task, or of the one that is named."""
    folders = sorted(filter(Path.is_dir, outputs.iterdir())) if outputs.is_dir() else []
    known = {f.name: f for f in folders if f.name[0] != "." and f.name not in NOT_TASKS}
    if task is None:
        return list(known.values())
    if (task := task.rstrip("/")) not in known:
        advice = nearest(task, known, "give another root with --outputs")
        raise Refused(f"{outputs} has no runs of {task}; {advice}")
    return [known[task]]


def all_runs(folders: Iterable[Path], quiet: bool = False) -> list[Record]:
    """Returns the runs in these tasks' folders, newest first."""
    paths = (run for folder in folders for run in versions(folder.resolve()))
    gc.disable()  # records hold no cycles, and looking for them takes a fifth of the time
    try:
        records = list(_readable(_load_resolved, paths, quiet))
    finally:
        gc.enable()
    return sorted(records, key=lambda record: record.started.timestamp(), reverse=True)


def all_sweeps(outputs: Path, quiet: bool = False) -> Iterator[Sweep]:
    """Yields the sweeps, newest first."""
    return _readable(Sweep.load, versions(outputs / "sweeps"), quiet)


def _load_resolved(path: Path) -> Record:
    """Does as `Record.load`, without resolving the path of each of thousands of runs again."""
    record = read_record(Record, path, "run.json")
    return Record.load(path) if record.status == "running" else record


def _readable(read: Callable[[Path], T], folders: Iterable[Path], quiet: bool) -> Iterator[T]:
    """Yields what can be read. A damaged record gets a warning, and hides no other."""
    for folder in folders:
        try:
            yield read(folder)
        except Refused as refusal:
            if not quiet and folder.exists():  # else it has just been pruned
                warn(str(refusal))
