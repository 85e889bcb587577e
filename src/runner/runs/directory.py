"""Versioned directories: claiming one, `latest`, and scratch space."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from runner.errors import Refused
from runner.runs.files import replacing
from runner.runs.record import Record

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


def claim(parent: Path) -> Path:
    """A new version directory. `mkdir` settles a race between any number of processes or hosts."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        taken = [int(match[1]) for name in os.listdir(parent) if (match := _VERSION.search(name))]  # noqa: PTH208
        number = max(taken, default=0)
        while True:
            number += 1
            with suppress(FileExistsError):
                (path := parent / f"v{number:04}").mkdir()
                return path
    except OSError as error:
        raise Refused(
            f"can't make a directory in {parent}: {error.strerror}; choose another outputs="
        ) from None


def retire(run: Path) -> None:
    """Keeps the newest number from being claimed again once its run is deleted."""
    if versions(run.parent)[0] == run:
        (run.parent / f".{run.name}.retired").touch()


def update_latest(parent: Path) -> None:
    """Points `latest` at the newest run that succeeded, and looks again in case of a race."""
    link = parent / "latest"
    while newest := next(filter(_succeeded, versions(parent)), None):
        if link.is_symlink() and link.readlink().name == newest.name:
            return
        with replacing(link) as draft:
            draft.symlink_to(newest.name)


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
