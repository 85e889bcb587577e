"""The index: what was read from an outputs root, kept in SQLite in the user's cache.

It only saves time. A value is stored with a checksum over itself, its key and the state of the
files that it was read from, so one that is stale or damaged is the same as none.
"""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

import msgspec
import platformdirs
import xxhash

T = TypeVar("T")

_LAYOUT = 3
"""Raise it when what is stored changes."""

_WAIT_S = 0.5
_UNUSED_S = 90 * 86400
_SUM_BYTES = 16
_SET_UP = """
PRAGMA synchronous = OFF;
PRAGMA journal_mode = MEMORY;
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB);
"""


class Index:
    """One root's index, open while it is entered. No fault of the file is ever raised."""

    def __init__(self, root: Path) -> None:
        name = xxhash.xxh3_128_hexdigest(os.fsencode(os.path.realpath(root)))
        self.file = platformdirs.user_cache_path("runner") / "index" / f"{name}-{_LAYOUT}.sqlite"
        self._connection: sqlite3.Connection | None = None
        self._can_read = self._can_write = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection:
            self._connection.close()

    def get(self, key: str, state: object, kind: type[T]) -> T | None:
        """Returns the value that was put under this key with an equal state."""
        if not (self._can_read and (self._connection or os.path.exists(self.file))):  # noqa: PTH110
            return None
        try:
            query = "SELECT value FROM entries WHERE key = ?"
            (stored,) = self._open().execute(query, [os.fsencode(key)]).fetchone() or [b""]
        except (sqlite3.Error, OSError, UnicodeError) as error:
            self._can_read = self._can_write = False
            self._discard_if_damaged(error)
            return None
        value = memoryview(stored if isinstance(stored, bytes) else b"")
        if value[:_SUM_BYTES] != _checksum(key, state, value[_SUM_BYTES:]):
            return None
        return msgspec.msgpack.decode(value[_SUM_BYTES:], type=kind)

    def put(self, key: str, state: object, value: object) -> None:
        if not self._can_write:
            return
        try:
            packed = msgspec.msgpack.encode(value)
            row = [os.fsencode(key), _checksum(key, state, packed) + packed]
            self._open().execute("REPLACE INTO entries VALUES (?, ?)", row)
        except (UnicodeEncodeError, OverflowError):
            pass  # MessagePack has no form for it, so it is read again next time.
        except (sqlite3.Error, OSError, UnicodeError) as error:
            self._can_write = False
            self._discard_if_damaged(error)

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            if not self.file.exists():
                self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
                _discard_unused(self.file.parent)
            self._connection = sqlite3.connect(self.file, timeout=_WAIT_S, isolation_level=None)
            self._connection.executescript(_SET_UP)
        return self._connection

    def _discard_if_damaged(self, error: Exception) -> None:
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            with suppress(OSError):
                self.file.unlink()


def _checksum(key: str, state: object, value: bytes | memoryview) -> bytes:
    return xxhash.xxh3_128_digest(value, xxhash.xxh3_64_intdigest(ascii([key, state]).encode()))


def _discard_unused(folder: Path) -> None:
    """Deletes the indexes of roots that haven't changed for months, and may be gone."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if time.time() - entry.stat().st_mtime > _UNUSED_S:
                Path(entry).unlink()
