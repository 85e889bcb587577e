"""A run of this root, made ready to be pushed."""

import json
import os
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from runner.errors import Refused
from runner.remotes.layout import (
    Content,
    Damaged,
    Entry,
    ListedFile,
    Listing,
    PushedStep,
    RunAddress,
    Stored,
    encoded,
    record_file,
)
from runner.remotes.references import ReferenceRole, Referent, references_of
from runner.remotes.transport import read_file
from runner.storage.catalog import STEP
from runner.storage.checksums import checksum_of, read_manifest
from runner.storage.dropped import dropped_from
from runner.storage.liveness import ALIVE
from runner.storage.pulled import PULLED, files_not_pulled
from runner.storage.record import LIVE, Record, stored_fields
from runner.storage.scratch import clear_dead_scratch
from runner.storage.sweep import JOBS
from runner.storage.working_folder import settle
from runner.terminal import warn
from runner.traces.portable import portable
from runner.traces.readings import checksum_of_bytes
from runner.traces.trace import Trace

NEVER_LISTED = ("run.json", "sweep.json", "manifest.json", ".units", ALIVE, JOBS, PULLED)
"""What a pull writes by itself, and what is of use only in the root that made it."""


class Parcel:
    def __init__(self, stored: Stored, referents: list[Referent]) -> None:
        self.address, self.stored, self._referents = RunAddress.of(stored), stored, referents
        self.names: dict[Content, str] = {}
        """Where the run has each content."""
        self.made: dict[Content, bytes] = {}
        """What only the remote will have: the list of files, and the trace in its portable form."""
        self._top = stored.path
        if advice := files_not_pulled(self._top):
            raise Damaged(advice)
        if isinstance(stored, Record) and not stored.ended:  # It was killed.
            settle(self._top)
            clear_dead_scratch(self._top.parent)
        try:
            self._manifest = read_manifest(self._top)
        except Refused as refusal:
            raise Damaged(str(refusal)) from None
        self._trace = Trace.of(stored) if isinstance(stored, Record) else None
        self.listing = self._list()
        self._listed = self._add(encoded(self.listing))

    def chunks(self, content: Content) -> Iterable[bytes]:
        if content in self.made:
            return [self.made[content]]
        return self._read(self.names[content], content.size)

    def entry(self, pushed: Container[str]) -> Entry:
        """Returns its entry, given the marks of the runs that the remote has."""
        project = self._trace.root if self._trace else ""
        marks = {
            role: [e.mark for e in self._referents if e.role is role] for role in ReferenceRole
        }
        fields = json.loads((self._top / record_file(self.address.task)).read_bytes())
        if fields["status"] in LIVE:  # No other machine can tell that its process is gone.
            fields = stored_fields(self.stored)
        return Entry(
            record=fields,
            references=references_of(self.stored, self._referents, project),
            needs=[mark for mark in marks[ReferenceRole.SOURCE] if mark and mark in pushed],
            baselines=list(filter(None, marks[ReferenceRole.BASELINE])),
            listing=self._listed,
        )

    def step(self, address: RunAddress) -> PushedStep | None:
        """Returns what lets a pipeline find it, if it can stand for a step."""
        run = self.stored
        if dropped_from(self._top):
            return None
        if isinstance(run, Record) and run.status == "succeeded" and self._trace and run.trace:
            with suppress(OSError, ValueError, KeyError, TypeError):
                key = json.loads((self._top / STEP).read_bytes())
                if f"{key['program']}{key['arguments']}".isalnum() and not key["doubt"]:
                    return PushedStep(address, key, self.listing.files[run.trace].content)
        return None

    def _list(self) -> Listing:
        has_manifest = (self._top / "manifest.json").exists()
        listing = Listing(also_recorded={} if has_manifest else None)
        for name, entry in self._walk(str(self._top), ""):
            if entry.is_dir(follow_symlinks=False):
                listing.folders.append(name)
            elif entry.is_symlink() and (target := self._target_inside(name)):
                listing.links[name] = target
            elif entry.is_symlink() and name not in self._manifest:
                warn(f"{self.address.name}: {name} is a link out of the run, and stays behind")
            elif entry.is_file():
                listing.files[name] = self._file(name, entry.stat())
        dropped = set(dropped_from(self._top))
        for name in sorted(self._manifest.keys() - listing.files.keys()):
            if not (name in dropped or (self._top / name).exists()):
                raise Damaged(f"{name} is missing")
            if listing.also_recorded is not None:
                recorded = self._manifest[name]
                listing.also_recorded[name] = Content(recorded.checksum, recorded.size)
        return listing

    def _walk(self, folder: str, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        has_steps = isinstance(self.stored, Record) and self.stored.steps
        skipped = () if prefix else (*NEVER_LISTED, *["steps"] * bool(has_steps))
        with os.scandir(folder) as found:
            entries = sorted((e for e in found if e.name not in skipped), key=lambda e: e.name)
        for entry in entries:
            yield prefix + entry.name, entry
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(entry.path, f"{prefix}{entry.name}/")

    def _target_inside(self, name: str) -> str | None:
        link = self._top / name
        target = Path(os.path.realpath(link))
        return os.path.relpath(target, link.parent) if target.is_relative_to(self._top) else None

    def _file(self, name: str, status: os.stat_result) -> ListedFile:
        run, recorded = self.stored, self._manifest.get(name)
        if self._trace and isinstance(run, Record) and name == run.trace:
            is_step = run.status == "succeeded" and (self._top / STEP).exists()
            content = self._add(b"".join(portable(self._trace, run, is_step).text()))
        else:
            is_known = recorded and recorded.holds_for(status)
            checksum = recorded.checksum if recorded and is_known else checksum_of(self._top / name)
            if recorded and checksum != recorded.checksum:
                raise Damaged(f"{name} has changed since the run wrote it")
            self.names[content := Content(checksum, status.st_size)] = name
        is_executable = bool(status.st_mode & stat.S_IXUSR)
        return ListedFile(*content, status.st_mtime_ns, is_executable, bool(recorded))

    def _add(self, data: bytes) -> Content:
        self.made[content := Content(checksum_of_bytes(data), len(data))] = data
        return content

    def _read(self, name: str, size: int) -> Iterator[bytes]:
        try:
            yield from read_file(f"{self._top}/{name}", size)
        except OSError as error:
            raise Damaged(f"{name} can't be read: {error.strerror}") from None
