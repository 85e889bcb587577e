"""The checksums of data that a trace from another machine counts by content. Each is taken once."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from runner.observer.watcher import muted
from runner.storage.checksums import checksum_of
from runner.storage.index import Index
from runner.storage.stats import fields_of, is_settled

_Known = dict[bytes, tuple[tuple[int, ...], str]]
"""By a file's name, the fields of its stat and its checksum."""


class ChecksumCache:
    """Those of one folder's files. What it learns goes into the root's index when it is left."""

    def __init__(self, outputs: Path, folder: str) -> None:
        self._outputs, self._folder, self._key = outputs, folder, f"checksums in {folder}"
        self._known: _Known | None = None
        self._has_learned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_learned:
            with muted(), Index(self._outputs) as index:
                index.put(self._key, None, self._known)

    def checksum(self, name: str, status: os.stat_result) -> str | None:
        """Returns None if the file is unreadable, or changes while it is read."""
        if self._known is None:
            with muted(), Index(self._outputs) as index:
                self._known = index.get(self._key, None, _Known) or {}
        stat = fields_of(status)
        if (known := self._known.get(os.fsencode(name))) and known[0] == stat:
            return known[1]
        with suppress(OSError):
            is_lasting = is_settled(status.st_ctime_ns)
            checksum = checksum_of(self._folder + name)
            if fields_of(os.stat(self._folder + name)) != stat:
                return None
            if is_lasting:
                self._known[os.fsencode(name)] = stat, checksum
                self._has_learned = True
            return checksum
        return None
