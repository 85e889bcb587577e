"""`runner demo`: every task on samples that it generates itself, then a small sweep."""

import argparse

from runner.cli.announcing import load_plugins, reserve_stdout
from runner.cli.start import start
from runner.config.stored import absolute
from runner.errors import Refused
from runner.storage.directory import claim_version
from runner.storage.record import Record
from runner.targets import run
from runner.task.declaration import load_function
from runner.terminal import echo, format_value


def main(options: argparse.Namespace) -> int:
    plugins = load_plugins()
    names = options.names or [name for name, each in plugins.tasks.items() if each.task.demo]
    tasks = [plugins.find(name).task for name in dict.fromkeys(names)]
    for task in tasks:
        if task.demo is None:
            raise Refused(f"{task.name} has no demo; `runner tasks {task.name}` shows its keys")

    outputs = absolute(options.outputs)
    samples = claim_version(outputs / ".samples")
    records = []
    with reserve_stdout() as announce:
        for task in tasks:
            echo(f"\n{task.name}, on generated samples. {task.summary}", "bold")
            (folder := samples / task.name).mkdir()
            assert task.demo is not None
            records.append(run(task, {**load_function(task.demo)(folder), "outputs": outputs}))
            announce(records[-1].path)
    if any(record.status != "succeeded" for record in records):
        return 1
    parallel = [record for record in records if any(record.units.values())]
    return _sweep(parallel[-1]) if parallel else 0


def _sweep(record: Record) -> int:
    echo(f"\nA sweep: does {record.task} gain from a second worker?", "bold")
    same = [f"{key}={format_value(record.settings[key])}" for key in [*record.changed, "outputs"]]
    return start(["-m", f"task={record.task}", *same, "workers=1,2", "repeat=2"])
