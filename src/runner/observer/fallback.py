"""Observes through Python's audit hook where the library isn't loaded. The guest uses it too.

It sees what Python opens, lists, moves and starts, and nothing that compiled code does by itself.
"""

from __future__ import annotations

import os
import stat
import sys
from _thread import _local
from contextlib import suppress

from . import accesses
from .accesses import Access
from .watcher import ATTACH, AUDIT_EVENT, MUTE, PROBE, UNMUTE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_KINDS = {
    # For each audit event, what it does to its first arguments.
    "os.listdir": accesses.LISTED,
    "os.scandir": accesses.LISTED,
    "os.mkdir": accesses.CREATED,
    "os.remove": accesses.DELETED,
    "os.rmdir": accesses.DELETED,
    "os.truncate": accesses.WRITTEN,
    "os.rename": accesses.DELETED + accesses.WRITTEN,
    "os.link": accesses.READ + accesses.WRITTEN,
    "os.exec": accesses.READ,
    "os.posix_spawn": accesses.READ,
    "subprocess.Popen": accesses.READ,
    "sqlite3.connect": accesses.READ,
    "ctypes.dlopen": accesses.READ,
}


class Fallback:
    def __init__(self, send: Callable[[Access], object], sees_files: bool) -> None:
        """Sends each access once. Unless it `sees_files`, it only passes on the watcher's notes."""
        self.seen: set[Access] = set()
        self._send, self._sees_files, self._thread = send, sees_files, _local()

    def install(self) -> None:
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in events:
                with suppress(Exception):
                    self._hear(event, arguments)

        events = {AUDIT_EVENT, *(["open", *_KINDS] if self._sees_files else [])}
        sys.addaudithook(hook)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        muted = getattr(self._thread, "muted", 0)
        if event == AUDIT_EVENT and arguments[0] in (MUTE, UNMUTE):
            self._thread.muted = muted + (1 if arguments[0] == MUTE else -1)
        elif event == AUDIT_EVENT and arguments[0] not in (ATTACH, PROBE):
            self._note(*arguments)
        elif event == "open" and not muted:
            for kind in _kinds_of_opening(arguments[2]):
                self._note(kind, arguments[0])
        elif event in _KINDS and not muted:
            for kind, path in zip(_KINDS[event], arguments):
                self._note(kind, "." if path is None else path)

    def _note(self, kind: str, path: Any) -> None:
        access = access_now(kind, os.fsdecode(path))
        if access.size < 0 and kind in (accesses.READ, accesses.LISTED):
            access = access._replace(kind=accesses.MISSING)
        is_futile = kind == accesses.CREATED and access.size >= 0  # The hook comes before the call.
        if access not in self.seen and not is_futile:
            self.seen.add(access)
            self._thread.muted = getattr(self._thread, "muted", 0) + 1
            try:
                self._send(access)
            finally:
                self._thread.muted -= 1


def access_now(kind: str, path: str) -> Access:
    """Returns an access to a path as that is now."""
    if kind in (accesses.VARIABLE, accesses.DOUBT):
        return Access(kind, path)
    is_relative, path = path[:1] != "/", path if path[:1] == "/" else f"{os.getcwd()}/{path}"
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return Access(kind, path, is_relative=is_relative)
    type_ = {stat.S_IFREG: accesses.FILE, stat.S_IFDIR: accesses.FOLDER}
    times = found.st_mtime_ns, found.st_ctime_ns
    sort = type_.get(stat.S_IFMT(found.st_mode), "o")
    return Access(kind, path, sort, found.st_size, *times, found.st_ino, is_relative)


def _kinds_of_opening(flags: int) -> str:
    mode = flags & os.O_ACCMODE
    is_read = mode != os.O_WRONLY and not flags & (os.O_TRUNC | os.O_EXCL)
    write = accesses.APPENDED if flags & os.O_APPEND else accesses.WRITTEN
    return accesses.READ * is_read + write * (mode != os.O_RDONLY)
