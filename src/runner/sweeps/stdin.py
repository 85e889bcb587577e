"""Gives every job of a sweep the standard input that was piped or redirected into it."""

import ctypes
import fcntl
import os
import select
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from runner.errors import Refused

_MOST_BYTES = 64 << 20
_PAUSE_MS = 10_000
_FIX = "save it, and give it as `< FILE`; or add `< /dev/null` if no job reads it"


@dataclass(frozen=True)
class SharedInput:
    file: str | None = None
    """Where the input lies. None for a terminal, or if there is none."""
    offset: int = 0
    is_awaited: bool = False
    """Whether it is a pipe that was open and empty when the sweep began, as under ssh."""

    @contextmanager
    def as_stdin(self) -> Iterator[None]:
        """Makes it this process's input, from its start. A job on another host goes without."""
        if not (self.file and os.path.exists(self.file)):  # noqa: PTH110
            yield
            return
        with open(self.file, "rb", buffering=0) as stream:  # noqa: PTH123
            stream.seek(self.offset)
            before = os.dup(0)
            os.dup2(stream.fileno(), 0)
        try:
            yield
        finally:
            os.dup2(before, 0)
            os.close(before)

    def fault(self) -> str | None:
        """Says what is wrong if the input came too late to be shared."""
        if self.is_awaited and _poll(0) == select.POLLHUP:
            return f"standard input ended while the jobs ran, so at most one of them got it; {_FIX}"
        return None


@contextmanager
def shared_input() -> Iterator[SharedInput]:
    """Yields the sweep's input. Where it can, it uses none up: it may be a shell loop's list."""
    mode, name = os.fstat(0).st_mode, os.path.realpath("/dev/fd/0")
    is_file, is_pipe = stat.S_ISREG(mode), stat.S_ISFIFO(mode)
    if is_file and not name.startswith("/dev/") and os.path.exists(name):  # noqa: PTH110
        yield SharedInput(name, os.lseek(0, 0, os.SEEK_CUR))
    elif is_file or ((is_pipe or stat.S_ISSOCK(mode)) and _poll(0) & select.POLLIN):
        with tempfile.NamedTemporaryFile(prefix="runner-input-") as copy:
            if is_file:  # a here-document
                copy.write(os.pread(0, os.fstat(0).st_size, os.lseek(0, 0, os.SEEK_CUR)))
            elif is_pipe and sys.platform == "linux" and _poll(0) & select.POLLHUP:
                copy.write(_peek())
            else:
                _read_to_end(copy)
            copy.flush()
            yield SharedInput(copy.name)
    else:
        yield SharedInput(is_awaited=is_pipe and not _poll(0))


def _peek() -> bytes:
    """Returns all that the pipe holds, and leaves it there."""
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as stream:
        size = fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, fcntl.fcntl(0, fcntl.F_GETPIPE_SZ))
        count = ctypes.CDLL(None).tee(0, writer, ctypes.c_size_t(size), 0)
        os.close(writer)
        return stream.read() if count > 0 else os.read(0, size)


def _read_to_end(copy: IO[bytes]) -> None:
    while _poll(_PAUSE_MS) and copy.tell() <= _MOST_BYTES:
        if not copy.write(os.read(0, 1 << 20)):
            return
    why = f"is over {_MOST_BYTES >> 20} MB" if copy.tell() > _MOST_BYTES else "doesn't end"
    raise Refused(f"every job needs the standard input, and it {why}; {_FIX}")


def _poll(milliseconds: int) -> int:
    poll = select.poll()
    poll.register(0, select.POLLIN)
    return sum(events for _, events in poll.poll(milliseconds))
