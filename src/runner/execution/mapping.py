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
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import GEN_CLOSED, getgeneratorstate
from pathlib import Path
from queue import Empty, SimpleQueue
from types import SimpleNamespace
from typing import Any, TypeVar, get_type_hints

import msgspec

from runner import variables
from runner.engines.engine import Engine, Resources, engine_named
from runner.errors import Failed
from runner.execution.done import Done
from runner.execution.outputs import OutputFiles
from runner.inputs.file import File
from runner.observer import accesses
from runner.observer.watcher import muted, note
from runner.progress import ProgressUpdate, progress
from runner.storage.journal import UnitCache, UnitRecord, folder_of, mark_not_reusable
from runner.terminal import format_number
from runner.traces.sources import is_source
from runner.units.changes import PathState
from runner.units.fingerprint import files_among
from runner.units.keys import UnitKeys
from runner.units.traces import UnitTraces
from runner.units.work import Outcome, Unit, UnitFailure, Work, other_modules

T = TypeVar("T")

# How many finished units may wait, as small journal entries, behind a slow one.
_WINDOW = 4096
_FAILURES_SHOWN = 10
_REFRESH_S = 0.2


class _Progress:
    """Progress in units, with the rate of what was computed."""

    def __init__(self, update: ProgressUpdate) -> None:
        self.reused = 0
        self._update = update
        self._started = self._shown = time.monotonic()

    def show(self, computed: int, engine: Engine | None) -> None:
        if time.monotonic() - self._shown < _REFRESH_S:
            return
        self._shown = time.monotonic()
        under_way, items = engine.activity() if engine else (0.0, 0)
        count, noun = (items, "items") if items else (computed, "units")
        note = f"{count:,} {noun}, {format_number(count / (self._shown - self._started))}/s"
        note += f", {self.reused:,} units reused" if self.reused else ""
        self._update(self.reused + computed + under_way, note)


@dataclass(frozen=True)
class _Pending:
    unit: Unit
    index: int
    outcome: Future[Outcome]
    reused: bool


class _Running:
    """The units that an engine has. Each one costs the same, however many there are."""

    def __init__(self) -> None:
        self.outcomes: dict[str, Future[Outcome]] = {}
        self.ended_count = 0
        self._ended_keys: SimpleQueue[str] = SimpleQueue()

    def add(self, key: str, outcome: Future[Outcome]) -> None:
        self.outcomes[key] = outcome
        outcome.add_done_callback(lambda _: self._ended_keys.put(key))

    def wait(self, seconds: float) -> None:
        """Waits until one has ended, and takes off all that have."""
        with suppress(Empty):
            while True:
                ended = self.outcomes.pop(self._ended_keys.get(timeout=seconds))
                _stop_if_disk_full(_outcome_of(ended))
                self.ended_count, seconds = self.ended_count + 1, 0


@dataclass
class _Map:
    """One call of `run.map`, and how far the task has read it."""

    keys: UnitKeys
    traces: UnitTraces
    is_observed: bool
    """Whether this process has a trace, which must count all that the units do."""
    total: int | None
    is_started: bool = False
    is_exhausted: bool = False
    """Whether the last unit has been handed to the task."""
    computed: list[str] = field(default_factory=list)
    """The units to mark as not reusable if the paths that only the driver checks have changed."""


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
        self.sources: set[str] = set()
        """The project's code and config that units read."""
        self._resources, self._reuse = resources, reuse
        self._run, self._outputs, self._log = run, outputs, log
        self._engine: Engine | None = None
        self._unobserved: set[str] = set()
        self._maps: list[tuple[_Map, Generator[Any, None, None]]] = []
        self._first_failure = ""
        self._errors: list[str] = []

    def map(
        self, function: Callable[..., T], units: Iterable[Any], arguments: dict[str, Any]
    ) -> Iterator[Done[T]]:
        device = "gpu" if self._resources.unit_gpus else "cpu"
        with muted():
            keys = UnitKeys(function, arguments, device, self._run, self._resources.observe)
        total = len(units) if isinstance(units, Sized) else None
        state = _Map(
            keys, UnitTraces(self._run, self._log), variables.OBSERVER in os.environ, total
        )
        if state.is_observed:
            _note_declared(arguments, keys.paths)
        self._maps.append((state, results := self._results(state, units)))
        return results

    def finish(self) -> None:
        """Computes the units that the task, which has returned, left unread.

        Those of a lazy iterable may never end, and are left: with a warning, or as a failure if the
        task read none. A map that the task closed is left in silence.
        """
        for state, results in reversed(self._maps):  # a later map may be reading an earlier one
            if state.is_exhausted or state.total == 0 or getgeneratorstate(results) == GEN_CLOSED:
                results.close()
                continue
            call = f"run.map({state.keys.function.__name__}, ...)"
            if state.total is not None:
                self._log.warning("the task didn't read %s to its end; finishing its units", call)
                deque(results, maxlen=0)
            elif state.is_started:
                self._log.warning("the task didn't read %s to its end, so units were left", call)
                results.close()
            else:
                self._errors.append(f"{call} computed nothing, as the task never iterated over it")

    def failure(self) -> str | None:
        """Returns why the run must fail, whatever its task returned."""
        failed = self.counts["failed"]
        which = "1 unit failed:" if failed == 1 else f"{failed:,} units failed; the first is"
        units = [f"{which} {self._first_failure}"] if failed else []
        return "\n".join(units + self._errors) or None

    def close(self) -> None:
        if self._engine:
            self._engine.close()
        for _, results in self._maps:
            results.close()

    @cached_property
    def _cache(self) -> UnitCache:
        return UnitCache(self._run, self._log)

    def _results(self, state: _Map, units: Iterable[Any]) -> Generator[Done[Any], None, None]:
        state.is_started, function = True, state.keys.function
        kind, name = _return_type(function), function.__name__
        with progress(name, state.total) as update, self._checking_paths(state):
            keyed = map(muted()(state.keys.unit), units)
            for each in self._in_order(state, enumerate(keyed), update):
                outcome = _outcome_of(each.outcome)
                if isinstance(outcome, UnitFailure):
                    self._fail(each, outcome)
                    continue
                try:
                    value = msgspec.convert(outcome.value, kind, str_keys=True)
                except msgspec.ValidationError as error:
                    message = f"{name} didn't return its annotated type: {error}"
                    self._fail(each, UnitFailure(message))
                    continue
                self.counts["reused" if each.reused else "computed"] += 1
                self._take_in(state, each, outcome)
                folder, files = folder_of(self._run, each.unit.key), outcome.files
                yield Done(
                    each.unit.value, each.index, value, each.reused, folder, files, self._outputs
                )

    @muted()
    def _take_in(self, state: _Map, each: _Pending, entry: UnitRecord) -> None:
        """Makes what a unit rests on part of what its run does."""
        if not entry.reusable:
            self._log.debug("%s won't be reused: what it read may have changed", _name_of(each))
        if state.is_observed:
            _note_declared(each.unit.value, each.unit.paths)
            if entry.trace is None:
                note(accesses.DOUBT, "what a unit read changed while it ran")
        for trace, current in state.traces.newly_used(entry.trace):
            own = (name for name, _ in trace.read if name[0] != "/" and is_source(name))
            self.sources.update(map(current.places.path_of, own))
            for module in () if each.reused else other_modules(trace, current, state.keys.call):
                self._errors.append(f"a worker has another {module} than this machine; copy it")
            if state.is_observed:
                current.replay(trace)
            for program in {*trace.unobserved} - self._unobserved:
                self._unobserved.add(program)
                self._log.warning(
                    "%s can't be observed; give the unit what it reads as a File or a Path", program
                )

    @contextmanager
    def _checking_paths(self, state: _Map) -> Iterator[None]:
        """Checks, when a call ends, the arguments' files that are too many for each unit to."""
        try:
            yield
        finally:
            inputs_unchanged = False
            try:
                inputs_unchanged = not state.computed or state.keys.unchecked_paths.check()
            except Failed as error:
                self._errors.append(str(error))
            for key in () if inputs_unchanged else state.computed:
                mark_not_reusable(self._run, key)

    def _in_order(
        self, state: _Map, units: Iterator[tuple[int, Unit]], update: ProgressUpdate
    ) -> Iterator[_Pending]:
        pending: deque[_Pending] = deque()
        running, shown = _Running(), _Progress(update)
        upcoming = next(units, None)
        try:
            while upcoming or pending:
                capacity = self._engine.capacity if self._engine else 1
                has_room = len(running.outcomes) < capacity and len(pending) < _WINDOW + capacity
                if upcoming and has_room:
                    pending.append(started := self._start(state, *upcoming, running))
                    shown.reused += started.reused
                    upcoming = next(units, None)
                    if not upcoming and self._engine:
                        self._engine.no_more_units()
                    running.wait(0)
                elif running.outcomes:
                    running.wait(_REFRESH_S)
                shown.show(running.ended_count, self._engine)
                while pending and pending[0].outcome.done():
                    state.is_exhausted = not upcoming and len(pending) == 1
                    yield pending.popleft()
        finally:
            for outcome in running.outcomes.values():
                outcome.cancel()

    @muted()
    def _start(self, state: _Map, index: int, unit: Unit, running: _Running) -> _Pending:
        if unit.key in running.outcomes:
            return _Pending(unit, index, running.outcomes[unit.key], reused=True)
        entry = self._cache.own(unit.key)
        if entry is None and self._reuse:
            entry = self._cache.reuse(unit.key, state.traces)
        if entry:
            (found := Future[Outcome]()).set_result(entry)
            return _Pending(unit, index, found, reused=True)
        self._engine = self._engine or engine_named(self._resources.engine)(self._resources)
        to_come = None if state.total is None else state.total - index - 1
        work = Work(state.keys.call, replace(unit, value=pickle.dumps(unit.value)), to_come)
        running.add(unit.key, outcome := self._engine.submit(work))
        if state.keys.unchecked_paths.files:
            state.computed.append(unit.key)
        return _Pending(unit, index, outcome, reused=False)

    def _fail(self, each: _Pending, failure: UnitFailure) -> None:
        _stop_if_disk_full(failure)
        self.counts["failed"] += 1
        name = _name_of(each)
        line = failure.message if name in failure.message else f"{name}: {failure.message}"
        self._first_failure = self._first_failure or line
        level = logging.ERROR if self.counts["failed"] <= _FAILURES_SHOWN else logging.DEBUG
        self._log.log(level, "%s", line)
        if failure.traceback:
            self._log.debug("%s", failure.traceback)


def _note_declared(value: object, paths: PathState) -> None:
    for file in (*files_among(value), *paths.files):
        if file.location.startswith("/"):
            note(accesses.READ, file.location)
    for path, modified in paths.times.items():
        note(accesses.MISSING if modified is None else accesses.LISTED, path)


def _return_type(function: Callable[..., Any]) -> Any:
    """Evaluates that annotation alone; the others may name what only a type checker imports."""
    only = SimpleNamespace(__annotations__={"return": function.__annotations__.get("return", Any)})
    return get_type_hints(only, vars(sys.modules[function.__module__]))["return"]


def _outcome_of(ended: Future[Outcome]) -> Outcome:
    """Returns a unit's outcome, also where its engine lost it."""
    return UnitFailure.of(error) if (error := ended.exception()) else ended.result()


def _stop_if_disk_full(outcome: Outcome) -> None:
    """Raises for a full disk, where the other units would each fail after doing their work."""
    if isinstance(outcome, UnitFailure) and outcome.disk_full:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _name_of(each: _Pending) -> str:
    """Returns what to call a unit in a message."""
    value: Any = each.unit.value
    if isinstance(value, str | int):
        return f"unit {reprlib.repr(value)}"
    if isinstance(value, list | tuple):
        if files := [part for part in value if isinstance(part, File)]:
            return f"{files[0]}{' and more' if files[1:] else ''}"
    elif any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]):
        return str(value)
    return f"unit {each.index}"
