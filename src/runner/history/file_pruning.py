"""Frees some of the files that runs saved, and keeps the runs."""

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from runner.history.prune import Selection, choose
from runner.storage.directory import prune_lock
from runner.storage.dropped import record_dropped
from runner.storage.files import files_in
from runner.storage.record import Record
from runner.storage.working_folder import WORK, settle


def matching_files(run: Record, patterns: Sequence[str]) -> list[Path]:
    """Returns the files in `files/` whose name or path matches, and the links that lead to them."""
    top = run.path / run.outputs.get("runner.files", {"path": "files"})["path"]
    if top.is_symlink() and top.readlink().parent.name != WORK:
        return []

    def matches(file: Path) -> bool:
        names = file.name, str(file.relative_to(top)), str(file.relative_to(run.path))
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

    files = files_in(top) if top.is_dir() else []
    chosen = set(filter(matches, files))
    targets = {file.resolve() for file in chosen if not file.is_symlink()}
    return [f for f in files if f in chosen or (f.is_symlink() and f.resolve() in targets)]


def drop_files(
    outputs: Path, agreed: Iterable[Record], patterns: Sequence[str]
) -> dict[str, list[Path]]:
    """Deletes the files of those runs that nothing has come to need meanwhile, and returns them."""
    dropped = {}
    with prune_lock(outputs, shared=False):
        for run in choose(outputs, Selection({run.path for run in agreed}), quiet=True)[0]:
            settle(run.path)
            if files := matching_files(run, patterns):
                record_dropped(run.path, (str(file.relative_to(run.path)) for file in files))
                for file in files:
                    if not os.access(file.parent, os.W_OK):
                        file.parent.chmod(file.parent.stat().st_mode | 0o200)
                    file.unlink(missing_ok=True)
                dropped[run.name] = files
    return dropped
