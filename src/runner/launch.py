"""One job from end to end: config, preflight, run, summary."""

from collections.abc import Mapping
from typing import Any

from omegaconf import DictConfig

from runner.config.composer import Composer
from runner.plugins import Plugins, Provided
from runner.preflight.plan import preflight
from runner.runs.lifecycle import Ended, execute
from runner.runs.record import Record
from runner.runs.signals import Interrupted
from runner.task import Task
from runner.terminal import duration, number, say

_STYLES = {"succeeded": "green", "failed": "red", "interrupted": "yellow"}


def run(task: str | Task, settings: Mapping[str, Any] | None = None) -> Record:
    """Runs a task with settings under dotted keys, such as `{"data.in": "photos"}`.

    Returns the record, of a failed run too. Raises `Refused` if the run can't start, and
    `KeyboardInterrupt` once an interrupted run has been recorded.
    """
    plugins = Plugins.load()
    if isinstance(task, Task):
        if task.name not in plugins.tasks or plugins.tasks[task.name].task != task:
            plugins.tasks[task.name] = Provided(task)
        task = task.name
    config = Composer(plugins).compose_values(task, settings or {})
    ended = launch(config, plugins, ["runner.run", task])
    if ended.signal_number:
        raise Interrupted(ended.signal_number)
    return ended.record


def launch(
    config: DictConfig, plugins: Plugins, command: list[str], sweep: str | None = None
) -> Ended:
    ended = execute(preflight(config, plugins), plugins, command, sweep)
    _summarise(ended.record)
    return ended


def _summarise(record: Record) -> None:
    line = f"{record.name} {record.status} in {duration(record.seconds or 0)}"
    if units := [f"{count:,} {what}" for what, count in record.units.items() if count]:
        line += f"; units: {', '.join(units)}"
    say(line, _STYLES[record.status])
    width = max(map(len, record.metrics), default=0)
    for name, value in record.metrics.items():
        say(f"  {name:<{width}}  {number(value)}")
    if record.status == "failed":
        say(f"error: {record.error}", "red")
    elif record.status == "interrupted" and units:
        say("The same command carries on from here.")
