"""Hydra-configured tasks, found through plugins, that write to versioned run directories."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner.config.settings import Config
    from runner.errors import Failed, Refused
    from runner.inputs.download import Download
    from runner.inputs.file import File
    from runner.inputs.input import Input
    from runner.launch import run
    from runner.plugins import collect, hookimpl
    from runner.runs.context import Run
    from runner.runs.record import Record
    from runner.task import Chart, Metric, Output, Table, Task
    from runner.units.done import Done
    from runner.units.inside import spread, tick
else:

    def __getattr__(name: str) -> object:
        # Loaded on first use: `runner ls` and the workers start without Hydra.
        if name not in _HOMES:
            raise AttributeError(f"module 'runner' has no attribute {name!r}")
        return getattr(import_module(f"runner.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


_HOMES = {
    "Chart": "task",
    "Config": "config.settings",
    "Done": "units.done",
    "Download": "inputs.download",
    "Failed": "errors",
    "File": "inputs.file",
    "Input": "inputs.input",
    "Metric": "task",
    "Output": "task",
    "Record": "runs.record",
    "Refused": "errors",
    "Run": "runs.context",
    "Table": "task",
    "Task": "task",
    "collect": "plugins",
    "hookimpl": "plugins",
    "run": "launch",
    "spread": "units.inside",
    "tick": "units.inside",
}

__all__ = [
    "Chart",
    "Config",
    "Done",
    "Download",
    "Failed",
    "File",
    "Input",
    "Metric",
    "Output",
    "Record",
    "Refused",
    "Run",
    "Table",
    "Task",
    "collect",
    "hookimpl",
    "run",
    "spread",
    "tick",
]
