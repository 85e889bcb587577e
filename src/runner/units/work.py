"""One unit's work, as a worker of any engine does it."""

import errno
import json
import os
import pickle
import shutil
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import msgspec

from runner.errors import Failed, describe, is_disk_full
from runner.inputs.stamps import UNSURE_READS
from runner.observer.watcher import muted
from runner.storage.directory import scratch_of
from runner.storage.journal import UnitRecord, commit, read_unit
from runner.storage.stats import stat_of
from runner.traces.state import CurrentState
from runner.traces.trace import Trace
from runner.units.changes import PathState, check_files
from runner.units.fingerprint import files_among
from runner.units.traces import WorkerTrace, worker_trace

MAX_VALUE_BYTES = 16 << 20


@dataclass(frozen=True)
class MapCall:
    """What all the units of one `run.map` share."""

    function: str
    """As "module:name", so that a worker imports it only once it is observed."""
    arguments: bytes
    """Pickled, so that each unit gets a copy that no other unit, nor the task, has changed."""
    run: Path
    paths: PathState
    """Of the `Path`s among the arguments."""
    to_project: str
    """The way from the folder of the function's module to its project's."""
    started_ns: int
    driver: int
    """The driver's pid."""
    observe: bool


@dataclass(frozen=True)
class Unit:
    """One unit of a `run.map`, with what it is journalled under."""

    key: str
    value: Any
    paths: PathState = field(default_factory=PathState)


@dataclass(frozen=True)
class UnitFailure:
    message: str
    traceback: str = ""
    disk_full: bool = False

    @classmethod
    def of(cls, error: BaseException) -> "UnitFailure":
        message = describe(error)
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            message = f"its worker ran out of memory ({message.strip(': ')}); lower workers"
        return cls(message, "".join(traceback.format_exception(error)), is_disk_full(error))


Outcome = UnitRecord | UnitFailure


@dataclass(frozen=True)
class Work:
    """One unit, ready to compute. It can be pickled, and calling it never raises."""

    call: MapCall
    unit: Unit
    """With its value pickled."""
    to_come: int | None
    """How many units may follow it, if that is known."""

    def __call__(self) -> Outcome:
        return run_unit(self.call, self.unit)


def run_unit(call: MapCall, unit: Unit) -> Outcome:
    """Computes a unit and journals it. A failure is returned, and never stored."""
    trace = worker_trace(call.observe, call.driver == os.getpid(), os.getpid())
    draft = scratch_of(call.run) / f"{unit.key}-{os.urandom(4).hex()}"
    with muted():
        if finished := read_unit(call.run, unit.key):  # by a worker that died before it said so
            return finished
    try:
        return _compute(call, unit, draft, trace)
    except (Exception, SystemExit) as error:
        with muted():
            shutil.rmtree(draft, ignore_errors=True)
            return UnitFailure.of(error)


def _compute(call: MapCall, unit: Unit, draft: Path, trace: WorkerTrace) -> UnitRecord:
    doubts: list[str] = []
    UNSURE_READS.set(doubts)
    function = resolve_name(call.function)
    given, arguments = pickle.loads(unit.value), pickle.loads(call.arguments)
    with muted():
        trace.begin(call.run, call.function.partition(":")[0], call.to_project, call.started_ns)
        draft.mkdir()
        files = list(files_among([given, arguments]))
    declared = {file.location for file in files}, [*unit.paths.given, *call.paths.given]
    try:
        value = _as_journalled(function(given, draft, **arguments))
    except BaseException:
        with muted(), suppress(Exception):
            trace.end(*declared, has_failed=True)
        raise
    with muted():
        name = trace.end(*declared, has_failed=False)
        checks = [check_files(files), unit.paths.check(), call.paths.check(), name, not doubts]
        entry = UnitRecord(call.run.name, {}, value, all(checks), trace=name)
        return commit(call.run, unit.key, draft, entry)


def other_modules(trace: Trace, state: CurrentState, call: MapCall) -> Iterator[str]:
    """Yields each project module of which a worker, as on another node, had another copy."""
    for name, content in ((n, c) for n, c in trace.read if n.endswith(".py") and n[0] != "/"):
        path = state.places.path_of(name)
        is_unedited = (stat := stat_of(path)) and (stat.ctime_ns or 0) < call.started_ns
        if is_unedited and content[3] and state.holds("", path, content) is False:
            yield name


def _as_journalled(value: object) -> Any:
    """Returns the value as the journal will, so that computed and reused units look alike."""
    text = json.dumps(msgspec.to_builtins(value, str_keys=True, enc_hook=_from_array))
    if len(text) > MAX_VALUE_BYTES:
        raise Failed(f"a unit may return {MAX_VALUE_BYTES >> 20} MB; write more into its folder")
    return json.loads(text)


def _from_array(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a unit can't return a {type(value).__name__}; return a JSON-like value")
