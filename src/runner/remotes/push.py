"""Sends runs to a remote: first all their files, and only then the entry that shows each."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from runner.errors import Refused
from runner.remotes.former_versions import keep_version
from runner.remotes.labels import push_notes, push_tags
from runner.remotes.layout import ADDRESS, SWEEPS, Content, Damaged, RunAddress, Stored
from runner.remotes.order import sources_first
from runner.remotes.parcel import Parcel
from runner.remotes.references import ReferenceRole, Referent, referents_of
from runner.remotes.remote import Remote
from runner.remotes.tally import Tally, in_batches
from runner.storage.directory import prune_lock
from runner.storage.record import LIVE, Record
from runner.storage.store import Store


def runs_named(store: Store, names: Sequence[str]) -> list[Stored]:
    """Returns the runs and sweeps that are named, or whose task is; without names, all."""
    if not names:
        return [*store.runs(), *store.sweeps()]
    found: list[Stored] = []
    for name in names:
        if name.rstrip("/") == SWEEPS:
            found += store.sweeps()
        elif "/" not in name.rstrip("/") and not Path(name, "run.json").exists():
            found += store.runs(name)
        else:
            found.append(store.get(name))
    return found


class Push:
    def __init__(
        self, remote: Remote, outputs: Path, force: bool = False, repair: bool = False
    ) -> None:
        """With `repair`, it trusts nothing that the remote has of these runs."""
        self.tally = Tally()
        self._remote, self._outputs, self._force, self._repair = remote, outputs, force, repair
        self._runs: dict[str, Stored] = {}
        self._referents: dict[str, list[Referent]] = {}
        self._failed: set[str] = set()

    def run(self, named: Iterable[Stored]) -> Tally:
        self._gather(named)
        sources = {mark: self._sources_of(mark, ReferenceRole.BASELINE) for mark in self._runs}
        ordered = sources_first(sources, lambda mark: self._runs[mark].started.timestamp())
        new = [mark for mark in ordered if self._repair or mark not in self._remote.addresses]
        self.tally.unchanged = len(ordered) - len(new)
        for batch in in_batches(new):
            with prune_lock(self._outputs, shared=True):
                parcels = list(filter(None, map(self._pack, batch)))
                self._send(parcels)
                for parcel in parcels:
                    self._publish(parcel)
        there = [run for mark, run in self._runs.items() if mark in self._remote.addresses]
        push_notes(self._remote, there)
        push_tags(self._remote, there, self._force, self.tally)
        return self.tally

    def _gather(self, named: Iterable[Stored]) -> None:
        """Takes in these runs, their baselines, and all that any of them came from."""
        waiting = [(stored, True) for stored in named]
        while waiting:
            stored, is_named = waiting.pop()
            address = RunAddress.of(stored)
            if stored.status in LIVE:
                self.tally.skipped[stored.name] = stored.status
            elif not ADDRESS.fullmatch(str(address)):
                fault = f"{stored.path} is not the directory of a run in an outputs root"
                self.tally.problems.append(fault)
            elif (is_new := address.mark not in self._runs) or is_named:
                if is_new:
                    self._runs[address.mark] = stored = _with_started_steps(stored)
                    self._referents[address.mark] = referents_of(stored)
                roles = (
                    (ReferenceRole.SOURCE, ReferenceRole.BASELINE)
                    if is_named
                    else (ReferenceRole.SOURCE,)
                )
                referents = self._referents[address.mark]
                waiting += [(e.stored, False) for e in referents if e.stored and e.role in roles]

    def _sources_of(self, mark: str, *more: ReferenceRole) -> list[str]:
        referents = self._referents[mark]
        return [e.mark for e in referents if e.mark and e.role in (ReferenceRole.SOURCE, *more)]

    def _pack(self, mark: str) -> Parcel | None:
        try:
            return Parcel(self._runs[mark], self._referents[mark])
        except (Damaged, Refused) as error:
            self._fail(mark, str(error))
        except OSError as error:
            self._fail(mark, f"{error.filename} can't be read: {error.strerror}")
        return None

    def _send(self, parcels: list[Parcel]) -> None:
        """Sends each content that the remote lacks, from the first run that has it undamaged."""
        holders: dict[Content, list[Parcel]] = {}
        for parcel in parcels:
            for content in {*parcel.names, *parcel.made}:
                holders.setdefault(content, []).append(parcel)
        wanted = {each for each in holders if each.size}
        lacking = wanted if self._repair else self._remote.lacking(wanted)
        # The largest first, so that no thread is left alone with one at the end.
        ordered = sorted(lacking, key=lambda content: content.size, reverse=True)

        def send_from(parcel: Parcel, content: Content) -> None:
            fault = f"{parcel.names.get(content)} has changed since the run wrote it"
            self._remote.send(content, lambda: counted(parcel.chunks(content)), fault)

        def send(content: Content) -> None:
            for parcel in holders[content]:
                try:
                    return send_from(parcel, content)
                except Damaged as error:
                    self._fail(parcel.address.mark, str(error))
            return None

        with self.tally.moving("pushing", [content.size for content in ordered]) as counted:
            self._remote.side_by_side(send, ordered)

    def _publish(self, parcel: Parcel) -> None:
        mark = parcel.address.mark
        if mark in self._failed:
            return
        sources = self._failed.intersection(self._sources_of(mark))
        if failed := [each for each in sources if each not in self._remote.addresses]:
            self._fail(mark, f"it came from {self._runs[min(failed)].name}, which wasn't pushed")
            return
        address = self._remote.addresses.get(mark, parcel.address)
        entry = parcel.entry(self._remote.addresses)
        try:
            entry.stored(parcel.address)
            parcel.listing.check()
        except Damaged as error:  # No pull would take it.
            self._fail(mark, str(error))
            return
        if step := parcel.step(address):
            self._remote.add_step(step, parcel.stored.started.timestamp())
        keep_version(parcel.stored.path, mark)
        self._remote.add(address, entry)
        self.tally.runs[str(address)] = parcel.address.name

    def _fail(self, mark: str, reason: str) -> None:
        self._failed.add(mark)
        self.tally.problems.append(f"{self._runs[mark].name}: {reason}")


def _with_started_steps(stored: Stored) -> Stored:
    """Only its links tell which runs a killed pipeline's last steps had. `resume` needs those."""
    if not isinstance(stored, Record) or stored.ended:
        return stored
    steps = dict(stored.steps)
    for name, step in stored.steps.items():
        if not step["run"] and (link := stored.path / "steps" / name).exists():
            with suppress(Refused):
                run = Record.load(link)
                steps[name] = {**step, "run": run.name, "status": run.status}
    return replace(stored, steps=steps)
