"""Tells when two live runs write one log, whose lines can then be credited to neither."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

import xxhash

from runner.storage.directory import make_folder


class Claim:
    """A shared lock on a file that stands for the log. Whoever finds it held writes to it."""

    def __init__(self, outputs: Path, log: Path) -> None:
        self._path = outputs / ".logs" / xxhash.xxh3_128_hexdigest(os.fsencode(log))
        self._descriptor = -1
        with suppress(OSError):  # Without locks, a log is taken to be the run's own.
            make_folder(self._path.parent)
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            os.ftruncate(self._descriptor, 0 if self._is_alone() else 1)
            fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    @property
    def is_contested(self) -> bool:
        return self._descriptor >= 0 and os.fstat(self._descriptor).st_size > 0

    def release(self) -> None:
        if self._descriptor >= 0:
            with suppress(OSError):
                if self._is_alone():
                    self._path.unlink()
                    self._path.parent.rmdir()
            os.close(self._descriptor)

    def _is_alone(self) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True
