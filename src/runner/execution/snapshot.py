"""Runs code from what a run or a sweep has kept of it, whatever the project looks like now."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from runner import variables
from runner.environment import with_variables
from runner.overlay import origin
from runner.storage.code_store import STORE
from runner.storage.directory import make_folder
from runner.storage.record import Record, RecordedCode
from runner.storage.stats import Stat, has_changed, stat_of
from runner.storage.sweep import Sweep

_MOST_NEIGHBOURS = 1000


@contextmanager
def from_snapshot(snapshot: Sequence[Path], project: Path, keeper: Path) -> Iterator[Path]:
    """Yields a tree that has a snapshot's files, and links to all else in and beside the project.

    Code that starts meanwhile is taken from there. What it writes into the tree is moved into the
    project afterwards, where it would have landed. `keeper` is the run or sweep that has the
    snapshot's folders.
    """
    make_folder((outputs := keeper.parents[1]) / STORE)
    top = Path(tempfile.mkdtemp(prefix="tree-", dir=outputs / STORE)).resolve()
    tree, made = top / (project.name or "project"), dict[Path, Stat | None]()
    try:
        _mirror(snapshot, project, tree, made)
        with suppress(OSError):
            if len(neighbours := list(project.parent.iterdir())) <= _MOST_NEIGHBOURS:
                _link(neighbours, top, made)
        with with_variables({variables.OVERLAY: f"{project}\n{tree}\n{keeper}"}):
            yield tree
    finally:
        _move_new(top, project.parent, made)
        shutil.rmtree(top, ignore_errors=True)


def code_of_snapshot() -> tuple[RecordedCode | None, bytes] | None:
    """Returns git's state, and its patch, as of the snapshot that code runs from, if it does."""
    if not (folder := origin()):
        return None
    kept = Record.load(folder) if Path(folder, "run.json").exists() else Sweep.load(Path(folder))
    patch = Path(folder, kept.code["diff"]) if kept.code and kept.code["diff"] else None
    return kept.code, patch.read_bytes() if patch and patch.is_file() else b""


def _mirror(kept: Sequence[Path], live: Path, tree: Path, made: dict[Path, Stat | None]) -> None:
    tree.mkdir()
    for entry in {each.name: each for folder in kept[::-1] for each in folder.iterdir()}.values():
        if entry.is_dir():
            inner = [folder / entry.name for folder in kept if (folder / entry.name).is_dir()]
            _mirror(inner, live / entry.name, tree / entry.name, made)
        else:
            # A copy, since the code may write to it.
            (copy := tree / entry.name).write_bytes(entry.read_bytes())
            copy.chmod(entry.stat().st_mode | 0o200)
            made[copy] = stat_of(copy)
    if live.is_dir():
        _link([each for each in live.iterdir() if each.name != "__pycache__"], tree, made)


def _link(entries: list[Path], folder: Path, made: dict[Path, Stat | None]) -> None:
    for entry in entries:
        with suppress(FileExistsError):
            (folder / entry.name).symlink_to(entry)
            made[folder / entry.name] = None


def _move_new(folder: Path, live: Path, made: dict[Path, Stat | None]) -> None:
    for entry in folder.iterdir():
        is_untouched = entry.is_symlink() or not has_changed(made.get(entry), stat_of(entry))
        if (entry in made and is_untouched) or entry.name == "__pycache__":
            continue
        if entry.is_dir() and not entry.is_symlink():
            _move_new(entry, live / entry.name, made)
        else:
            live.mkdir(parents=True, exist_ok=True)
            shutil.move(entry, os.path.realpath(live / entry.name))
