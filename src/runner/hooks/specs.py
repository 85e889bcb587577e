"""What a plugin can implement."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from runner.storage.record import Record
    from runner.task.declaration import Task

hookspec = pluggy.HookspecMarker("runner")
hookimpl = pluggy.HookimplMarker("runner")

Parts = Mapping[str, Any] | Sequence[Any]
"""Each part by its name, as itself or as "module:name"; or a list of parts that have a `name`."""

PART_HOOKS = {
    "runner_curve_readers": "curve reader",
    "runner_engines": "engine",
    "runner_inputs": "input",
    "runner_layouts": "layout",
    "runner_serving_schemes": "protocol",
}
"""The hooks that return `Parts`, and what each one's are called."""


class Specs:
    """The hooks. An implementation is marked with `@hookimpl`."""

    @hookspec
    def runner_tasks(self) -> "list[Task]":
        """Returns the tasks that the plugin brings."""
        raise NotImplementedError

    @hookspec
    def runner_engines(self) -> Parts:
        """Returns each subclass of `Engine`, under the name that `engine=` takes."""
        raise NotImplementedError

    @hookspec
    def runner_inputs(self) -> Parts:
        """Returns what lists and opens each kind of URL, under its scheme."""
        raise NotImplementedError

    @hookspec
    def runner_curve_readers(self) -> Parts:
        """Returns each subclass of `CurveReader`, under a pattern for file names, as `*.csv`."""
        raise NotImplementedError

    @hookspec
    def runner_layouts(self) -> Parts:
        """Returns the ways in which a dataset may be laid out."""
        raise NotImplementedError

    @hookspec
    def runner_serving_schemes(self) -> Parts:
        """Returns the protocols of model servers."""
        raise NotImplementedError

    @hookspec
    def runner_run_started(self, record: "Record") -> None:
        """A run of any task has its directory and is about to start."""

    @hookspec
    def runner_run_finished(self, record: "Record") -> None:
        """A run of any task has ended, with any status."""


def meant_by(name: str) -> str | None:
    """Returns the hook that `name` is nearly named like. Any other may be one of a task's own."""
    ours = [each for each in vars(Specs) if each.startswith("runner_")]
    if name in ours:
        return None
    short = [each.removeprefix("runner_") for each in ours]
    near = get_close_matches(name, ours, cutoff=0.9) + [
        f"runner_{match}"
        for match in get_close_matches(name.removeprefix("runner_"), short, cutoff=0.7)
    ]
    if name.startswith("runner_run_"):
        near.append(f"runner_run_{'started' if 'begin' in name else 'finished'}")
    return next(iter(near), None)
