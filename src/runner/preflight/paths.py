"""Finds the paths among a config's values, and the runs that they lead into."""

# ruff: noqa: PTH111, PTH112, PTH113 (Path raises on a text that is too long for a name)

import glob
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from runner.inputs.input import Input
from runner.plugins.keys import values_of
from runner.storage.record import is_run
from runner.storage.working_folder import real_path

_LONGEST_PATH = 4096
_FRAGMENT = re.compile(r"""(?:\$\{step:[\w-]+\}|[^\s,=:;&|<>'"()\[\]])+""")
SEPARATOR = re.compile(r"((?:[,:;|]\s*|\s+(?=[-/]))+)(?![^{\[]*[}\]])")
"""What stands between two paths in one word, as in `a,b` or `-v a:/data`, outside any braces."""
_PATTERN_OF_RUNS = re.compile(r"[^*?\[\s]*/(\*/)?v?\d*[*?\[][^/\s]*(?=/|$)")
_SYSTEM_FOLDER = re.compile(
    r"/+|~/?|(/var)?/tmp/?|/(bin|dev|etc|lib\d*|opt|proc|run|sbin|sys|usr)(/.*)?"
)


class RunPath(Input):
    """A path inside a run that a value of the user's own code names. It may be an empty folder."""


def path_like(values: Mapping[str, Any]) -> dict[str, str]:
    """Returns each value that could be a path, under its dotted name."""
    return {
        name: value
        for name, value in values_of(values)
        if isinstance(value, str) and 0 < len(value) < _LONGEST_PATH and "\0" not in value
    }


def paths_in_runs(values: Mapping[str, Any]) -> dict[str, Input]:
    """Returns each value that names a path inside a run, as an input."""
    inputs: dict[str, Input] = {}
    for name, text in path_like(values).items():
        if run_holding(text):
            parts = [text] if _as_pattern(text) else SEPARATOR.split(text)[::2]
            paths = list(filter(run_holding, filter(None, parts))) or [text]
            inputs[name] = RunPath([_as_pattern(path) or path for path in paths])
    return inputs


def _as_pattern(text: str) -> str | None:
    """Returns what names these files, if any is there. A checkpoint may be named by its start."""
    if os.path.lexists(text):
        return text
    return f"{text}*" if glob.glob(f"{glob.escape(text)}*") else None  # noqa: PTH207


def runs_named_in(values: Mapping[str, Any], folder: Path = Path()) -> dict[str, list[Path]]:
    """Returns the runs that each value, or any part of it, names a path in, from `folder`."""
    named = {}
    for name, text in path_like(values).items():
        parts = (each for part in (text, *path_fragments(text)) for each in _matches(part, folder))
        runs = (run_holding(part, folder) for part in parts)
        if found := list(dict.fromkeys(filter(None, runs))):
            named[name] = found
    return named


def _matches(text: str, folder: Path) -> list[str]:
    """Returns a path, and what it matches as far as a pattern's first wildcard can name a run."""
    start = _PATTERN_OF_RUNS.match(text)
    return [text, *(glob.glob(start[0], root_dir=folder) if start else ())]  # noqa: PTH207


def run_holding(text: str, folder: Path = Path()) -> Path | None:
    """Returns the run that a path leads into, if there is one. The path's end needn't exist."""
    typed = os.path.expanduser(text)
    path, first = folder / typed, folder / (typed.split("/")[0] or "/")
    if not (os.path.lexists(path) or ("/" in typed and os.path.isdir(first))):
        return None
    real = real_path(path)
    return next((up for up in (real, *real.parents) if os.path.isdir(up) and is_run(up)), None)


def path_fragments(text: str) -> Iterator[str]:
    """Yields each part of a text that may be a path, as in `--in=a,b` or `sh -c 'cat a > b'`."""
    for part in _FRAGMENT.findall(text):
        part = re.sub(r"^-[A-Za-z]", "", part)  # as in `-ia.txt`
        # A folder such as /usr would be costly to list, and is hardly the run's data.
        if part and (not _SYSTEM_FOLDER.fullmatch(part) or os.path.isfile(part)):
            yield part
