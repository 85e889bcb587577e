"""Brings runs from a remote into this root, each after those that it refers to."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from runner.errors import Refused, is_disk_full
from runner.remotes.arrival import Arrival
from runner.remotes.labels import pull_notes, pull_tags
from runner.remotes.layout import MARK_LENGTH, SWEEPS, Content, Damaged, RunAddress
from runner.remotes.order import sources_first
from runner.remotes.remote import Remote
from runner.remotes.renamed_files import name_late_arrivals
from runner.remotes.tally import Tally, in_batches
from runner.remotes.transport import read_file
from runner.storage.checksums import checksum_of, read_manifest
from runner.storage.directory import PULL_LOCK, group_writable, locked, point_link, prune_lock
from runner.storage.pulled import files_not_pulled
from runner.storage.store import Store

_RECENT_RUNS = 8
"""So many of a task's newest runs here are searched for files that needn't be fetched."""


class Pull:
    def __init__(
        self,
        remote: Remote,
        outputs: Path,
        with_files: bool = True,
        force: bool = False,
        with_tags: bool = True,
    ) -> None:
        self.tally = Tally()
        self.here: dict[str, Path] = {}
        """The runs in this root, by their mark, for each task that it has had to do with."""
        self._remote, self._with_files, self._force = remote, with_files, force
        self._with_tags = with_tags
        self._root = Path(os.path.realpath(outputs))
        self._store = Store(self._root, quiet=True)
        self._tasks: set[str] = set()
        self._addresses: dict[str, RunAddress] = {}
        self._failed: set[str] = set()
        self._local: dict[Content, str] = {}
        """Where this root's runs have recorded each content."""

    def run(self, named: Sequence[RunAddress]) -> Tally:
        if self._root.is_file():
            raise Refused(f"{self._root} is a file; give a folder with --outputs")
        self._root.mkdir(parents=True, exist_ok=True)
        with (
            group_writable(self._root),
            locked(self._root / PULL_LOCK, shared=False),
            prune_lock(self._root, shared=True),
        ):
            ordered = self._gather(named)
            new = [mark for mark in ordered if self._is_lacking(mark)]
            self.tally.unchanged = len(ordered) - len(new)
            self._find_local_files({self._addresses[mark].task for mark in new})
            for batch in in_batches(new):
                arrivals = list(filter(None, self._remote.side_by_side(self._open, batch)))
                self._fetch(arrivals)
                for arrival in arrivals:
                    self._install(arrival)
            pulled = {mark: self.here[mark] for mark in ordered if mark in self.here}
            self._finish(pulled)
            pull_notes(self._remote, pulled)
            if self._with_tags:
                pull_tags(self._remote, pulled, self._force, self.tally)
        return self.tally

    def _gather(self, named: Sequence[RunAddress]) -> list[str]:
        """Returns the marks of these runs, their baselines and all that they came from."""
        sources: dict[str, list[str]] = {}
        started: dict[str, float] = {}
        wave, is_named = list(dict.fromkeys(named)), True
        while wave:
            self._addresses |= {address.mark: address for address in wave}
            self._remote.prefetch(wave)
            wanted: list[str] = []
            for address in wave:
                try:
                    entry = self._remote.entry(address)
                    started[address.mark] = entry.stored(address).started.timestamp()
                except Damaged as error:
                    self._fail(address.mark, str(error))
                    continue
                sources[address.mark] = [*entry.needs, *entry.baselines]
                wanted += sources[address.mark] if is_named else entry.needs
                for name in (address.name, *(each.name for each in entry.references)):
                    self._look_at(name.partition("/")[0])
            new = (mark for mark in dict.fromkeys(wanted) if mark not in self._addresses)
            wave, is_named = list(filter(None, (self._remote.addresses.get(m) for m in new))), False
        return sources_first(sources, started.__getitem__)

    def _look_at(self, task: str) -> None:
        if task not in self._tasks:
            self._tasks.add(task)
            self.here |= {id_[:MARK_LENGTH]: run for id_, run in self._store.ids(task).items()}

    def _is_lacking(self, mark: str) -> bool:
        run = self.here.get(mark)
        return run is None or bool(self._with_files and files_not_pulled(run))

    def _find_local_files(self, tasks: Iterable[str]) -> None:
        for run in (r for task in tasks for r in islice(self._store.versions(task), _RECENT_RUNS)):
            self._remember_files(run)

    def _remember_files(self, run: Path) -> None:
        with suppress(Refused, OSError):
            for name, each in read_manifest(run).items():
                self._local[Content(each.checksum, each.size)] = f"{run}/{name}"

    def _open(self, mark: str) -> Arrival | None:
        address, entry = self._addresses[mark], self._remote.entry(self._addresses[mark])
        try:
            listing = self._remote.listing(entry)
            arrival = Arrival(address, entry, listing, self._root, mark in self.here)
            arrival.prepare(self._with_files)
            for name in arrival.rewrites.keys() & arrival.files.keys():
                content = arrival.files.pop(name).content
                arrival.documents[name] = self._remote.document(content, name)
        except (Damaged, OSError, UnicodeError) as error:
            self._fail_for(mark, error)
            return None
        return arrival

    def _fetch(self, arrivals: list[Arrival]) -> None:
        wanted: dict[Content, list[tuple[Arrival, str]]] = {}
        for arrival in arrivals:
            for name, file in arrival.files.items():
                wanted.setdefault(file.content, []).append((arrival, name))
        # The largest first, so that no thread is left alone with one at the end.
        ordered = sorted(wanted, key=lambda content: content.size, reverse=True)
        sizes = [content.size for content in ordered if content not in self._local]
        with self.tally.moving("pulling", sizes) as counted:
            self._remote.side_by_side(lambda c: self._place(c, wanted[c], counted), ordered)

    def _place(
        self,
        content: Content,
        places: list[tuple[Arrival, str]],
        counted: Callable[[Iterable[bytes]], Iterator[bytes]],
    ) -> None:
        """Puts one content in all its places, and fetches it only if this root lacks it."""
        source = self._local.get(content)
        if source and not _holds(source, content):
            source = None
        has_it: set[Arrival] = set()
        for arrival, name in places:
            try:
                # Not within one run: code that resumes it would overwrite both names at once.
                if not (source and arrival not in has_it and arrival.link(name, source)):
                    remote = counted(self._remote.receive(content, name))
                    arrival.write(name, read_file(source, content.size) if source else remote)
                has_it.add(arrival)
                source = source or f"{arrival.folder}/{name}"
            except (Damaged, OSError, UnicodeError) as error:
                self._fail_for(arrival.address.mark, error)

    def _install(self, arrival: Arrival) -> None:
        mark = arrival.address.mark
        if mark in self._failed:
            return
        names = {each.mark: each.name for each in arrival.entry.references}
        for source in arrival.entry.needs:
            if source not in self.here:
                what = "wasn't pulled" if source in self._failed else "is missing from the remote"
                self._fail(mark, f"it came from {names.get(source, source)}, which {what}")
                return
        try:
            self.here[mark] = run = arrival.install(self._remote.name, self.here)
        except (Damaged, OSError, UnicodeError) as error:
            self._fail_for(mark, error)
            return
        self._remember_files(run)
        self.tally.runs[str(arrival.address)] = f"{arrival.address.task}/{run.name}"

    def _finish(self, runs: Mapping[str, Path]) -> None:
        """Does what a kill may have cut short too, so it takes the runs that were here already."""
        for mark, run in runs.items():
            try:
                name_late_arrivals(run, self.here)
            except Damaged as error:
                self._fail(mark, str(error))
        for task in {run.parent.name for run in runs.values()}:
            if task == SWEEPS:
                for sweep in islice((each for each in self._store.sweeps() if each.ended), 1):
                    point_link("latest", sweep.path)
            elif latest := self._store.latest(task):
                point_link("latest", latest)
                self._store.update_latest(latest)  # A run may have ended meanwhile.

    def _fail_for(self, mark: str, error: Exception) -> None:
        """A fault that would meet every other run too ends the pull."""
        if is_disk_full(error) or isinstance(error, InterruptedError | PermissionError):
            raise error
        self._fail(mark, str(error))

    def _fail(self, mark: str, reason: str) -> None:
        self._failed.add(mark)
        self.tally.problems.append(f"{self._addresses[mark].name}: {reason}")


def _holds(file: str, content: Content) -> bool:
    """Reads the file, so that damage which its time doesn't show goes no further."""
    with suppress(OSError):
        return os.stat(file).st_size == content.size and checksum_of(file) == content.checksum
    return False
