"""Finds and stops all the processes of one server. Run as a module, it is the server's guard.

The guard waits for its standard input to close, which the kernel does even for a runner that was
killed outright, and then stops whatever is left.
"""

import os
import sys
from contextlib import suppress

import psutil

from runner.processes import stop_tree

GRACE_S = 5.0


class ProcessTree:
    """The processes in the server's session or with its variable, and their descendants.

    A daemon leaves the session, and some programs overwrite their environment; few do both.
    """

    def __init__(self, marker: str, session: int | None) -> None:
        self._marker, self._session = marker, session
        self._leader = _process(session)

    def members(self) -> list[psutil.Process]:
        if _process(self._session) not in (None, self._leader):
            self._session = None  # The session has ended, and its number is now a stranger's.
        found, children = [], dict[int, list[psutil.Process]]()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError), (process := psutil.Process(pid)).oneshot():
                if process.status() == psutil.STATUS_ZOMBIE:
                    continue
                children.setdefault(process.ppid(), []).append(process)
                if os.getsid(pid) == self._session or self._marker in process.environ():
                    found.append(process)
        for process in found:
            found += [child for child in children.pop(process.pid, ()) if child not in found]
        return found

    def overwriting(self) -> set[str]:
        """Returns the files that are open for writing, and not to append. Only Linux tells."""
        paths = set()
        for process in self.members():
            with suppress(psutil.Error):
                files = process.open_files()
                paths |= {file.path for file in files if getattr(file, "mode", "") == "w"}
        return paths

    def stop(self) -> tuple[list[int], list[int]]:
        """Sends SIGTERM, and later SIGKILL. Returns the pids killed, and any survivors."""
        return stop_tree(self.members, GRACE_S)


def _process(pid: int | None) -> psutil.Process | None:
    try:
        return psutil.Process(pid) if pid else None
    except psutil.NoSuchProcess:
        return None


if __name__ == "__main__":
    tree = ProcessTree(sys.argv[1], int(sys.stdin.readline() or 0) or None)
    sys.stdin.read()
    tree.stop()
