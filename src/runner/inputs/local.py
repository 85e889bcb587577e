"""Finds local files, and the runs that they lie in."""

import glob
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from runner.errors import Refused
from runner.inputs.file import File
from runner.inputs.patterns import expand
from runner.storage.checksums import Checksum, current_checksum, read_manifest
from runner.storage.record import Record, is_run
from runner.task.outputs import RUN_FILES

_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class _Place:
    """A folder inside a run."""

    record: Record
    manifest: dict[str, Checksum]
    inside: str
    """The way from the run's directory to the folder: "" or "shards/"."""

    def missing(self) -> list[Path]:
        files = (self.record.path / name for name in self.manifest if name.startswith(self.inside))
        return [file for file in files if not file.exists()]


class Finder:
    def __init__(self, outputs: Path | None = None, hidden: bool = False) -> None:
        self.runs: dict[Path, Record] = {}
        """The runs that the files found so far lie in."""
        self.damage: list[str] = []
        """How those files differ from what their runs recorded."""
        self._hidden = hidden
        self._outputs = outputs.stat() if outputs and outputs.is_dir() else None
        self._places: dict[str, _Place | None] = {}

    def find(self, spec: str) -> Iterator[File]:
        """The files of an absolute path or pattern. What exists is never read as a pattern."""
        path = Path(spec)
        if _exists(path):
            yield from self._named(path, "" if path.is_dir() else path.name)
            return
        root = next(folder for folder in path.parents if _exists(folder))
        for name in expand(str(path.relative_to(root))):
            if _exists(root / name):
                matches = [name]
            elif not _WILDCARD.search(name):
                raise Refused(f"{root / name} doesn't exist; check the path")
            elif not (matches := glob.glob(name, root_dir=root, recursive=True)):  # noqa: PTH207
                raise Refused(f"nothing matches {root / name}; check the pattern")
            for match in matches:
                if not self._is_output(root, match):
                    yield from self._named(root / match, match)

    def whole(self, path: PurePath) -> list[object]:
        """What a path stands for: where it is, from its run's root if it has one, and its files."""
        location = str(Path(path).absolute())
        files = sorted(self.find(location), key=lambda file: file.name)
        folder, name = (location, "") if Path(path).is_dir() else os.path.split(location)
        place = self._place(folder)
        return [place.inside + name if place else location, *files]

    def file(self, location: str, name: str, listed: bool = False) -> File:
        status = os.stat(location)  # noqa: PTH116
        folder, _, base = location.rpartition("/")
        stamp = str(status.st_mtime_ns)
        if place := self._place(folder):
            self.runs[place.record.path] = place.record
            # `latest` may move on while this run reads.
            location = f"{place.record.path}/{place.inside}{base}"
            if recorded := place.manifest.get(place.inside + base):
                stamp = current_checksum(location, status, recorded)
                if stamp != recorded.checksum:
                    self.damage.append(f"{location} has changed since its run wrote it")
        return File(location, name, status.st_size, stamp, listed)

    def _named(self, path: Path, name: str) -> Iterator[File]:
        if path.is_dir():
            if place := self._place(str(path)):
                self.runs[place.record.path] = place.record
                self.damage += (f"{file} is missing" for file in place.missing())
            elif (path / "latest").is_symlink() and is_run(path / "latest"):
                raise Refused(f"{path} holds every run of a task; name one, as in {path}/latest")
            yield from self._walk(str(path), f"{name}/".lstrip("/"), frozenset())
        elif path.is_file():
            yield self.file(str(path), name)
        else:
            raise Refused(f"{path} is neither a file nor a folder; give a stream as 'pipe:COMMAND'")

    def _walk(self, folder: str, prefix: str, above: frozenset[tuple[int, int]]) -> Iterator[File]:
        status = Path(folder).stat()
        here = (status.st_dev, status.st_ino)
        if here in above or (above and self._outputs and os.path.samestat(status, self._outputs)):
            return
        place = self._place(folder)
        bookkeeping = (*RUN_FILES, ".units") if place and not place.inside else ()
        with os.scandir(folder) as entries:
            shown = (entry for entry in entries if self._hidden or entry.name[0] != ".")
            visible = [entry for entry in shown if entry.name not in bookkeeping]
        for entry in visible:
            name = prefix + entry.name
            if entry.is_dir():
                yield from self._walk(entry.path, f"{name}/", above | {here})
            elif entry.is_file():
                yield self.file(entry.path, name, listed=True)
            elif entry.is_symlink() and not _exists(Path(entry.path)):
                # The task reports it when it fails to read it; it mustn't vanish unnoticed.
                yield File(entry.path, name, 0, "broken link", listed=True)

    def _is_output(self, root: Path, match: str) -> bool:
        """Whether a pattern that starts outside the outputs root has strayed into it."""
        folders = [Path(match), *Path(match).parents][:-1]
        outputs = self._outputs
        return outputs is not None and any(
            stat.S_ISDIR((status := (root / folder).stat()).st_mode)
            and os.path.samestat(status, outputs)
            for folder in folders
        )

    def _place(self, folder: str) -> _Place | None:
        if folder and folder not in self._places:
            parent, _, name = folder.rpartition("/")
            place = None
            if Path(folder).is_symlink():
                place = self._place(os.path.realpath(folder))
            elif is_run(Path(folder)):
                record = Record.load(folder)
                place = _Place(record, read_manifest(record.path), "")
            elif outer := self._place(parent):
                place = _Place(outer.record, outer.manifest, f"{outer.inside}{name}/")
            self._places[folder] = place
        return self._places.get(folder)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path raises on a pattern too long for a name)
