"""Finds runs and sweeps under an outputs root."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from runner.errors import Refused, nearest
from runner.storage.directory import locate, versions
from runner.storage.record import Record
from runner.storage.sweep import Sweep
from runner.task.outputs import NOT_TASKS
from runner.terminal import warn

T = TypeVar("T")


def task_folders(outputs: Path, task: str | None = None) -> list[Path]:
    folders = sorted(filter(Path.is_dir, outputs.iterdir())) if outputs.is_dir() else []
    known = {f.name: f for f in folders if f.name[0] != "." and f.name not in NOT_TASKS}
    if task is None:
        return list(known.values())
    if task not in known:
        advice = nearest(task, known, "give another root with --outputs")
        raise Refused(f"{outputs} has no runs of {task}; {advice}")
    return [known[task]]


def all_runs(folders: Iterable[Path]) -> list[Record]:
    """Newest first."""
    records = load_each(Record.load, (run for folder in folders for run in versions(folder)))
    return sorted(records, key=lambda record: record.started.timestamp(), reverse=True)


def load_each(load: Callable[[Path], T], folders: Iterable[Path]) -> list[T]:
    """One that can't be read is reported, and hides no other."""
    loaded = []
    for folder in folders:
        try:
            loaded.append(load(folder))
        except Refused as refusal:
            warn(f"{refusal}")
    return loaded


def load(name: str, outputs: Path) -> Record | Sweep:
    """Returns the run or sweep that a path, `TASK/v0003`, `TASK/latest` or `TASK/TAG` means."""
    folder = locate(name, outputs)
    return Record.load(folder) if (folder / "run.json").exists() else Sweep.load(folder)


def load_run(name: str, outputs: Path) -> Record:
    if is_sweep(folder := locate(name, outputs)):
        raise Refused(f"{name} is a sweep; `runner show {name}` lists its runs")
    return Record.load(folder)


def is_sweep(folder: Path) -> bool:
    return (folder / "sweep.json").exists() and not (folder / "run.json").exists()
