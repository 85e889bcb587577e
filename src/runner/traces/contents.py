"""Takes the content of the files that a run opens: small ones' checksums, and its code."""

import os
from collections.abc import Mapping
from contextlib import suppress

from runner.observer import accesses
from runner.observer.accesses import Access
from runner.storage.stats import is_settled
from runner.traces import sources
from runner.traces.places import Place
from runner.traces.readings import SMALL_FILE_BYTES, Readings, checksum_of_bytes, read_bytes
from runner.traces.trace import Content

SMALL_FILES_BYTES = 256 << 20
MOST_SMALL_FILES = 10_000
MOST_SMALL_FILES_FOR_REUSE = 128_000
"""Small files count by content up to these limits, and then by size and time. Code always does."""


class Contents:
    def __init__(self, readings: Readings) -> None:
        self.most_small_files = MOST_SMALL_FILES
        self.sources: dict[str, tuple[bytes, bool]] = {}
        """The project's code and config as it was read, and whether each file is a program."""
        self.read_ahead: Mapping[tuple[str, int, int], bytes] = {}
        """The content of sources, by their name, size and time, from before the code started."""
        self._readings = readings
        self._small_files = self._small_bytes = self._source_bytes = self._json_files = 0

    def admit(self, access: Access, place: Place) -> bool:
        """Says whether a file of data is small and there is room for it, and takes that room."""
        is_installed_object = access.kind == accesses.LOADED and ".so" in access.path
        is_full = (
            self._small_files >= self.most_small_files or self._small_bytes > SMALL_FILES_BYTES
        )
        if is_full or access.size > SMALL_FILE_BYTES:
            return False
        if is_installed_object and not place.is_project:
            return False
        self._small_files += 1
        self._small_bytes += access.size
        return True

    def checksum(
        self, access: Access, place: Place, name: str, is_code: bool, is_program: bool = False
    ) -> str | None:
        """Returns the checksum of the file that was opened, or None if that is there no more."""
        path = place.path + name
        data = self.read_ahead.get((name, access.size, access.mtime_ns))
        checksum = data is not None and checksum_of_bytes(data)
        with suppress(OSError):
            if not checksum and is_code and access.size <= sources.MAX_SOURCE_BYTES:
                read = read_bytes(path)
                status = os.stat(path)
                if (status.st_size, status.st_mtime_ns) == (access.size, access.mtime_ns):
                    checksum = checksum_of_bytes(data := read)
            elif not checksum:
                return self._readings.checksum_as_opened(place.path, name, access)
        if data is not None and is_code and (data.startswith(b"#!") or not is_program):
            self._keep_source(place.name + name, data, os.access(path, os.X_OK))
        return checksum or None

    def _keep_source(self, name: str, data: bytes, is_executable: bool) -> None:
        self._json_files += (is_json := name.lower().endswith(".json"))
        is_full = len(self.sources) >= sources.MAX_SOURCES
        is_full |= self._source_bytes > sources.MAX_TOTAL_BYTES
        is_data = is_json and self._json_files > sources.MAX_JSON_FILES
        if not (is_full or is_data or name.startswith("/") or sources.is_hidden(name)):
            self.sources.setdefault(name, (data, is_executable))
            self._source_bytes += len(data)


def content_of(access: Access, checksum: str | None) -> Content:
    ctime_ns = access.ctime_ns if checksum and is_settled(access.ctime_ns) else 0
    return access.size, access.mtime_ns, ctime_ns, checksum
