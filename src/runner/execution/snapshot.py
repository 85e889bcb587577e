"""Runs code from what a run or a sweep has kept of it, whatever the project looks like now."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from runner import variables
from runner.environment import with_variables
from runner.overlay import in_project, origin
from runner.storage.code_store import STORE
from runner.storage.directory import make_folder
from runner.storage.files import files_in
from runner.storage.record import Record, RecordedCode
from runner.storage.sweep import Sweep
from runner.terminal import warn

_MOST_NEIGHBOURS = 1000


@contextmanager
def from_snapshot(snapshot: Sequence[Path], project: Path, keeper: Path) -> Iterator[Path]:
    """Yields a tree that has a snapshot's files, and links to all else in and beside the project.

    Code that starts meanwhile is taken from there. What it writes into the tree is moved into the
    project afterwards, where it would have landed. `keeper` is the run or sweep that has the
    snapshot's folders.
    """
    make_folder((outputs := keeper.parents[1]) / STORE)
    top = Path(tempfile.mkdtemp(prefix=_prefix(keeper), dir=outputs / STORE)).resolve()
    tree, folder = _Tree(top, project.parent), top / (project.name or "project")
    with with_variables({variables.OVERLAY: f"{project}\n{folder}\n{keeper}"}):
        try:
            tree.mirror(snapshot, project, folder)
            with suppress(OSError):
                if len(neighbours := list(project.parent.iterdir())) <= _MOST_NEIGHBOURS:
                    tree.link(neighbours, top)
            yield folder
        finally:
            tree.dissolve()


def recover(snapshot: Path, project: Path, keeper: Path) -> None:
    """Moves into the project what the code of a keeper that was killed wrote into its tree."""
    for top in (keeper.parents[1] / STORE).glob(f"{_prefix(keeper)}*"):
        tree, folder = _Tree(top, project.parent), top / (project.name or "project")
        tree.recall(snapshot, folder)
        with with_variables({variables.OVERLAY: f"{project}\n{folder}\n{keeper}"}):
            tree.dissolve()


def _prefix(keeper: Path) -> str:
    return f"tree-{xxhash.xxh3_64_hexdigest(os.fsencode(keeper))}-"


def differs(snapshot: Sequence[Path], project: Path) -> bool:
    """Says whether the project lacks any of a snapshot's files, or has it in another form."""
    files = ((file, project / file.relative_to(top)) for top in snapshot for file in files_in(top))
    return not all(_holds(live, kept.read_bytes()) for kept, live in files)


def code_of_snapshot() -> tuple[RecordedCode | None, bytes] | None:
    """Returns git's state, and its patch, as of the snapshot that code runs from, if it does."""
    if not (folder := origin()):
        return None
    kept = Record.load(folder) if Path(folder, "run.json").exists() else Sweep.load(Path(folder))
    patch = Path(folder, kept.code["diff"]) if kept.code and kept.code["diff"] else None
    return kept.code, patch.read_bytes() if patch and patch.is_file() else b""


class _Tree:
    def __init__(self, top: Path, live: Path) -> None:
        """`top` stands for the folder `live`."""
        self._top, self._live = top, live
        self._copies: dict[Path, bytes] = {}
        self._links: set[tuple[Path, int, int]] = set()
        self._linked: set[Path] = set()
        """Where it put those links."""

    def mirror(self, kept: Sequence[Path], live: Path, folder: Path) -> None:
        folder.mkdir()
        for entry in {each.name: each for one in kept[::-1] for each in one.iterdir()}.values():
            if entry.is_dir():
                inner = [one / entry.name for one in kept if (one / entry.name).is_dir()]
                self.mirror(inner, live / entry.name, folder / entry.name)
            else:
                # A copy, since the code may write to it.
                (copy := folder / entry.name).write_bytes(data := entry.read_bytes())
                self._copies[copy] = data
                copy.chmod(entry.stat().st_mode | 0o200)
        if live.is_dir():
            self.link([each for each in live.iterdir() if each.name != "__pycache__"], folder)

    def recall(self, kept: Path, folder: Path) -> None:
        """Learns which files are copies, in a tree that another process has made."""
        self._copies |= {folder / f.relative_to(kept): f.read_bytes() for f in files_in(kept)}
        self._linked.add(self._top)  # Any file may have taken the place of a link.

    def link(self, entries: list[Path], folder: Path) -> None:
        for entry in entries:
            with suppress(FileExistsError):
                (folder / entry.name).symlink_to(entry)
                self._links.add(_identity(folder / entry.name))
                self._linked.add(folder / entry.name)

    def dissolve(self) -> None:
        """Removes the tree, but for what the code wrote there and the project can't take."""
        found = [Path(at, n) for at, inner, files in os.walk(self._top) for n in (*inner, *files)]
        removed = [self._live / each.relative_to(self._top) for each in self._linked - {*found}]
        # Links first, as the code may have renamed a file in order to write another in its place.
        for entry in sorted(found, key=lambda each: (not each.is_symlink(), -len(each.parts))):
            target = self._live / entry.relative_to(self._top)
            try:
                if entry.is_symlink():
                    self._move_link(entry, target)
                elif entry.is_dir():
                    with suppress(OSError):
                        entry.rmdir()
                else:
                    self._move_file(entry, target)
            except OSError as error:
                warn(f"what the code wrote to {target} stays in {entry}: {error.strerror or error}")
        if kept := sorted(each for each in removed if each != self._live and each.exists()):
            more = f" and {len(kept) - 1} more" * bool(kept[1:])
            warn(f"the code deleted only its link to {kept[0]}{more}, which is still there")
        with suppress(OSError):
            self._top.rmdir()

    def _move_file(self, file: Path, target: Path) -> None:
        kept = self._copies.get(file)
        if file.parent.name == "__pycache__" or (kept is not None and _holds(file, kept)):
            file.unlink()
        elif kept is not None and target.exists() and not _holds(target, kept):
            raise FileExistsError("the project has a newer version")
        elif kept is None and self._has_appeared(file, target):
            raise FileExistsError("another file of that name was made meanwhile")
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, os.path.realpath(target))

    def _has_appeared(self, file: Path, target: Path) -> bool:
        is_new = target.is_file() and self._linked.isdisjoint([file, *file.parents])
        return is_new and not filecmp.cmp(file, target, shallow=False)

    def _move_link(self, link: Path, target: Path) -> None:
        if (leads_to := link.readlink()) != target:
            target.parent.mkdir(parents=True, exist_ok=True)
            if _identity(link) in self._links:
                leads_to.rename(target)
            else:
                if target.is_symlink():
                    target.unlink()
                target.symlink_to(in_project(str(leads_to)))
        link.unlink()


def _identity(link: Path) -> tuple[Path, int, int]:
    """Returns what stays the same when a link is renamed."""
    return link.readlink(), link.lstat().st_ino, link.lstat().st_mtime_ns


def _holds(file: Path, data: bytes) -> bool:
    return file.is_file() and file.stat().st_size == len(data) and file.read_bytes() == data
