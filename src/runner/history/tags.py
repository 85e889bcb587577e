"""Gives runs names. A tag is a link beside the versions, like `latest`."""

import re
from pathlib import Path

from runner.errors import Refused, nearest
from runner.storage.directory import point_link, prune_lock, tagged_version
from runner.storage.store import Store

_TAG = re.compile(r"\w[\w.+-]{0,59}")
# Without regard to case, as on macOS's file system.
_RESERVED = re.compile(r"latest|v[0-9]+|v[0-9]{4,}\..*", re.IGNORECASE)


def set_tag(run: Path, name: str) -> str | None:
    """Points the tag at `run`, and returns the version that it pointed to before, if any."""
    if not _TAG.fullmatch(name):
        raise Refused(
            f"{name!r} can't be a tag; use up to 60 letters, digits and _ . + -, "
            "starting with a letter or digit"
        )
    if _RESERVED.fullmatch(name):
        raise Refused(f"a tag can't be `latest` or look like a version, as {name!r} does")
    link = run.with_name(name)
    with prune_lock(run.parent.parent, shared=True):
        if not run.is_dir():
            raise Refused(f"{run} has just been pruned")
        before = tagged_version(link)
        if before is None and (link.exists() or link.is_symlink()):
            raise Refused(f"{link} exists and is no tag; choose another name")
        point_link(name, run)
    return before


def remove_tag(link: Path) -> str:
    """Removes the tag, and returns the version that it pointed to."""
    tags = Store.holding(link).tags(link.parent.name)
    if link.name not in tags:
        advice = nearest(link.name, tags, "`runner ls` shows the tags")
        raise Refused(f"{link.parent.name} has no tag {link.name!r}; {advice}")
    link.unlink(missing_ok=True)
    return tags[link.name]
