"""The runs on a remote, to list them and to find those that are named."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.errors import Refused, nearest
from runner.remotes.layout import MARK_LENGTH, SWEEPS, Damaged, RunAddress, Stored
from runner.remotes.remote import Remote
from runner.storage.catalog import columns_of
from runner.storage.query import MISSING, Query, RunColumns
from runner.storage.record import Record
from runner.storage.sweep import Sweep
from runner.terminal import warn

_SHORTEST_MARK = 4


class Catalog:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def addresses(self, names: Sequence[str]) -> list[RunAddress]:
        """Returns the runs and sweeps that are named, or whose task is; without names, all."""
        if not names:
            return list(self._remote.addresses.values())
        return [address for name in names for address in self._named(name.rstrip("/"))]

    def run(self, name: str) -> Record:
        found = self._records(self._named(name)) if "/" in name else []
        if not (found and isinstance(found[0], Record)):
            raise Refused(f"{name} is no run on {self._remote.name}")
        return found[0]

    def runs(self, task: str | None, query: Query) -> tuple[list[Record], dict[Path, list[str]]]:
        """Returns the runs that answer a query, and the tags of each by its path."""
        addresses = (a for a in self.addresses([task] if task else []) if a.task != SWEEPS)
        runs = [each for each in self._records(addresses) if isinstance(each, Record)]
        paths = {run.id[:MARK_LENGTH]: run.path for run in runs}
        tags: dict[Path, list[str]] = {}
        for name, mark in self._remote.tags(run.task for run in runs).items():
            if mark in paths:
                tags.setdefault(paths[mark], []).append(name.partition("/")[2])
        rows = [columns_of(run) | {"tag": tags.get(run.path)} for run in runs]
        columns = {name: [row.get(name, MISSING) for row in rows] for name in query.columns}
        table = RunColumns(
            columns, lambda: {n for run in runs for n in (*run.metrics, *run.settings)}
        )
        return [runs[place] for place in query.answer(table)[: query.limit]], tags

    def sweeps(self) -> list[Sweep]:
        addresses = (each for each in self._remote.addresses.values() if each.task == SWEEPS)
        return [each for each in self._records(addresses) if isinstance(each, Sweep)]

    def notes(self, runs: Iterable[Record]) -> dict[str, str]:
        """Returns the notes that these runs have, by id."""
        ids = {run.id[:MARK_LENGTH]: run.id for run in runs}
        return {ids[mark]: note.text for mark, note in self._remote.notes(ids).items()}

    def _records(self, addresses: Iterable[RunAddress]) -> list[Stored]:
        """Returns them newest first. Where two were pushed under one name, each has its mark."""
        self._remote.prefetch(wanted := list(addresses))
        counts = Counter(address.name for address in self._remote.addresses.values())
        found = []
        for address in wanted:
            try:
                stored = self._remote.entry(address).stored(address)
            except Damaged as error:
                warn(f"{address}: {error}")
                continue
            name = str(address) if counts[address.name] > 1 else address.name
            # Its curves aren't here, and no folder of this machine may be taken for it.
            absent: dict[str, Any] = {"curves": None} if isinstance(stored, Record) else {}
            found.append(replace(stored, path=Path(self._remote.name, "runs", name), **absent))
        return sorted(found, key=lambda stored: stored.started, reverse=True)

    def _named(self, name: str) -> list[RunAddress]:
        remote, (task, slash, last) = self._remote, name.partition("/")
        if not (runs := [each for each in remote.addresses.values() if each.task == task]):
            tasks = {address.task for address in remote.addresses.values()}
            raise Refused(f"{remote.name} has no runs of {task}; {self._advice(task, tasks)}")
        if not slash:
            return runs
        tags = {}
        if last == "latest":
            sound = (r for r in self._records(runs) if r.status == "succeeded" or task == SWEEPS)
            found = [remote.addresses[each.id[:MARK_LENGTH]] for each in sound][:1]
        elif not (found := [each for each in runs if _is_version_of(each, last)]):
            tags = remote.tags([task])
            found = [each for each in runs if each.mark == tags.get(name)]
        if not found:
            raise Refused(f"{remote.name} has no run {name}; {self._advice(name, tags)}")
        if found[1:]:
            listed = ", ".join(map(str, found))
            raise Refused(f"{len(found)} runs were pushed as {name}; name one of {listed}")
        return found

    def _advice(self, name: str, known: Iterable[str]) -> str:
        return nearest(name, known, f"`runner ls --remote {self._remote.name}` lists what it has")


def _is_version_of(address: RunAddress, text: str) -> bool:
    """With a mark, the version may be any root's."""
    version, dot, mark = text.partition(".")
    if not dot:
        return version == address.version
    is_marked = len(mark) >= _SHORTEST_MARK and address.mark.startswith(mark)
    return is_marked and version[1:].isdecimal()
