"""Hydra-configured tasks, found through plugins, that write to versioned run directories."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner.curves.reader import CurveReader, NotCurves
    from runner.engines.engine import Engine
    from runner.errors import Failed, Refused
    from runner.execution.context import Run
    from runner.execution.done import Done
    from runner.hooks.entry_points import collect
    from runner.hooks.parts import parts
    from runner.hooks.specs import hookimpl
    from runner.inputs.download import Download
    from runner.inputs.file import File
    from runner.inputs.input import Input
    from runner.storage.curves import log_metrics
    from runner.storage.record import Record
    from runner.storage.store import runs
    from runner.targets import run
    from runner.task.declaration import Task
    from runner.task.outputs import Chart, Metric, Output, Table
    from runner.task.settings import Config
    from runner.units.inside import spread, tick
else:

    def __getattr__(name: str) -> object:
        # Loaded on first use: `runner ls` and the workers start without Hydra.
        if name not in _HOMES:
            raise AttributeError(f"module 'runner' has no attribute {name!r}")
        return getattr(import_module(f"runner.{_HOMES[name]}"), name)

    def __dir__() -> "list[str]":  # The guest reads `__all__` under Python 3.8.
        return __all__


_HOMES = {
    "Chart": "task.outputs",
    "Config": "task.settings",
    "CurveReader": "curves.reader",
    "Done": "execution.done",
    "Download": "inputs.download",
    "Engine": "engines.engine",
    "Failed": "errors",
    "File": "inputs.file",
    "Input": "inputs.input",
    "Metric": "task.outputs",
    "NotCurves": "curves.reader",
    "Output": "task.outputs",
    "Record": "storage.record",
    "Refused": "errors",
    "Run": "execution.context",
    "Table": "task.outputs",
    "Task": "task.declaration",
    "collect": "hooks.entry_points",
    "hookimpl": "hooks.specs",
    "log_metrics": "storage.curves",
    "parts": "hooks.parts",
    "run": "targets",
    "runs": "storage.store",
    "spread": "units.inside",
    "tick": "units.inside",
}

__all__ = [
    "Chart",
    "Config",
    "CurveReader",
    "Done",
    "Download",
    "Engine",
    "Failed",
    "File",
    "Input",
    "Metric",
    "NotCurves",
    "Output",
    "Record",
    "Refused",
    "Run",
    "Table",
    "Task",
    "collect",
    "hookimpl",
    "log_metrics",
    "parts",
    "run",
    "runs",
    "spread",
    "tick",
]
