"""Observes the processes of the user's code, from before the first of them starts."""

import os
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from runner.observer import accesses
from runner.observer.region import observing, open_region
from runner.traces.sources import MAX_SOURCE_BYTES, is_source

if TYPE_CHECKING:
    from runner.scripts.events import Events
    from runner.traces.observation import Observation


class Observed:
    """It imports little until `follow`, since the code starts in between."""

    def __init__(self, start: str, folder: Path, observe: bool, python: str | None) -> None:
        """`start` tells the project, `folder` is the working folder, and `python` the program."""
        self.observe, self._start, self._folder, self._python = observe, start, folder, python
        self._region, self._why_not = open_region() if observe else (None, "")
        self.environment = observing(self._region, observe)
        self._started_ns = time.time_ns()
        self._sources: dict[tuple[str, int, int], bytes] = {}

    def read_ahead(self, words: Sequence[str]) -> None:
        """Reads the scripts that the words name, which may be edited the moment that they start."""
        for file in map(Path, filter(is_source, words)):
            with suppress(OSError, ValueError):
                if (status := file.stat()).st_size <= MAX_SOURCE_BYTES and file.is_file():
                    self._sources[file.name, status.st_size, status.st_mtime_ns] = file.read_bytes()

    def follow(self, program: str, events: "Events") -> "Observation":
        """Starts to trace the processes of a program that is loading, or about to start."""
        from runner.observer.fallback import access_now
        from runner.traces.observation import Accesses, Observation, warn_of_fallback
        from runner.traces.places import Places, project_root
        from runner.traces.tracer import Tracer

        if self._why_not:
            warn_of_fallback(self._why_not)
        places = Places(
            project_root(self._start), self._folder.parents[1], self._python == sys.executable
        )
        places.add_own([self._folder, events.file.parent])
        tracer, source = Tracer(places, self._started_ns), Accesses(self._region)
        tracer.contents.read_ahead = self._sources
        tracer.programs.direct.update(filter(None, [self._python]))
        kind = accesses.STARTING if self._region else accesses.EXECUTED
        source.queue.append(access_now(kind, os.path.abspath(shutil.which(program) or program)))  # noqa: PTH100
        events.accesses = source.queue
        return Observation(tracer, source, events.read)
