"""Finished units on disk.

    TASK/v0007/.units/KEY/        the unit's files
    TASK/v0007/.units/KEY.json    its journal entry, written last: the unit is whole if this is
    TASK/.index/KEY               a link to the newest such entry

The index makes a look-up cost the same after any number of runs. It is only a short cut: where it
misleads, the runs themselves are searched.
"""

# Building a Path costs more than the system call that it is for, and a unit takes a dozen.
# ruff: noqa: PTH102, PTH103, PTH105, PTH110, PTH116, PTH120, PTH123, PTH208

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from runner.errors import is_disk_full
from runner.storage.checksums import Checksum, current_checksum, seal
from runner.storage.directory import scratch_of, versions
from runner.storage.files import files_in, link_or_copy


@dataclass(frozen=True)
class UnitRecord:
    """What the journal says of a finished unit."""

    run: str
    files: dict[str, Checksum]
    value: Any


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


def commit(run: Path, key: str, draft: Path, value: Any) -> UnitRecord:
    """Takes over the folder that a unit has written."""
    files = {str(file.relative_to(draft)): seal(file) for file in files_in(draft)}
    folder = folder_of(run, key)
    if folder.exists():
        # A node that was given up for lost may have finished it, and the task may be reading that.
        if first := read_unit(run, key):
            shutil.rmtree(draft)
            return first
        shutil.rmtree(folder)
    draft.rename(folder)
    return _journal(run, key, UnitRecord(run.name, files, value))


def tidy_index(parent: Path) -> None:
    """Drops what the index says of units that no run holds any more."""
    with suppress(FileNotFoundError):
        indexed = set(os.listdir(parent / ".index"))
        for key in indexed.difference(*map(keys_in, versions(parent))):
            (parent / ".index" / key).unlink(missing_ok=True)


class UnitCache:
    """Brings units that earlier runs finished into this one."""

    def __init__(self, run: Path, log: logging.Logger) -> None:
        self._run = run
        self._log = log
        self._index = run.parent / ".index"
        self._has_copied = False
        (run / ".units").mkdir(exist_ok=True)
        if not self._index.is_dir():
            self._index.mkdir(exist_ok=True)
            self._rebuild_index()

    def own(self, key: str) -> UnitRecord | None:
        return read_unit(self._run, key)

    def reuse(self, key: str) -> UnitRecord | None:
        for entry in self._candidates(key):
            try:
                return self._adopt(key, entry)
            except OSError as error:
                if is_disk_full(error):
                    raise
                self._log.debug("can't reuse unit %s of %s: %s", key, entry.run, error)
                shutil.rmtree(folder_of(self._run, key), ignore_errors=True)
        return None

    def _candidates(self, key: str) -> Iterator[UnitRecord]:
        if not os.path.exists(pointer := f"{self._index}/{key}"):
            return
        if entry := _read(pointer):
            yield entry
        for run in self._holders.get(key, ()):
            if entry := read_unit(run, key):
                yield replace(entry, run=run.name)

    @cached_property
    def _holders(self) -> dict[str, list[Path]]:
        """Which runs hold each unit, newest first."""
        holders: dict[str, list[Path]] = {}
        for run in versions(self._run.parent):
            for key in keys_in(run):
                holders.setdefault(key, []).append(run)
        return holders

    def _rebuild_index(self) -> None:
        for key, (newest, *_) in self._holders.items():
            with suppress(FileExistsError, FileNotFoundError):
                link_or_copy(_entry_of(newest, key), self._index / key)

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
        return _journal(self._run, key, UnitRecord(self._run.name, files, entry.value))

    def _warn_of_copies(self) -> None:
        if not self._has_copied:
            self._has_copied = True
            self._log.warning("hard links don't work here, so reused units are copied")


def _journal(run: Path, key: str, entry: UnitRecord) -> UnitRecord:
    # Not synced: an entry that a power cut tears can't be read, and its unit is computed again.
    draft = f"{scratch_of(run)}/{key}.{os.urandom(4).hex()}"
    with open(draft, "wb") as stream:
        stream.write(json.dumps(msgspec.to_builtins(entry)).encode())
    link_or_copy(draft, pointer := f"{draft}-index")
    os.replace(pointer, f"{os.path.dirname(run)}/.index/{key}")
    os.replace(draft, _entry_of(run, key))
    return entry


def _read(path: str) -> UnitRecord | None:
    try:
        with open(path, "rb") as stream:
            entry = msgspec.convert(json.load(stream), UnitRecord)
    except (OSError, ValueError):
        return None
    escapes = any(".." in name.split("/") or name[:1] == "/" for name in [entry.run, *entry.files])
    return None if escapes else entry
