"""Tells whether the process that writes a run or a sweep is still there.

That process locks the file `.alive` in its directory, and touches it as a heartbeat. A reader that
shares its kernel trusts the lock, which a kill releases at once and which holds across containers
and through Ctrl-Z. Any other reader may not see the lock, and goes by the heartbeat too.
"""

import fcntl
import getpass
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

ALIVE = ".alive"
HEARTBEAT_S = 20
SILENCE_S = 300
"""How long a process on another host may go without a heartbeat before it counts as gone."""


@contextmanager
def keep_alive(folder: Path, descriptor: int | None = None) -> Iterator[FileIO]:
    """Marks `folder` as live. Enter before its first record is written, leave after its last.

    To hand it to another process, pass the file on and close it. That one gives the `descriptor`.
    """
    with FileIO(folder / ALIVE if descriptor is None else descriptor, "w") as file:
        # A forked child shares the lock, and would hold it after this process is killed.
        os.register_at_fork(after_in_child=file.close)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError:
            pass  # On a file system without locks, every reader goes by the heartbeat.
        else:
            os.pwrite(file.fileno(), _lock_scope(file), 0)
        stopped = threading.Event()
        threading.Thread(target=_beat, args=[folder / ALIVE, stopped], daemon=True).start()
        try:
            yield file
        finally:
            stopped.set()
        if not file.closed:
            (folder / ALIVE).unlink(missing_ok=True)


def is_live(folder: Path, host: str, pid: int, pid_started: float, heartbeat_file: Path) -> bool:
    """Says whether a run or sweep whose record says that it is live still has its process.

    All but `folder` are for one that runner 0.1.0 started, which has no `.alive`. It may end while
    this looks, so after a False, read its record again.
    """
    try:
        with FileIO(folder / ALIVE) as file:
            if is_locked(file):
                return True
            return file.read() != _lock_scope(file) and _is_recent(folder / ALIVE)
    except FileNotFoundError:
        if host != socket.gethostname():
            return _is_recent(heartbeat_file)
        started = _start_time(pid)
        return started is not None and abs(started - pid_started) < 2
    except OSError:
        return _is_recent(folder / ALIVE)


def is_held(folder: Path) -> bool:
    """Says whether a process has the folder's lock, as it does until just after its last record."""
    try:
        with FileIO(folder / ALIVE) as file:
            return is_locked(file)
    except OSError:
        return False


def signal_holder(folder: Path, pid: int, number: int) -> bool:
    """Signals that process if it is the one with the folder's lock, and says whether it is."""
    import psutil

    with suppress(psutil.Error, OSError, ValueError):
        process, lock = psutil.Process(pid), os.path.realpath(folder / ALIVE)
        # Whoever only looks at the lock has the file open for reading.
        modes = [getattr(each, "mode", "w") for each in process.open_files() if each.path == lock]
        if is_held(folder) and set(modes) - {"r"}:
            process.send_signal(number)  # which checks that the pid still means that process
            return True
    return False


def this_process(pid: int | None = None) -> dict[str, Any]:
    """Returns the fields by which a record names its process, or the one that takes it over."""
    pid = pid or os.getpid()
    return {"host": socket.gethostname(), "pid": pid, "pid_started": _start_time(pid)}


def this_user() -> str | None:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return None


def _beat(file: Path, stopped: threading.Event) -> None:
    while not stopped.wait(HEARTBEAT_S):
        with suppress(OSError):
            os.utime(file)


def is_locked(file: FileIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _lock_scope(file: FileIO) -> bytes:
    """Names the kernel and the file system. Processes that share both see each other's locks."""
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    kernel = boot_id.read_text().strip() if boot_id.exists() else socket.gethostname()
    return f"{kernel} {os.fstat(file.fileno()).st_dev}\n".encode()


def _is_recent(heartbeat: Path) -> bool:
    try:
        return time.time() - heartbeat.stat().st_mtime < SILENCE_S
    except OSError:
        return False


def _start_time(pid: int) -> float | None:
    """Returns when a process started, which tells it from a later one with its number."""
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except (psutil.Error, ValueError):
        return None
