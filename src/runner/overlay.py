"""Where a project's files lie while its code runs from a snapshot. The guest uses it too.

A tree then stands for the project's folder. It has the snapshot's files, and links to all else.
"""

from __future__ import annotations

import os

from .variables import OVERLAY


def folders() -> tuple[str, str]:
    """Returns the project's folder and the tree, or two empty texts."""
    live, tree, *_ = (os.environ.get(OVERLAY) or "\n").split("\n")
    return live, tree


def origin() -> str:
    """Returns the directory of the run or sweep that kept the snapshot."""
    return os.environ.get(OVERLAY, "").rpartition("\n")[2]


def overlaid(path: str) -> str:
    """Returns the tree's file or folder in place of the project's, where the snapshot has it."""
    live, tree = folders()
    real = os.path.realpath(path) if tree and "\0" not in path else ""
    if not (tree and f"{real}/".startswith(f"{live}/")):
        return path
    mirrored = tree + real[len(live) :]
    is_kept = os.path.exists(mirrored) and os.path.realpath(mirrored) == mirrored
    return mirrored if is_kept else path


def overlaid_file(path: str) -> str:
    """Does so for a file alone. A folder may be where the code is told to write."""
    return mirrored if os.path.isfile(mirrored := overlaid(path)) else path


def in_project(path: str) -> str:
    """Returns a text with the project's folder in the place of the tree."""
    live, tree = folders()
    return path.replace(tree, live) if tree else path


def overlaid_word(word: str) -> str:
    """Does so for a command's word, or for what follows its equals sign."""
    flag, equals, value = word.partition("=")
    if flag in ("--config-dir", "--config-path"):
        return flag + equals + overlaid(value)
    is_named = equals and not os.path.exists(word)
    return flag + equals + overlaid_file(value) if is_named else overlaid_file(word)
