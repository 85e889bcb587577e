"""Puts files in place so that a final name never shows half of one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.errors import is_disk_full


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden name to make the file under. It replaces `path` if all goes well."""
    draft = path.with_name(f".{os.urandom(8).hex()}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
        sync(draft)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def link_or_copy(source: str | Path, destination: str | Path) -> bool:
    """Gives `source` a second name. Returns False if that took a copy."""
    try:
        os.link(source, destination)
    except OSError as error:
        if isinstance(error, FileExistsError | FileNotFoundError) or is_disk_full(error):
            raise
        with replacing(Path(destination)) as draft:
            shutil.copy2(source, draft)
            sync(draft)
        return False
    return True


def _links_in(folder: Path) -> list[Path]:
    """Returns every symbolic link below `folder`. None is followed."""
    links = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                links.append(Path(entry.path))
            elif entry.is_dir():
                links += _links_in(Path(entry.path))
    return links


def make_links_movable(folder: Path) -> list[Path]:
    """Rewrites and returns the links below `folder`, so that they hold wherever it is moved.

    One that leads to a place inside it becomes relative, and any other absolute.
    """
    top = folder.resolve()
    targets = {link: Path(os.path.realpath(link)) for link in _links_in(folder)}
    for link, target in targets.items():
        inside = os.path.relpath(target, link.parent.resolve())
        with replacing(link) as draft:
            draft.symlink_to(inside if target.is_relative_to(top) else target)
    return list(targets)


def files_in(path: Path) -> list[Path]:
    """Returns every regular file at or below `path`, sorted. Links to folders aren't followed."""
    if path.is_file():
        return [path]
    found = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sorted(filter(Path.is_file, found))
