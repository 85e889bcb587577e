"""Versioned directories: claiming one, `latest`, and scratch space."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from runner.errors import Refused
from runner.storage.files import replacing
from runner.storage.record import Record

_VERSION = re.compile(r"v([0-9]{4,})")


def default_outputs() -> str:
    return os.environ.get("RUNNER_OUTPUTS") or "outputs"


def versions(parent: Path) -> list[Path]:
    """The version directories in `parent`, newest first. Links are none of ours."""
    try:
        with os.scandir(parent) as entries:
            names = [
                entry.name
                for entry in entries
                if _VERSION.fullmatch(entry.name) and entry.is_dir(follow_symlinks=False)
            ]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [parent / name for name in sorted(names, key=lambda name: -int(name[1:]))]


def claim_version(parent: Path) -> Path:
    """A new version directory. `mkdir` settles a race between any number of processes or hosts."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        number = max(map(_number, parent.iterdir()), default=0)
        while True:
            number += 1
            with suppress(FileExistsError):
                (path := parent / f"v{number:04}").mkdir()
                return path
    except OSError as error:
        raise Refused(
            f"can't make a directory in {parent}: {error.strerror}; choose another outputs="
        ) from None


def reserve_highest_version(parent: Path) -> None:
    """Keeps the highest number so far from being claimed again, should its run be deleted."""
    earlier = list(parent.glob(".v*.retired"))
    marks = sorted([*earlier, parent / f".{versions(parent)[0].name}.retired"], key=_number)
    marks[-1].touch()
    for mark in set(marks) - {marks[-1]}:
        mark.unlink(missing_ok=True)


def newest_success(parent: Path) -> Path | None:
    return next(filter(_succeeded, versions(parent)), None)


def pin_latest(path: str) -> str:
    """With the version that `latest` means now: the link moves on, and a copy may have lost it."""
    for match in re.finditer(r"(?<![^/])latest(?![^/])", path):
        parent = path[: match.start()]
        with suppress(OSError):
            if newest := newest_success(Path(parent)):
                return parent + newest.name + path[match.end() :]
    return path


def update_latest(parent: Path) -> None:
    """Points `latest` at the newest run that succeeded, and looks again in case of a race."""
    link = parent / "latest"
    while newest := newest_success(parent):
        if link.is_symlink() and link.readlink().name == newest.name:
            return
        point_latest(newest)


def point_latest(version: Path) -> None:
    with replacing(version.with_name("latest")) as draft:
        draft.symlink_to(version.name)


def scratch_of(run: Path) -> Path:
    """It lies beside the runs, so that finding what a killed one left needn't visit them all."""
    return run.parent / ".scratch" / run.name


def clear_dead_scratch(parent: Path) -> None:
    for scratch in versions(parent / ".scratch"):
        with suppress(Refused):
            run = parent / scratch.name
            if not run.exists() or Record.load(run).status != "running":
                shutil.rmtree(scratch, ignore_errors=True)


def _succeeded(run: Path) -> bool:
    try:
        return Record.load(run).status == "succeeded"
    except Refused:
        return False


def _number(path: Path) -> int:
    """Of a version directory, or of the mark of one; 0 for anything else."""
    match = _VERSION.fullmatch(path.name.removeprefix(".").partition(".")[0])
    return int(match[1]) if match else 0
