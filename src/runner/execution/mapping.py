"""`run.map`: reuses what it can, hands the rest to an engine, and yields in order."""

import errno
import logging
import os
import pickle
import reprlib
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from queue import Empty, SimpleQueue
from types import SimpleNamespace
from typing import Any, TypeVar, get_type_hints

import msgspec

from runner.engines import start_engine
from runner.engines.engine import Engine, Resources
from runner.execution.done import Done
from runner.execution.outputs import OutputFiles
from runner.inputs.file import File
from runner.libraries import source_fingerprint
from runner.progress import ProgressUpdate, progress
from runner.storage.journal import UnitCache, UnitRecord, folder_of
from runner.terminal import format_number
from runner.units.fingerprint import fingerprint
from runner.units.work import MapCall, UnitFailure

T = TypeVar("T")
_Keyed = tuple[Any, int, str]
"""A unit, its index and its key."""

# How many finished units may wait, as small journal entries, behind a slow one.
_WINDOW = 4096
_FAILURES_SHOWN = 10
REFRESH_S = 0.2


class MapProgress:
    """Progress in units, with the rate of what was computed."""

    def __init__(self, update: ProgressUpdate) -> None:
        self.reused = 0
        self._update = update
        self._started = self._shown = time.monotonic()

    def show(self, computed: int, engine: Engine | None) -> None:
        if time.monotonic() - self._shown < REFRESH_S:
            return
        self._shown = time.monotonic()
        under_way, items = engine.activity() if engine else (0.0, 0)
        count, noun = (items, "items") if items else (computed, "units")
        note = f"{count:,} {noun}, {format_number(count / (self._shown - self._started))}/s"
        note += f", {self.reused:,} units reused" if self.reused else ""
        self._update(self.reused + computed + under_way, note)


@dataclass(frozen=True)
class _Pending:
    unit: Any
    index: int
    key: str
    outcome: Future[UnitRecord | UnitFailure]
    reused: bool


class _Running:
    """The units that an engine has. Each one costs the same, however many there are."""

    def __init__(self) -> None:
        self.outcomes: dict[str, Future[UnitRecord | UnitFailure]] = {}
        self.ended = 0
        self._ended: SimpleQueue[str] = SimpleQueue()

    def add(self, key: str, outcome: Future[UnitRecord | UnitFailure]) -> None:
        self.outcomes[key] = outcome
        outcome.add_done_callback(lambda _: self._ended.put(key))

    def wait(self, seconds: float) -> None:
        """Until one has ended. Takes off all that have."""
        with suppress(Empty):
            while True:
                _stop_if_disk_full(self.outcomes.pop(self._ended.get(timeout=seconds)).result())
                self.ended, seconds = self.ended + 1, 0


class Mapper:
    """All the `run.map` calls of one run. The engine starts with the first unit to compute."""

    def __init__(
        self,
        resources: Resources,
        reuse: bool,
        run: Path,
        outputs: OutputFiles,
        log: logging.Logger,
    ) -> None:
        self.counts = Counter(computed=0, reused=0, failed=0)
        self._resources, self._reuse = resources, reuse
        self._run, self._outputs, self._log = run, outputs, log
        self._engine: Engine | None = None
        self._maps: list[Generator[Any, None, None]] = []
        self._first_failure = ""

    def map(
        self, function: Callable[..., T], units: Iterable[Any], arguments: dict[str, Any]
    ) -> Iterator[Done[T]]:
        module, name = function.__module__, getattr(function, "__qualname__", "")
        if module == "__main__" or getattr(sys.modules[module], name, None) is not function:
            raise TypeError("run.map needs a function at the top level of an importable module")
        source, libraries = source_fingerprint(module), sorted(self._resources.libraries.items())
        shared = fingerprint([f"{module}:{name}", source, libraries, sorted(arguments.items())])
        step = MapCall(function, pickle.dumps(arguments), self._run, source)
        total = len(units) if isinstance(units, Sized) else None
        self._maps.append(self._results(step, _keyed(units, shared), total))
        return self._maps[-1]

    def failure(self) -> str | None:
        if not (failed := self.counts["failed"]):
            return None
        which = "1 unit failed:" if failed == 1 else f"{failed:,} units failed; the first is"
        return f"{which} {self._first_failure}"

    def close(self) -> None:
        if self._engine:
            self._engine.close()
        for results in self._maps:
            results.close()

    @cached_property
    def _store(self) -> UnitCache:
        return UnitCache(self._run, self._log)

    def _results(
        self, step: MapCall, keyed: Iterator[_Keyed], total: int | None
    ) -> Generator[Done[Any], None, None]:
        kind, name = _returned_by(step.function), step.function.__name__
        with progress(name, total) as update:
            for each in self._in_order(step, keyed, total, update):
                outcome = each.outcome.result()
                if isinstance(outcome, UnitFailure):
                    self._fail(each, outcome)
                    continue
                try:
                    value = msgspec.convert(outcome.value, kind, str_keys=True)
                except msgspec.ValidationError as error:
                    self._fail(
                        each, UnitFailure(f"{name} didn't return its annotated type: {error}")
                    )
                    continue
                self.counts["reused" if each.reused else "computed"] += 1
                folder, files = folder_of(self._run, each.key), outcome.files
                yield Done(each.unit, each.index, value, each.reused, folder, files, self._outputs)

    def _in_order(
        self, step: MapCall, keyed: Iterator[_Keyed], total: int | None, update: ProgressUpdate
    ) -> Iterator[_Pending]:
        pending: deque[_Pending] = deque()
        running, meter = _Running(), MapProgress(update)
        upcoming = next(keyed, None)
        try:
            while upcoming or pending:
                capacity = self._engine.capacity if self._engine else 1
                has_room = len(running.outcomes) < capacity and len(pending) < _WINDOW + capacity
                if upcoming and has_room:
                    pending.append(started := self._start(step, *upcoming, total, running))
                    meter.reused += started.reused
                    upcoming = next(keyed, None)
                    if not upcoming and self._engine:
                        self._engine.no_more_units()
                    running.wait(0)
                elif running.outcomes:
                    running.wait(REFRESH_S)
                meter.show(running.ended, self._engine)
                while pending and pending[0].outcome.done():
                    yield pending.popleft()
        finally:
            for outcome in running.outcomes.values():
                outcome.cancel()

    def _start(
        self, step: MapCall, unit: Any, index: int, key: str, total: int | None, running: _Running
    ) -> _Pending:
        if key in running.outcomes:
            return _Pending(unit, index, key, running.outcomes[key], reused=True)
        entry = self._store.own(key)
        if entry is None and self._reuse:
            entry = self._store.reuse(key)
        if entry:
            (found := Future[UnitRecord | UnitFailure]()).set_result(entry)
            return _Pending(unit, index, key, found, reused=True)
        self._engine = self._engine or start_engine(self._resources)
        outcome = self._engine.submit(step, key, unit, None if total is None else total - index - 1)
        running.add(key, outcome)
        return _Pending(unit, index, key, outcome, reused=False)

    def _fail(self, each: _Pending, failure: UnitFailure) -> None:
        _stop_if_disk_full(failure)
        self.counts["failed"] += 1
        name = _name_of(each.unit) or f"unit {each.index}"
        line = failure.message if name in failure.message else f"{name}: {failure.message}"
        self._first_failure = self._first_failure or line
        level = logging.ERROR if self.counts["failed"] <= _FAILURES_SHOWN else logging.DEBUG
        self._log.log(level, "%s", line)
        if failure.traceback:
            self._log.debug("%s", failure.traceback)


def _keyed(units: Iterable[Any], shared: str | None) -> Iterator[_Keyed]:
    for index, unit in enumerate(units):
        # A random key is one that no later run asks for.
        yield unit, index, (shared and fingerprint([shared, unit])) or os.urandom(16).hex()


def _returned_by(function: Callable[..., Any]) -> Any:
    """Evaluates this one annotation; the others may name what only a type checker imports."""
    only = SimpleNamespace(__annotations__={"return": function.__annotations__.get("return", Any)})
    return get_type_hints(only, vars(sys.modules[function.__module__]))["return"]


def _stop_if_disk_full(outcome: UnitRecord | UnitFailure) -> None:
    """The other units would only fail the same way, each after doing its work."""
    if isinstance(outcome, UnitFailure) and outcome.disk_full:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _name_of(unit: object) -> str | None:
    """What to call a unit in an error."""
    if isinstance(unit, str | int):
        return f"unit {reprlib.repr(unit)}"
    if isinstance(unit, list | tuple):
        files = [part for part in unit if isinstance(part, File)]
        return f"{files[0]}{' and more' if files[1:] else ''}" if files else None
    return str(unit) if type(unit).__str__ is not object.__str__ else None
