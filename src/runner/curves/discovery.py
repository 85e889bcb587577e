"""Tells which of the files that a run writes may be logs. Every run pays for it, so it is light."""

import fnmatch
import os
import re
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from runner.hooks.parts import Part, parts
from runner.libraries.installed import DISTRIBUTION
from runner.storage.record import HEARD, Record, is_run

_SHARE_OF_TIME = 0.002
"""How much of a live run's time may go to listing its `files/`."""
_HEARD_READERS = {
    "lightning.jsonl": "runner.curves.readers.json_lines:LightningLog",
    "transformers.jsonl": "runner.curves.readers.hugging_face:TrainerLog",
}


class Candidate(NamedTuple):
    path: Path
    reader: Part
    start: int = 0
    """How many of its bytes were there before the run."""
    is_outside: bool = False
    stands_for: Path | None = None
    """For a log of the killed run that this one resumes, its place in this run."""


class Discovery:
    def __init__(self, run: Path, folder: Path, resumes: Record | None) -> None:
        """`folder` is the run's working folder."""
        self._heard, self._folder, self._resumes = run / HEARD, folder, resumes
        self._seen: set[str] = set()
        self._next_walk = 0.0

    def new(self, written: Iterable[tuple[str, int]], is_last: bool) -> Iterator[Candidate]:
        """Takes the files newly written outside `files/`, each with its size before the run."""
        if self._resumes and not self._resumes.ended and not self._next_walk:
            # A kill leaves the last points of its logs uncopied.
            for top, ours in ((HEARD, self._heard), ("files", self._folder)):
                for path, part in self._logs_in(earlier := self._resumes.path / top):
                    yield Candidate(path, part, stands_for=ours / path.relative_to(earlier))
        yield from (Candidate(*each) for each in self._logs_in(self._heard))
        for file, size in written:
            if reader := self._reader_of(os.path.basename(file)):  # noqa: PTH119
                path = Path(os.path.realpath(file))
                is_recorded = path.is_relative_to(self._folder.resolve()) or is_run(path.parent)
                if not is_recorded and self._is_first(path):
                    yield Candidate(path, reader, size, is_outside=True)
        if is_last or time.monotonic() >= self._next_walk:
            started = time.thread_time()
            found = list(self._logs_in(self._folder))
            self._next_walk = time.monotonic() + (time.thread_time() - started) / _SHARE_OF_TIME
            yield from (Candidate(path, part, self._inherited_size(path)) for path, part in found)

    def _logs_in(self, top: Path) -> Iterator[tuple[Path, Part]]:
        reader_of = _heard_reader_of if top.name == HEARD else self._reader_of
        for folder, _, names in os.walk(top):
            for name in names:
                if (reader := reader_of(name)) and self._is_first(path := Path(folder, name)):
                    yield path, reader

    def _inherited_size(self, path: Path) -> int:
        """Returns the size of the file's earlier self, if it still begins with that."""
        if not self._resumes:
            return 0
        try:
            earlier = self._resumes.path / "files" / path.relative_to(self._folder)
            with earlier.open("rb") as old, path.open("rb") as new:
                new.seek(old.seek(max(0, earlier.stat().st_size - 4096)))
                return old.tell() if (tail := old.read()) == new.read(len(tail)) else 0
        except OSError:
            return 0

    def _is_first(self, path: Path) -> bool:
        if str(path) in self._seen or path.is_symlink() or not path.is_file():
            return False
        self._seen.add(str(path))
        return True

    def _reader_of(self, name: str) -> Part | None:
        readers, expression = self._readers
        match = expression.match(name)
        return readers[str(match.lastgroup)] if match else None

    @cached_property
    def _readers(self) -> tuple[dict[str, Part], re.Pattern[str]]:
        """The longest pattern comes first, so that `*_metrics.csv` wins over `*.csv`."""
        ordered = sorted(parts("runner_curve_readers"), key=lambda part: -len(part.name))
        readers = {f"reader{number}": part for number, part in enumerate(ordered)}
        choices = (f"(?P<{key}>{fnmatch.translate(part.name)})" for key, part in readers.items())
        return readers, re.compile("|".join(choices), re.IGNORECASE)


def _heard_reader_of(name: str) -> Part | None:
    return Part(name, DISTRIBUTION, _HEARD_READERS[name]) if name in _HEARD_READERS else None
