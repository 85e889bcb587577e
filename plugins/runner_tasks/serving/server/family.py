"""Finds and stops all the processes of one server. Run as a module, it is the server's guard.

The guard waits for its standard input to close, which the kernel does even for a runner that was
killed outright, and then stops whatever is left.
"""

import os
import signal
import sys
import time
from contextlib import suppress

import psutil

GRACE_S = 5.0


def members(marker: str, session: int | None) -> list[psutil.Process]:
    """The live processes in the server's session or with its variable, and their descendants.

    A daemon leaves the session, and some programs overwrite their environment; few do both.
    """
    found, children = [], dict[int, list[psutil.Process]]()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError), (process := psutil.Process(pid)).oneshot():
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            children.setdefault(process.ppid(), []).append(process)
            if os.getsid(pid) == session or marker in process.environ():
                found.append(process)
    for process in found:
        found += [child for child in children.pop(process.pid, ()) if child not in found]
    return found


def stop(marker: str, session: int | None) -> tuple[list[int], list[int]]:
    """SIGTERM, and SIGKILL after a grace. Returns the pids that were killed, and any survivors."""
    asked: set[psutil.Process] = set()
    killed: set[int] = set()
    deadline = time.monotonic() + GRACE_S
    while left := {*members(marker, session), *filter(_is_alive, asked)}:
        overdue = time.monotonic() - deadline
        if overdue > GRACE_S:
            break
        for process in left if overdue > 0 else left - asked:
            with suppress(psutil.Error):  # psutil won't signal a pid that has been reused.
                process.send_signal(signal.SIGKILL if overdue > 0 else signal.SIGTERM)
        asked |= left
        if overdue > 0:
            killed |= {process.pid for process in left}
        time.sleep(0.02)
    return sorted(killed), sorted(process.pid for process in left)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


if __name__ == "__main__":
    told = sys.stdin.read()
    stop(sys.argv[1], int(told) if told else None)
