"""Digests of what a step's values name: files, folders, patterns, runs and URLs."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import xxhash

from runner.errors import Refused
from runner.inputs.file import File
from runner.inputs.input import Input
from runner.inputs.local import Finder
from runner.libraries.imports import digest_of
from runner.preflight.paths import run_holding
from runner.storage.store import Store, succeeded
from runner.units.fingerprint import fingerprint

SMALL_FILE_BYTES = 16 << 20
SMALL_FILES_BYTES = 256 << 20
"""Small files count by content while they come to at most this. Others count by size and time."""
_ALWAYS_READ = 1000
"""More files than this are read again only when a size or a time has changed."""


@dataclass(frozen=True)
class Digests:
    listing: str
    """Of the files' names, sizes and times."""
    content: str
    is_input: bool


class Content:
    """What a value names now. Relative paths start in the current folder."""

    def __init__(self, value: str, is_input: bool, outputs: Path) -> None:
        """An `Input` may also name a URL, a command or the current folder."""
        self._is_input = is_input
        self._files: list[File] = []
        self._facts: list[object] = []
        try:
            for spec in Input(value).specs if is_input else [os.path.expanduser(value)]:  # noqa: PTH111
                self._add(spec, outputs)
        except Refused:
            # It names nothing, or all the runs of a task, which is no input.
            folders = sorted(glob.glob(value))  # noqa: PTH207
            runs = (run for f in map(Path, folders) for run in Store(f.parent).versions(f.name))
            self._facts += ["nothing", *(run.name for run in runs if succeeded(run))]
        except OSError:
            self._facts.append(os.urandom(16))  # What can't be read may have changed.

    def digests(self) -> Digests:
        return Digests(self._listing, self._content, self._is_input)

    def matches(self, earlier: Digests) -> bool:
        is_untouched = len(self._files) > _ALWAYS_READ and self._listing == earlier.listing
        return is_untouched or self._content == earlier.content

    def _add(self, spec: str, outputs: Path) -> None:
        if self._is_input and not spec.startswith("/"):
            self._facts.append(fingerprint(Input(spec).files()) or os.urandom(16))
            return
        if not (os.path.exists(spec) or glob.has_magic(spec) or "{" in spec):  # noqa: PTH110
            raise Refused(spec)
        real = Path(os.path.realpath(spec))
        if not self._is_input and (Path.cwd().is_relative_to(real) or real == outputs.resolve()):
            return
        finder = Finder(outputs, hidden=not (self._is_input or run_holding(spec)))
        found = finder.find(os.path.abspath(spec))  # noqa: PTH100
        self._files += (f for f in found if "__pycache__/" not in f.name and ".git/" not in f.name)
        self._facts.append(finder.runs.damage)
        for run in finder.runs.records.values():
            self._facts.append(run.status)
            if run.path == real and run.program:  # The code may read its record or its curves.
                curves = digest_of(f"{run.path}/{run.curves}") if run.curves else None
                self._facts += [run.metrics, curves]

    @cached_property
    def _listing(self) -> str:
        return digest([*self._facts, *sorted((f.name, f.size, f.stamp) for f in self._files)])

    @cached_property
    def _content(self) -> str:
        sizes = (file.size or 0 for file in self._files)
        is_small = sum(size for size in sizes if size <= SMALL_FILE_BYTES) <= SMALL_FILES_BYTES
        files = sorted((file.name, _file_digest(file, is_small)) for file in self._files)
        return digest([*self._facts, *files])


def digest(values: Iterable[object]) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(list(values)).encode())


def _file_digest(file: File, is_small: bool) -> str:
    if file.stamp and file.stamp.startswith("xxh3:"):  # A run has recorded it.
        return file.stamp.removeprefix("xxh3:")
    if is_small and (file.size or 0) <= SMALL_FILE_BYTES:
        try:
            return xxhash.xxh3_128_hexdigest(file.read_bytes())
        except OSError:
            pass
    return f"{file.size} {file.stamp}"
