"""The programs that a run starts: where PATH led, and which of them couldn't be observed."""

import os
import shutil
from contextlib import suppress

from runner.observer import accesses
from runner.observer.accesses import Access

_HAND_WORK_OVER = {"docker", "nerdctl", "podman", "kubectl", "ssh", "sbatch", "srun", "systemd-run"}
"""What these start runs under a daemon, or on another machine."""
_READ_THE_SYSTEM = {"file", "git", "ldconfig", "ldconfig.real", "lscpu", "nvidia-smi", "uname"}
"""Libraries start these without the environment, to learn of the machine."""
_GO_NOTE = b"\x04\x00\x00\x00Go\x00\x00"
"""A Go program makes its system calls itself, even where it loads the C library."""


class Programs:
    def __init__(self) -> None:
        self.direct: set[str] = set()
        """Those that runner starts by their path, whatever PATH says."""
        self._started: dict[str, Access] = {}
        self._observed: set[int | str] = set()
        self._blind: set[str] = set()

    def add(self, access: Access) -> str | None:
        """Takes in a start. Returns the program's path if it may have been found on PATH."""
        name = os.path.basename(access.path)
        is_searched_for = not access.path.startswith("/")
        path = (shutil.which(name) if is_searched_for else os.path.normpath(access.path)) or ""
        if not (os.path.isfile(path) and os.access(path, os.X_OK)):
            return None  # such as each place on PATH that was tried first
        if access.kind == accesses.EXECUTED:
            self._observed |= {access.inode, name}
        if access.kind == accesses.UNOBSERVED or name in _HAND_WORK_OVER or _is_go(path):
            self._blind.add(path)
        elif access.kind == accesses.STARTING:
            self._started[path] = access
        found = shutil.which(name)
        is_on_path = found and os.path.abspath(found) == os.path.abspath(path)
        return path if is_on_path and path not in self.direct else None

    def unobserved(self) -> list[str]:
        """Returns the path of each whose accesses weren't seen. Ask when all have ended."""
        silent = {
            path
            for path, start in self._started.items()
            if (start.inode or start.path) not in self._observed and _is_binary(path)
        }
        paths = silent | self._blind
        return sorted(path for path in paths if os.path.basename(path) not in _READ_THE_SYSTEM)


def _is_go(program: str) -> bool:
    return _GO_NOTE in _start_of(program)


def _is_binary(program: str) -> bool:
    """Says whether the kernel starts it. A shell reads any other file itself, observed."""
    return _start_of(program)[:2] in (b"\x7fE", b"#!", b"")


def _start_of(program: str) -> bytes:
    with suppress(OSError), open(program, "rb") as stream:
        return stream.read(4096)
    return b""
