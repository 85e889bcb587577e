"""Turns what was typed, or given to `runner.run`, into a target. It imports each kind on demand."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from runner.errors import Refused
from runner.scripts.kinds import open_code
from runner.scripts.program import Program, is_program
from runner.signals import Interrupted

if TYPE_CHECKING:
    from runner.plugins.registry import Plugins
    from runner.preflight.target import Target
    from runner.storage.record import Record
    from runner.task.declaration import Task


def run(
    task: "str | Task | PurePath | Sequence[str]", settings: Mapping[str, Any] | None = None
) -> "Record":
    """Runs a task with settings under dotted keys, such as `{"data.in": "photos"}`.

    The task is a plugin's, `"train.py"`, `"score.py:evaluate"`, `"flow.yaml"`, or a command as a
    list of words. Returns the record, of a failed run too. Raises `Refused` if the run can't start,
    and `KeyboardInterrupt` once an interrupted run has been recorded.
    """
    from runner.config.hydra_internals import keeping_callers_hydra
    from runner.execution.lifecycle import launch
    from runner.execution.recorder import Origin
    from runner.plugins.registry import Plugins
    from runner.task.declaration import Task

    plugins, origin = Plugins.load(), Origin([])
    what: Program | list[str]
    if isinstance(task, Task):
        what = words = [plugins.including(task).task.name]
    elif isinstance(task, str | PurePath):
        words = [os.fspath(task)]
        what = Program.named(words[0]) if is_program(words[0]) else words
    elif words := list(map(os.fspath, task)):
        what = Program("command", tuple(words))
    else:
        raise Refused("a command needs at least one word")
    given = (settings or {}).items()
    early = [f"{k}={v}" for k, v in given if k.removeprefix("runner.") in ("python", "outputs")]
    with keeping_callers_hydra(), open_target(what, lambda: plugins, early) as target:
        with keeping_callers_hydra():  # which the task may ask for too
            configuration = target.configure(*target.from_python(settings or {}))
        result = launch(configuration, plugins, replace(origin, command=["runner.run", *words]))
    if result.signal_number:
        raise Interrupted(result.signal_number)
    return result.record


def open_target(
    what: Program | Sequence[str],
    load_plugins: "Callable[[], Plugins]",
    arguments: Sequence[str] = (),
    flags: Sequence[str] = (),
    resumes: "Record | None" = None,
) -> "Target":
    """Returns the target for a program, or for the named tasks of plugins, which take `flags`."""
    if not isinstance(what, Program):
        from runner.config.composer import ConfigFlags
        from runner.preflight.composed import PluginTarget

        return PluginTarget(load_plugins(), what, ConfigFlags.from_words(flags))
    if what.kind == "pipeline":
        from runner.pipelines.target import Pipeline

        return Pipeline(load_plugins(), what)
    return open_code(what, load_plugins, arguments, resumes)
