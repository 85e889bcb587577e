"""One unit's work, as a worker of any engine does it."""

import json
import os
import pickle
import shutil
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from runner.errors import Failed, describe, is_disk_full
from runner.inputs.file import has_changed
from runner.libraries import source_fingerprint
from runner.storage.directory import scratch_of
from runner.storage.journal import UnitRecord, commit, read_unit
from runner.units.fingerprint import files_among

MAX_VALUE_BYTES = 16 << 20


@dataclass(frozen=True)
class MapCall:
    """What all the units of one `run.map` share."""

    function: Callable[..., Any]
    arguments: bytes
    """Pickled, so that each unit gets a copy that no other unit, nor the task, has changed."""
    run: Path
    source: str
    """The fingerprint of the function's package, as the driver saw it."""


@dataclass(frozen=True)
class UnitFailure:
    message: str
    traceback: str = ""
    disk_full: bool = False

    @classmethod
    def of(cls, error: BaseException) -> "UnitFailure":
        return cls(describe(error), "".join(traceback.format_exception(error)), is_disk_full(error))


def run_unit(step: MapCall, key: str, unit: object) -> UnitRecord | UnitFailure:
    if finished := read_unit(step.run, key):  # by a worker that died before it could say so
        return finished
    draft = scratch_of(step.run) / f"{key}-{os.urandom(4).hex()}"
    try:
        if _imported_source(step.function.__module__) != step.source:
            raise Failed("the task's code changed while it ran; run the command again")
        draft.mkdir()
        arguments = pickle.loads(step.arguments)
        files = list(files_among([unit, arguments]))
        value = _plain(step.function(unit, draft, **arguments))
        if changed := next(filter(has_changed, files), None):
            raise Failed(f"{changed} changed during the run; run the command again")
        return commit(step.run, key, draft, value)
    except (Exception, SystemExit) as error:
        shutil.rmtree(draft, ignore_errors=True)
        return UnitFailure.of(error)


@cache
def _imported_source(module: str) -> str:
    """Taken once, just after the import, so it is of the code that this worker really runs."""
    return source_fingerprint(module)


def _plain(value: object) -> Any:
    """The value as the journal will give it back, so that computed and reused units look alike."""
    text = json.dumps(msgspec.to_builtins(value, str_keys=True, enc_hook=_from_array))
    if len(text) > MAX_VALUE_BYTES:
        raise Failed(f"a unit may return {MAX_VALUE_BYTES >> 20} MB; write more into its folder")
    return json.loads(text)


def _from_array(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a unit can't return a {type(value).__name__}; return a JSON-like value")
