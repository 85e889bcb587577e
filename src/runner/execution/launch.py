"""One job from end to end: config, preflight, run, summary."""

from collections.abc import Mapping
from typing import Any

from omegaconf import DictConfig

from runner.config.composer import Composer
from runner.execution.lifecycle import Origin, RunResult, execute
from runner.plugins.registry import Plugins
from runner.preflight.plan import preflight
from runner.signals import Interrupted
from runner.storage.record import Record
from runner.task.declaration import Task
from runner.terminal import echo, format_duration, format_number, warn

_STYLES = {"succeeded": "green", "failed": "red", "interrupted": "yellow"}


def run(task: str | Task, settings: Mapping[str, Any] | None = None) -> Record:
    """Runs a task with settings under dotted keys, such as `{"data.in": "photos"}`.

    Returns the record, of a failed run too. Raises `Refused` if the run can't start, and
    `KeyboardInterrupt` once an interrupted run has been recorded.
    """
    plugins = Plugins.load()
    name = plugins.including(task).task.name
    config = Composer(plugins, [name]).compose_values(name, settings or {})
    ended = launch(config, plugins, Origin(["runner.run", name]))
    if ended.signal_number:
        raise Interrupted(ended.signal_number)
    return ended.record


def launch(config: DictConfig, plugins: Plugins, origin: Origin) -> RunResult:
    plan = preflight(config, plugins)
    if plan.run_settings.repeat > 1 and not origin.sweep:
        warn("repeat counts only in a sweep; add -m")
    ended = execute(plan, plugins, origin)
    _summarise(ended.record, brief=bool(origin.sweep))
    return ended


def _summarise(record: Record, brief: bool) -> None:
    line = f"{record.name} {record.status} in {format_duration(record.seconds or 0)}"
    if units := [f"{count:,} {what}" for what, count in record.units.items() if count]:
        line += f"; units: {', '.join(units)}"
    echo(line, _STYLES[record.status])
    metrics = record.headlines if brief else record.metrics
    width = max(map(len, metrics), default=0)
    for name, value in metrics.items():
        echo(f"  {name:<{width}}  {format_number(value)}")
    if record.status == "failed":
        echo(f"error: {record.error}", "red")
    elif record.status == "interrupted" and units:
        echo("The same command carries on from here.")
