"""Finished units on disk.

    TASK/v0007/.units/KEY/        the unit's files
    TASK/v0007/.units/KEY.json    its journal entry, written last: the unit is whole if this is
    TASK/.index/KEY               the name of a run that holds it
    TASK/.index/.count            a byte for each name in that folder

The index makes a look-up cost the same after any number of runs. It is only a short cut: where it
misleads, or has lost names, the runs themselves are searched.
"""

# Building a Path costs more than the system call that it is for, and a unit takes a dozen.
# ruff: noqa: PTH102, PTH103, PTH105, PTH110, PTH116, PTH120, PTH123, PTH208

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import msgspec

from runner.errors import is_disk_full
from runner.storage.checksums import Checksum, current_checksum, seal
from runner.storage.directory import make_folder, scratch_of
from runner.storage.files import files_in, link_or_copy, make_links_movable


@dataclass(frozen=True)
class UnitRecord:
    """What the journal says of a finished unit."""

    run: str
    files: dict[str, Checksum]
    value: Any
    reusable: bool = True
    """False if it may rest on something that its key doesn't tell, so it serves its run alone."""
    links: dict[str, str] = field(default_factory=dict)
    """Where each link to a folder leads. A link to a file has become a copy."""
    trace: str | None = None
    """The name of the trace of what its worker had read by its end."""


def folder_of(run: Path, key: str) -> Path:
    return run / f".units/{key}"


def _entry_of(run: str | Path, key: str) -> str:
    return f"{run}/.units/{key}.json"


def keys_in(run: Path) -> list[str]:
    try:
        names = os.listdir(run / ".units")
    except OSError:
        return []
    return [name.removesuffix(".json") for name in names if name.endswith(".json")]


def read_unit(run: Path, key: str) -> UnitRecord | None:
    return _read(_entry_of(run, key))


def commit(run: Path, key: str, draft: Path, entry: UnitRecord) -> UnitRecord:
    """Moves the folder that a unit has written into the run, and journals it with its files."""
    links = {
        str(link.relative_to(draft)): str(link.readlink())
        for link in make_links_movable(draft)
        if not link.is_file()
    }
    files = {str(file.relative_to(draft)): seal(file) for file in files_in(draft)}
    folder = folder_of(run, key)
    if folder.exists():
        # A node that was given up for lost may have finished it, and the task may be reading that.
        if first := read_unit(run, key):
            shutil.rmtree(draft)
            return first
        shutil.rmtree(folder)
    draft.rename(folder)
    # Indexed first, so that a kill can't leave a journalled unit that no look-up finds.
    _index(run, key)
    entry = _journal(run, key, replace(entry, files=files, links=links))
    # Another run's rebuild may have dropped the pointer while the unit had no entry yet.
    if not os.path.exists(f"{os.path.dirname(run)}/.index/{key}"):
        _index(run, key)
    return entry


def mark_not_reusable(run: Path, key: str) -> None:
    """Keeps later runs from reusing a unit of this one."""
    if entry := read_unit(run, key):
        _journal(run, key, replace(entry, reusable=False))


def tidy_index(parent: Path) -> None:
    """Makes a task's index name the units that its runs hold now, and no others."""
    if (parent / ".index").is_dir():
        _rebuild_index(parent)


class Traces(Protocol):
    """What tells whether the code and files that a unit read are still as they were."""

    def holds(self, run: Path, last: str | None) -> bool: ...

    def may_hold(self, run: Path) -> bool: ...


class UnitCache:
    """Brings units that earlier runs finished into this one."""

    def __init__(self, run: Path, log: logging.Logger) -> None:
        self._run = run
        self._log = log
        self._index = run.parent / ".index"
        self._has_copied = False
        self._holders: dict[Traces, dict[str, list[str]]] = {}
        (run / ".units").mkdir(exist_ok=True)
        if self._index.is_file():
            self._index.unlink(missing_ok=True)
        make_folder(self._index)
        if not _is_complete(self._index):
            _rebuild_index(run.parent)

    def own(self, key: str) -> UnitRecord | None:
        """Returns the unit if this run has it already."""
        return read_unit(self._run, key)

    def reuse(self, key: str, traces: Traces) -> UnitRecord | None:
        """Links the unit from an earlier run that has it current and undamaged, if there is one."""
        for attempt, name in enumerate(self._candidates(key, traces)):
            entry = _read(_entry_of(f"{os.path.dirname(self._run)}/{name}", key))
            if not (
                entry and entry.reusable and traces.holds(self._run.parent / name, entry.trace)
            ):
                continue
            try:
                adopted = self._adopt(key, replace(entry, run=name))
            except OSError as error:
                if is_disk_full(error):
                    raise
                self._log.debug("can't reuse unit %s of %s: %s", key, name, error)
                shutil.rmtree(folder_of(self._run, key), ignore_errors=True)
                continue
            if attempt:
                _index(self._run, key)
            return adopted
        return None

    def _candidates(self, key: str, traces: Traces) -> Iterator[str]:
        """Yields the name of the run that the index gives, then of each other that has the unit."""
        if (indexed := _indexed_run(f"{self._index}/{key}")) is not None:
            yield indexed
            if traces not in self._holders:
                self._holders[traces] = _holders_in(self._run.parent, traces.may_hold)
            yield from (name for name in self._holders[traces].get(key, ()) if name != indexed)

    def _adopt(self, key: str, entry: UnitRecord) -> UnitRecord:
        earlier = f"{os.path.dirname(self._run)}/{entry.run}/.units/{key}"
        os.stat(earlier)  # a unit without files is gone with its run too
        os.mkdir(folder := f"{self._run}/.units/{key}")
        files = {}
        for name, recorded in entry.files.items():
            source, file = f"{earlier}/{name}", f"{folder}/{name}"
            status = os.stat(source)
            if current_checksum(source, status, recorded) != recorded.checksum:
                self._log.warning("%s of %s is damaged and isn't reused", name, entry.run)
                raise OSError(f"{name} has changed")
            if "/" in name:
                os.makedirs(os.path.dirname(file), exist_ok=True)
            if not link_or_copy(source, file):
                status = os.stat(file)
                self._warn_of_copies()
            files[name] = Checksum.known(recorded.checksum, status)
        for name, target in entry.links.items():
            (link := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
        return _journal(self._run, key, replace(entry, run=self._run.name, files=files))

    def _warn_of_copies(self) -> None:
        if not self._has_copied:
            self._has_copied = True
            self._log.warning("hard links don't work here, so reused units are copied")


def _journal(run: Path, key: str, entry: UnitRecord) -> UnitRecord:
    # Not synced: an entry that a power cut tears can't be read, and its unit is computed again.
    draft = f"{scratch_of(run)}/{key}.{os.urandom(4).hex()}"
    with open(draft, "wb") as stream:
        stream.write(json.dumps(msgspec.to_builtins(entry)).encode())
    os.replace(draft, _entry_of(run, key))
    return entry


def _holders_in(parent: Path, is_wanted: Callable[[Path], bool] = bool) -> dict[str, list[str]]:
    """Returns the names of the runs that hold each unit, newest first."""
    from runner.storage.store import Store  # which a worker never needs

    holders: dict[str, list[str]] = {}
    for run in filter(is_wanted, Store(parent.parent).versions(parent.name)):
        for key in keys_in(run):
            holders.setdefault(key, []).append(run.name)
    return holders


def _index(run: Path, key: str) -> None:
    """Names this run as the unit's holder. An index that can't be written is rebuilt later."""
    index = f"{os.path.dirname(run)}/.index"
    with suppress(OSError):
        if _write_pointer(f"{index}/{key}", run.name):
            with open(f"{index}/.count", "ab", buffering=0) as count:
                count.write(b".")


def _write_pointer(pointer: str, name: str) -> bool:
    """Writes a pointer, and says whether it is new. One that is read half-written only misleads."""
    is_new = not os.path.lexists(pointer)
    if not is_new:
        os.unlink(pointer)  # noqa: PTH108 (runner 0.1.0 made it a link to the journal entry)
    with open(pointer, "xb", buffering=0) as stream:
        stream.write(name.encode())
    return is_new


def _indexed_run(pointer: str) -> str | None:
    """Returns the run that a pointer names: "" if it is damaged, None if there is none."""
    try:
        with open(pointer, "rb", buffering=0) as stream:
            name = stream.read(32)
    except OSError as error:
        return None if isinstance(error, FileNotFoundError) else ""
    return name.decode() if name.isalnum() else ""


def _is_complete(index: Path) -> bool:
    with suppress(OSError):
        return (index / ".count").read_bytes() == b"." * len(os.listdir(index))
    return False


def _rebuild_index(parent: Path) -> None:
    """Rebuilds the index. What a live run adds meanwhile spoils the count, and brings another."""
    index = parent / ".index"
    indexed, holders = os.listdir(index), _holders_in(parent)
    with suppress(OSError):
        for key in set(indexed) - holders.keys():
            (index / key).unlink(missing_ok=True)
        for key, names in holders.items():
            if _indexed_run(f"{index}/{key}") not in names:
                _write_pointer(f"{index}/{key}", names[0])
        names_in_index = len(holders) + 1  # the pointers, and `.count` itself
        (index / ".count").write_bytes(b"." * names_in_index)
        (index / ".count").chmod(index.stat().st_mode & 0o666)


def _read(path: str) -> UnitRecord | None:
    try:
        with open(path, "rb") as stream:
            entry = msgspec.convert(json.load(stream), UnitRecord)
    except (OSError, ValueError):
        return None
    names, links = [*entry.files, *entry.links], tuple(f"{name}/" for name in entry.links)
    escapes = any(".." in n.split("/") or n[:1] == "/" or n.startswith(links) for n in names)
    return None if escapes else entry
