"""Finds the local files that a path or a pattern names."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from runner.errors import Refused
from runner.inputs.file import File
from runner.inputs.patterns import expand
from runner.inputs.runs import RunLookup
from runner.inputs.stamps import Basis, Stamp
from runner.storage.record import is_run

_WILDCARD = re.compile(r"[*?\[]")
_Inodes = frozenset[tuple[int, int]]


class Finder:
    """Follows links to folders, but none that leads back up, and stays out of the outputs root."""

    def __init__(self, outputs: Path | None = None, hidden: bool = False) -> None:
        self.runs = RunLookup()
        self.folders: dict[str, int] = {}
        """The modification time of each folder that was listed whole."""
        self._hidden = hidden
        self._outputs = _inode(outputs) if outputs and outputs.is_dir() else None

    def find(self, spec: str) -> Iterator[File]:
        """Yields the files of an absolute path or pattern. What exists is never a pattern."""
        path = Path(spec)
        if _exists(path):
            yield from self._named(path, "" if path.is_dir() else path.name)
            return
        root = next(folder for folder in path.parents if _exists(folder))
        self.runs.check_pulled(str(root))
        above = _inodes_down_to(root)
        for name in expand(str(path.relative_to(root))):
            if _exists(root / name):
                parts = [glob.escape(part) for part in name.split("/")]
            elif _WILDCARD.search(name):
                parts = name.split("/")
            else:
                raise Refused(f"{root / name} doesn't exist; check the path")
            matches = list(self._glob(root, [part for part in parts if part], above))
            if not matches and not _exists(root / name):
                raise Refused(f"nothing matches {root / name}; check the pattern")
            for match in matches:
                yield from self._named(match, str(match.relative_to(root)))

    def whole(self, path: PurePath) -> tuple[str, list[File]]:
        """Returns where a path is, from its run's directory if it has one, and all its files."""
        location = str(Path(path).absolute())
        files = sorted(self.find(location), key=lambda file: file.name)
        folder, name = (location, "") if Path(path).is_dir() else os.path.split(location)
        found = self.runs.folder(folder)
        return found.inside + name if found else location, files

    def _file(self, location: str, name: str, listed: bool = False) -> File:
        location, size, stamp = self.runs.describe(location)
        return File(location, name, size, stamp, listed)

    def _named(self, path: Path, name: str) -> Iterator[File]:
        if path.is_dir():
            self.runs.check_whole(str(path))
            is_task = (path / "latest").is_symlink() and is_run(path / "latest")
            if is_task and not self.runs.folder(str(path)):
                raise Refused(f"{path} holds every run of a task; name one, as in {path}/latest")
            yield from self._walk(str(path), f"{name}/".lstrip("/"), _inodes_down_to(path))
        elif path.is_file():
            yield self._file(str(path), name)
        else:
            raise Refused(f"{path} is neither a file nor a folder; give a stream as 'pipe:COMMAND'")

    def _glob(self, folder: Path, parts: Sequence[str], above: _Inodes) -> Iterator[Path]:
        """Matches a part at a time, as the `**` of `glob` follows a link round in circles."""
        part, *rest = parts
        if part == "**" and rest:
            yield from self._glob(folder, rest, above)
        for name in glob.iglob(part, root_dir=folder):  # noqa: PTH207
            path = folder / name
            if not path.is_dir():
                yield from () if rest else [path]
            elif (inode := _inode(path)) != self._outputs and (inode not in above or name == part):
                if not rest:
                    yield path
                if rest or part == "**":
                    yield from self._glob(path, parts if part == "**" else rest, above | {inode})

    def _walk(self, folder: str, prefix: str, above: _Inodes) -> Iterator[File]:
        self.folders[folder] = Path(folder).stat().st_mtime_ns
        found = self.runs.folder(folder)
        skipped = found.bookkeeping if found else set()
        holds_steps = bool(found and found.inside == "steps/" and found.record.steps)
        with os.scandir(folder) as entries:
            shown = (entry for entry in entries if self._hidden or entry.name[0] != ".")
            visible = [entry for entry in shown if entry.name not in skipped]
        for entry in visible:
            name = prefix + entry.name
            if entry.is_dir():
                if holds_steps:
                    self.runs.check_whole(entry.path)
                if (inode := _inode(entry.path)) not in above and inode != self._outputs:
                    yield from self._walk(entry.path, f"{name}/", above | {inode})
            elif entry.is_file():
                yield self._file(entry.path, name, listed=True)
            elif holds_steps:
                self.runs.damage.append(f"the run of the step {entry.path} is missing")
            elif entry.is_symlink() and not _exists(Path(entry.path)):
                # The task reports it when it fails to read it; it mustn't vanish unnoticed.
                yield File(entry.path, name, 0, str(Stamp(Basis.BROKEN_LINK)), listed=True)


def _inode(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)  # noqa: PTH116
    return status.st_dev, status.st_ino


def _inodes_down_to(folder: Path) -> _Inodes:
    return frozenset(map(_inode, [folder, *folder.resolve().parents]))


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path raises on a pattern too long for a name)
