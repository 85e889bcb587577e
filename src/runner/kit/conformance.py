"""What every task owes its users, checked by running it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from runner.errors import Refused
from runner.plugins.registry import LoadedTask, Plugins
from runner.storage.record import Record
from runner.targets import run
from runner.task.declaration import Task, load_function

# Every command loads every plugin's declaration, so each of these would slow all of them.
_HEAVY = {
    *("PIL", "boto3", "cv2", "datasets", "grpc", "jax", "matplotlib", "numpy", "paddle", "pandas"),
    *("polars", "pyarrow", "ray", "scipy", "sklearn", "tensorflow", "torch", "transformers"),
}
_DECLARE = """
import importlib, json, sys
sys.path[:] = json.loads(sys.argv[2])
getattr(importlib.import_module(sys.argv[1]), "runner_tasks", list)()
print("\\n" + json.dumps(list(sys.modules)))
"""


def check_task(task: str | Task, settings: Mapping[str, Any] | None = None) -> None:
    """Runs the task on `settings`, by default its demo's, and fails with each fault found.

    Its settings must be documented, declaring it must import nothing heavy, its outputs must
    appear and a missing input must be refused. If it is deterministic, `workers` must change no
    byte and a second run must reuse the first.
    """
    __tracebackhide__ = True
    loaded = Plugins.load().including(task)
    task = loaded.task
    with tempfile.TemporaryDirectory() as scratch:
        if settings is None:
            if task.demo is None:
                raise AssertionError(f"{task.name} has no demo; pass the settings to run it with")
            (samples := Path(scratch, "samples")).mkdir()
            settings = load_function(task.demo)(samples)
        settings = {**settings, "outputs": Path(scratch, "outputs")}
        faults = [*_declaration(loaded), *_running(task, settings), *_missing(loaded, settings)]
    if faults:
        raise AssertionError("\n- ".join([f"{task.name} doesn't conform:", *faults]))


def _declaration(loaded: LoadedTask) -> Iterator[str]:
    for key in loaded.keys.values():
        if not key.help:
            yield f"the key {key.name} isn't documented; put a docstring under its field"
    module = loaded.module or loaded.task.settings.__module__
    command = [sys.executable, "-c", _DECLARE, module, json.dumps(sys.path)]
    modules = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1]
    if heavy := ", ".join(sorted(_HEAVY.intersection(json.loads(modules)))):
        yield f'declaring it imports {heavy}; give its function as "module:name"'


def _running(task: Task, settings: Mapping[str, Any]) -> Iterator[str]:
    first = run(task, {**settings, "workers": 1})
    if first.status != "succeeded":
        yield f"it failed: {first.error}"
    elif task.deterministic:
        again = run(task, {**settings, "workers": 1})
        if again.units["computed"]:
            yield "a second run didn't reuse the first; pass run.map the same values each time"
        if changed := _differences(first, again):
            yield f"a second run changed {changed}"
        elif changed := _differences(first, run(task, {**settings, "workers": 3, "reuse": False})):
            yield f"workers=3 changed {changed}"


def _missing(loaded: LoadedTask, settings: Mapping[str, Any]) -> Iterator[str]:
    names = {key.name for key in loaded.keys.values() if "input" in key.kinds}
    names |= {name for name, value in settings.items() if _is_existing_path(value)}
    for name in sorted(names - {"outputs"}):
        try:
            run(loaded.task, {**settings, name: settings["outputs"] / "no such input"})
        except Refused:
            continue
        yield f"a missing {name} isn't refused before the run starts; give it the type Input"


def _differences(one: Record, other: Record) -> str:
    sums = [{(o["path"], o["checksum"]) for o in each.outputs.values()} for each in (one, other)]
    return ", ".join(sorted({path for path, _ in sums[0] ^ sums[1]}))


def _is_existing_path(value: object) -> bool:
    looks_like_one = isinstance(value, Path) or (isinstance(value, str) and os.sep in value)
    return looks_like_one and os.path.lexists(str(value))
