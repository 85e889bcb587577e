"""The layout of an outputs root: version folders, `latest`, tags and scratch space."""

import fcntl
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from runner.errors import Refused, nearest
from runner.storage.files import files_in, make_links_movable, replacing
from runner.storage.record import Record

PARTIAL = "partial"
_VERSION = re.compile(r"v([0-9]{4,})")


def default_outputs() -> str:
    return os.environ.get("RUNNER_OUTPUTS") or "outputs"


def versions(parent: Path) -> list[Path]:
    """Returns the version directories in `parent`, newest first, leaving out links."""
    names = [
        entry.name
        for entry in _entries(parent)
        if _VERSION.fullmatch(entry.name) and entry.is_dir(follow_symlinks=False)
    ]
    return [parent / name for name in sorted(names, key=lambda name: -int(name[1:]))]


def claim_version(parent: Path) -> Path:
    """Creates the next version directory. `mkdir` settles a race between processes or hosts."""
    try:
        make_folder(parent)
        for folder in (parent, parent / ".scratch", parent / ".index"):
            if folder.is_dir() and folder.stat().st_uid != os.geteuid():
                _check_writable(folder)
        number = max(map(_number, parent.iterdir()), default=0)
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


@contextmanager
def prune_lock(outputs: Path, shared: bool) -> Iterator[None]:
    """Holds the lock that `prune` takes alone, and that all who rely on a run staying share."""
    file = outputs / ".lock"
    with ExitStack() as stack:
        # A read-only root can't be pruned, and some network file systems have no locks.
        with suppress(OSError):
            lock = stack.enter_context(file.open("a+b"))
            _share(file)
            fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def reserve_highest_version(parent: Path) -> None:
    """Keeps the highest number so far from being claimed again, should its run be deleted."""
    highest = parent / f".v{max(map(_number, parent.iterdir())):04}.retired"
    if not highest.exists():
        highest.touch()
    for mark in set(parent.glob(".v*.retired")) - {highest}:
        mark.unlink(missing_ok=True)


def newest_success(parent: Path) -> Path | None:
    return next(filter(succeeded, versions(parent)), None)


def tags_in(parent: Path) -> dict[str, str]:
    """Returns the version that each tag in a task's folder points to."""
    links = sorted(entry.name for entry in _entries(parent) if entry.is_symlink())
    return {name: version for name in links if (version := _tagged_version(parent / name))}


def pin(path: str) -> str:
    """Returns `path` with `latest` and any tag replaced by the version that it means now."""
    parts = path.split("/")
    for index, part in enumerate(parts):
        here = Path("/".join(parts[: index + 1]))
        with suppress(OSError, ValueError):
            if part != "latest":
                parts[index] = (part and _tagged_version(here)) or part
            elif newest := newest_success(here.parent):  # a copy may have lost the link
                parts[index] = newest.name
    return "/".join(parts)


def locate(name: str, outputs: Path) -> Path:
    """Returns the run or sweep that a path, `TASK/v0003`, `TASK/latest` or `TASK/TAG` means."""
    for path in (Path(name), outputs / name):
        folder = Path(pin(str(path)))
        if any(os.path.exists(folder / file) for file in ("run.json", "sweep.json")):  # noqa: PTH110
            return folder
    known = [f"{path.parent.name}/{tag}" for tag in tags_in(path.parent)]
    advice = nearest(name, known, "`runner ls` lists the runs")
    raise Refused(f"there is no run {name!r} here or in {outputs}; {advice}")


def update_latest(parent: Path) -> None:
    """Points `latest` at the newest run that succeeded, and looks again in case of a race."""
    link = parent / "latest"
    while newest := newest_success(parent):
        if link.is_symlink() and link.readlink().name == newest.name:
            return
        point_latest(newest)


def point_latest(version: Path) -> None:
    point_link("latest", version)


def point_link(name: str, version: Path) -> None:
    """Makes or moves the link `name` beside `version`, in one atomic step."""
    with replacing(version.with_name(name)) as draft:
        draft.symlink_to(version.name)


def scratch_of(run: Path) -> Path:
    """Returns a run's scratch folder. All lie in one place, so that dead ones are found quickly."""
    return run.parent / ".scratch" / run.name


def staging_of(run: Path) -> Path:
    """Returns the folder in which a task writes its outputs, before they get their final names."""
    return scratch_of(run) / "outputs"


def keep_unfinished(run: Path, folder: Path) -> None:
    """Moves what is left of a run's outputs in scratch space into `folder`."""
    staging = staging_of(run)
    links = make_links_movable(staging) if staging.exists() else []
    for file in {*files_in(staging), *links}:
        inside = file.relative_to(staging)
        if not (run / inside).exists():  # as a unit's file does
            (folder / inside).parent.mkdir(parents=True, exist_ok=True)
            file.replace(folder / inside)


def clear_dead_scratch(parent: Path) -> None:
    """Removes the scratch space of runs that were killed. Their outputs so far are kept."""
    for scratch in versions(parent / ".scratch"):
        with suppress(Refused, OSError):  # Another run may be doing the same.
            if (run := parent / scratch.name).exists():
                if Record.load(run).status == "running":
                    continue
                keep_unfinished(run, run / PARTIAL)
            shutil.rmtree(scratch, ignore_errors=True)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _tagged_version(link: Path) -> str | None:
    """Returns the name of the run beside `link` that it points to, or None if it is no tag."""
    if link.name == "latest" or link.name[:1] == "." or _VERSION.fullmatch(link.name):
        return None
    with suppress(OSError):
        target = str(link.readlink())
        if _VERSION.fullmatch(target) and (link / "run.json").exists():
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


def succeeded(run: Path) -> bool:
    """Says whether a version directory holds a run that succeeded."""
    try:
        return Record.load(run).status == "succeeded"
    except Refused:
        return False


def _number(path: Path) -> int:
    """Returns the number of a version directory or of a deleted one's mark, else 0."""
    match = _VERSION.fullmatch(path.name.removeprefix(".").partition(".")[0])
    return int(match[1]) if match else 0
