"""The layout of an outputs root: version folders, `latest`, tags and scratch space."""

import fcntl
import os
import re
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from runner.errors import Refused
from runner.storage.files import replacing

VERSION = re.compile(r"v([0-9]{4,})")
TERMINAL_LOG = ".terminal.log"
"""In a run or a sweep that was queued: all that a terminal would have shown."""
PULL_LOCK = ".pull.lock"
_TAKEN_NUMBER = re.compile(r"/\.?v([0-9]{4,})(?=[./])")
"""Finds, among names that are joined by slashes, each version and each deleted one's mark."""


def default_outputs() -> str:
    return os.environ.get("RUNNER_OUTPUTS") or "outputs"


def default_remote() -> str | None:
    return os.environ.get("RUNNER_REMOTE") or None


def claim_version(parent: Path) -> Path:
    """Creates the next version directory. `mkdir` settles a race between processes or hosts."""
    try:
        make_task_folder(parent)
        number = _highest_number(parent)
        while True:
            number += 1
            with suppress(FileExistsError):
                (path := parent / f"v{number:04}").mkdir()
                _share(path)
                return path
    except OSError as error:
        raise Refused(
            f"can't make a directory in {parent}: {error.strerror}; choose another outputs="
        ) from None


def make_task_folder(parent: Path) -> None:
    if not parent.exists():
        _hide_from_git(parent.parent)
    make_folder(parent)
    for folder in (parent, parent / ".scratch", parent / ".index"):
        if folder.is_dir() and folder.stat().st_uid != os.geteuid():
            _check_writable(folder)


def free_version(parent: Path, wanted: str) -> Path:
    """Returns this version's directory, or the next free one if a run has or had that number."""
    retired = (int(mark.name[2:].partition(".")[0]) for mark in parent.glob(".v[0-9]*.retired"))
    if not os.path.lexists(parent / wanted) and int(wanted[1:]) > max(retired, default=0):
        return parent / wanted
    return parent / f"v{_highest_number(parent) + 1:04}"


def move_to_version(folder: Path, version: Path) -> bool:
    """Makes a folder that version, whole and at once. Returns False if another has claimed it."""
    try:
        version.mkdir()
    except FileExistsError:
        return False
    folder.rename(version)
    return True


def _hide_from_git(outputs: Path) -> None:
    """Has a root that holds nothing yet ignore itself."""
    outputs.mkdir(parents=True, exist_ok=True)
    is_new = {*os.listdir(outputs)} <= {".work", ".lock", ".steps.lock", PULL_LOCK}  # noqa: PTH208
    if is_new and not outputs.samefile("."):
        (outputs / ".gitignore").write_text("*\n")


def make_folder(folder: Path) -> None:
    """Creates a folder if it is missing. In a group-writable parent, it is the group's too."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        folder.mkdir()
        _share(folder)


@contextmanager
def group_writable(outputs: Path) -> Iterator[None]:
    """Takes the group's bits out of the process's umask, if the group may write to `outputs`."""
    with ExitStack() as stack:
        if os.path.isdir(outputs) and outputs.stat().st_mode & stat.S_IWGRP:  # noqa: PTH112
            umask = os.umask(0o007)
            stack.callback(os.umask, umask)
            os.umask(umask & ~stat.S_IRWXG)
        yield


def prune_lock(outputs: Path, shared: bool) -> AbstractContextManager[None]:
    """Holds the lock that `prune` takes alone, and that all who rely on a run staying share."""
    return locked(outputs / ".lock", shared)


@contextmanager
def locked(file: Path, shared: bool) -> Iterator[None]:
    with ExitStack() as stack:
        # A read-only root can't be pruned, and some network file systems have no locks.
        with suppress(OSError):
            lock = stack.enter_context(file.open("a+b"))
            _share(file)
            fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def reserve_highest_version(parent: Path) -> None:
    """Keeps the highest number so far from being claimed again, should its run be deleted."""
    highest = parent / f".v{_highest_number(parent):04}.retired"
    if not highest.exists():
        highest.touch()
    for mark in set(parent.glob(".v*.retired")) - {highest}:
        mark.unlink(missing_ok=True)


def point_link(name: str, version: Path) -> None:
    """Makes or moves the link `name` beside `version`, in one atomic step."""
    with replacing(version.with_name(name)) as draft:
        draft.symlink_to(version.name)


def scratch_of(run: Path) -> Path:
    """Returns a run's scratch folder. All lie in one place, so that dead ones are found quickly."""
    return run.parent / ".scratch" / run.name


def tagged_version(link: Path) -> str | None:
    """Returns the name of the run beside `link` that it points to, or None if it is no tag."""
    if link.name == "latest" or link.name[:1] == "." or VERSION.fullmatch(link.name):
        return None
    with suppress(OSError):
        target = str(link.readlink())
        if VERSION.fullmatch(target) and (link / "run.json").exists():
            return target
    return None


def _share(path: Path) -> None:
    """Gives a new file or folder to the group of its parent, if that group may write there."""
    with suppress(OSError):
        parent, mode = path.parent.stat(), path.stat().st_mode
        if parent.st_mode & stat.S_IWGRP:
            os.chown(path, -1, parent.st_gid)
            # With setgid, all that is made inside belongs to the same group.
            path.chmod(mode | (0o2070 if stat.S_ISDIR(mode) else 0o060))


def _check_writable(folder: Path) -> None:
    if not os.access(folder, os.W_OK | os.X_OK):
        raise Refused(
            f"{folder} belongs to another user, and you can't write to it; ask them for "
            "`chmod -R g+wX` on the outputs folder, or choose another outputs="
        )


def _highest_number(parent: Path) -> int:
    names = "/".join(["", *os.listdir(parent), ""])  # noqa: PTH208 (there may be 100,000)
    return max(map(int, _TAKEN_NUMBER.findall(names)), default=0)
