"""`.step.json`: what a step's run was asked to do. Its trace has what it then read."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

from runner.errors import Refused
from runner.inputs.input import Input
from runner.machine import usable_gpus
from runner.pipelines.definition import REFERENCE, with_runs
from runner.preflight.target import Pins
from runner.scripts.interpreter import find_interpreter
from runner.storage.catalog import STEP
from runner.storage.checksums import current_checksum, read_manifest
from runner.storage.json_files import read_json, write_json
from runner.storage.record import Record
from runner.storage.store import Store
from runner.traces.local_names import for_reuse
from runner.traces.places import Places, project_root
from runner.traces.state import CurrentState
from runner.traces.trace import Trace
from runner.units.fingerprint import fingerprint


@dataclass(frozen=True, kw_only=True)
class StepKey:
    step: str
    program: str
    arguments: str
    """The digest of the step's keys as they were typed."""
    settings: dict[str, str]
    has_gpu: bool | None
    """None for a task that can't use one."""
    start: str
    """The script or folder whose project the trace's names start from."""
    python: tuple[str | None, str] | None = None
    """The key `python`, and the interpreter that it came to; "" for runner's own."""
    runs: list[tuple[str, str]] = field(default_factory=list)
    """Each `${step:NAME}` and each path to `latest` or a tag, with the run that it meant."""
    urls: dict[str, str] = field(default_factory=dict)
    """The fingerprint of what each led to."""
    doubt: str | None = None
    """Why the run is never reused."""

    @classmethod
    def read(cls, run: Path) -> Self | None:
        return read_json(run / STEP, cls)

    def write(self, run: Path) -> None:
        write_json(run / STEP, self)


def ended_steps(
    store: Store, tasks: Iterable[str], **fields: Any
) -> Iterator[tuple[Record, StepKey]]:
    """Yields these tasks' ended runs whose keys have such fields, newest first."""
    for path in (path for task in tasks for path in store.steps(task, **fields)):
        with suppress(Refused):
            key = StepKey.read(path)
            is_wanted = key and all(getattr(key, name) == fields[name] for name in fields)
            if key and is_wanted and (run := Record.load(path)).ended:
                yield run, key


class StepState:
    """All that steps rest on, as it is now. It looks at each thing once."""

    def __init__(self, outputs: Path, pins: Pins) -> None:
        self._outputs, self._pins = outputs, pins
        self._states: dict[str, CurrentState] = {}
        self._urls: dict[str, str] = {}
        self._traces: dict[Path, Trace | None] = {}
        self._changes: dict[object, str | None] = {}

    def change_since(self, run: Record, key: StepKey, runs: Mapping[str, str]) -> str | None:
        """Returns the first thing that has changed. Paths in a step that isn't in `runs` pass."""
        if (asked := (run.path, *runs.items())) not in self._changes:
            self._changes[asked] = next(self.changes(run, key, self.trace(run), runs), None)
        return self._changes[asked]

    def trace(self, run: Record) -> Trace | None:
        if run.path not in self._traces:
            self._traces[run.path] = Trace.of(run)
        return self._traces[run.path]

    def state(self, start: str) -> CurrentState:
        if start not in self._states:
            places = Places(project_root(start), self._outputs, beside_runner=True)
            self._states[start] = CurrentState(places)
        return self._states[start]

    def url(self, url: str) -> str:
        """Returns what a URL or a `pipe:` leads to; where that can't be told, a random text."""
        if url not in self._urls:
            self._urls[url] = os.urandom(16).hex()
            with suppress(Refused, OSError):
                self._urls[url] = fingerprint(Input(url).files()) or self._urls[url]
        return self._urls[url]

    def interpreter(self, python: str | None, start: str) -> str:
        program = find_interpreter(python).program
        return "" if program == sys.executable else self.state(start).places.name_of(program)

    @cached_property
    def has_gpu(self) -> bool:
        return bool(usable_gpus())

    def changes(
        self, run: Record, key: StepKey, trace: Trace | None, runs: Mapping[str, str]
    ) -> Iterator[str]:
        if not trace:
            yield f"{run.name} is damaged or unfinished"
            return
        if key.doubt:
            yield f"in {run.name}, {key.doubt}"
        if key.has_gpu is not None and key.has_gpu != self.has_gpu:
            yield "the device changed"
        python = find_interpreter(key.python[0]).program if key.python else sys.executable
        counts_by_version = trace.source and trace.source.environment
        by_path = None if counts_by_version else key.python
        if by_path and self.interpreter(by_path[0], key.start) != by_path[1]:
            yield "the interpreter changed"
        moves: dict[str, str | None] = {}
        for reference, name in key.runs:
            path = self._pins[with_runs(reference, runs)]
            now = None if REFERENCE.search(path) else os.path.realpath(path)
            if moves.setdefault(name, now) != now and now and moves[name]:
                yield f"{reference} changed"
        urls = (f"{url} changed" for url, earlier in key.urls.items() if self.url(url) != earlier)
        state = self.state(key.start)
        trace = for_reuse(trace, state.places, moves, python)
        for change in chain(state.changes(trace, moves), urls):
            for reference, name in key.runs:
                change = change.replace(name, reference)
            yield change


def differing(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in {**now, **earlier} if earlier.get(name) != now.get(name)]


def is_intact(run: Record) -> bool:
    """Says whether a run succeeded, and its files are as it left them."""
    with suppress(Refused, OSError):
        if run.status == "succeeded" and (run.path / "manifest.json").exists():
            files = ((f"{run.path}/{name}", each) for name, each in read_manifest(run.path).items())
            return all(current_checksum(f, os.stat(f), c) == c.checksum for f, c in files)  # noqa: PTH116
    return False
