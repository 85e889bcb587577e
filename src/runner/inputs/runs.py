"""Tells which run a local file lies in, and whether it still is what that run recorded."""

# ruff: noqa: PTH115, PTH116, PTH118, PTH120 (files are many, and Path is slow)

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from runner.errors import Refused
from runner.inputs.stamps import Basis, Stamp
from runner.storage.checksums import Checksum, current_checksum, read_manifest
from runner.storage.dropped import DROPPED, dropped_from
from runner.storage.liveness import ALIVE
from runner.storage.pulled import PULLED, files_not_pulled
from runner.storage.record import HEARD, USAGE_CURVES, Record, is_run
from runner.storage.scratch import PARTIAL
from runner.storage.working_folder import WORK, real_path
from runner.task.outputs import RUN_FILES


@dataclass(frozen=True)
class RunFolder:
    """A run's directory, or a folder inside it."""

    record: Record
    manifest: dict[str, Checksum]
    inside: str
    """The way from the run's directory to the folder: "" or "shards/"."""

    @property
    def bookkeeping(self) -> set[str]:
        """The names in the folder that are about the run, rather than made by its task."""
        if self.inside:
            return set()
        record = self.record
        partial = record.partial or (None if record.ended else PARTIAL)  # if it was killed
        named = (
            record.curves,
            record.environment,
            record.sources,
            record.trace,
            partial,
            record.code and record.code["diff"],
        )
        hidden = ".units", ALIVE, DROPPED, HEARD, PULLED, USAGE_CURVES
        return {*RUN_FILES, *hidden, *(name.rstrip("/") for name in named if name)}


class RunLookup:
    def __init__(self) -> None:
        self.records: dict[Path, Record] = {}
        """The runs that the files and folders seen so far lie in."""
        self.linked: dict[Path, Record] = {}
        """The runs that links to single files lead into, as `best.pt` may."""
        self.damage: list[str] = []
        """How those differ from what their runs recorded."""
        self._folders: dict[str, RunFolder | None] = {}

    def describe(self, location: str) -> tuple[str, int, str]:
        """Returns a file's lasting location, its size and its stamp."""
        folder, _, name = location.rpartition("/")
        if stat.S_ISLNK((status := os.lstat(location)).st_mode):
            status = os.stat(location)
            self._note_target_of(location, folder)
        stamp = Stamp(Basis.MODIFIED, str(status.st_mtime_ns))
        if found := self.folder(folder):
            self.records[found.record.path] = found.record
            # `latest` may move on while this run reads.
            location = f"{found.record.path}/{found.inside}{name}"
            if recorded := found.manifest.get(found.inside + name):
                stamp = Stamp.parse(current_checksum(location, status, recorded))
                if str(stamp) != recorded.checksum:
                    self.damage.append(f"{location} has changed since its run wrote it")
        return location, status.st_size, str(stamp)

    def _note_target_of(self, link: str, folder: str) -> None:
        holder = os.path.dirname(os.path.join(folder, os.readlink(link)))
        if holder not in self._folders:
            with suppress(Refused):
                self._folders[holder] = self.folder(str(real_path(holder)))
        if found := self._folders.get(holder):
            self.linked[found.record.path] = found.record

    def check_whole(self, folder: str) -> None:
        """Notes the run that a folder lies in, and each recorded file that it has lost."""
        if found := self.folder(folder):
            if found.inside.partition("/")[0] not in found.bookkeeping:
                self.check_pulled(folder)
            self.records[found.record.path] = found.record
            skipped = found.bookkeeping
            names = (name for name in found.manifest if name.partition("/")[0] not in skipped)
            files = (found.record.path / name for name in names if name.startswith(found.inside))
            dropped = {found.record.path / name for name in dropped_from(found.record.path)}
            self.damage += (
                f"{file} {'was dropped by prune --files' if file in dropped else 'is missing'}"
                for file in files
                if not file.exists()
            )

    def check_pulled(self, folder: str) -> None:
        """Refuses a folder in a run that was pulled without its files."""
        if (found := self.folder(folder)) and (advice := files_not_pulled(found.record.path)):
            raise Refused(advice)

    def folder(self, folder: str) -> RunFolder | None:
        """Returns a folder's place in a run, or None if it lies in none."""
        if folder and folder not in self._folders:
            parent, _, name = folder.rpartition("/")
            found = None
            is_indirect = Path(folder).is_symlink() or parent.endswith(f"/{WORK}")
            if is_indirect and (real := str(real_path(folder))) != folder:
                found = self.folder(real)
            elif is_run(Path(folder)):
                record = Record.load(folder)
                found = RunFolder(record, read_manifest(record.path), "")
            elif outer := self.folder(parent):
                found = replace(outer, inside=f"{outer.inside}{name}/")
            self._folders[folder] = found
        return self._folders.get(folder)
