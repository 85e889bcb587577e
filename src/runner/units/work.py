"""One unit's work, as a worker of any engine does it."""

import errno
import json
import os
import pickle
import shutil
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from runner.errors import Failed, describe, is_disk_full
from runner.inputs.stamps import UNSURE_READS
from runner.libraries.loaded import watch_imports
from runner.libraries.reach import Reach
from runner.storage.directory import scratch_of
from runner.storage.journal import UnitRecord, commit, read_unit
from runner.units.changes import PathState, check_code, check_files, check_imported, imports_outside
from runner.units.fingerprint import files_among

MAX_VALUE_BYTES = 16 << 20


@dataclass(frozen=True)
class MapCall:
    """What all the units of one `run.map` share."""

    function: Callable[..., Any]
    arguments: bytes
    """Pickled, so that each unit gets a copy that no other unit, nor the task, has changed."""
    run: Path
    code: tuple[Reach, ...]
    """What the function and the arguments' classes can reach, as the driver saw it."""
    paths: PathState = field(default_factory=PathState)
    """Of the `Path`s among the arguments."""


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
    to_come: int | None
    """How many units may follow it, if that is known."""

    def __call__(self) -> Outcome:
        watch_imports()
        return run_unit(self.call, self.unit)


def run_unit(call: MapCall, unit: Unit) -> Outcome:
    """Computes a unit and journals it. A failure is returned, and never stored."""
    if finished := read_unit(call.run, unit.key):  # by a worker that died before it could say so
        return finished
    draft = scratch_of(call.run) / f"{unit.key}-{os.urandom(4).hex()}"
    doubts: list[str] = []
    UNSURE_READS.set(doubts)
    try:
        arguments = pickle.loads(call.arguments)
        check_imported(call.code)
        draft.mkdir()
        files = list(files_among([unit.value, arguments]))
        value = _as_journalled(call.function(unit.value, draft, **arguments))
        checks = [check_files(files), unit.paths.check(), call.paths.check(), check_code(call.code)]
        reusable = all(checks) and not doubts
        entry = UnitRecord(call.run.name, {}, value, reusable, imports=imports_outside(call.code))
        return commit(call.run, unit.key, draft, entry)
    except (Exception, SystemExit) as error:
        shutil.rmtree(draft, ignore_errors=True)
        return UnitFailure.of(error)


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
