"""`runner demo`: every task on samples that it generates itself."""

import argparse

from runner.cli.announcing import announcing
from runner.config.stored import absolute
from runner.errors import Refused
from runner.launch import run
from runner.plugins import Plugins
from runner.runs.directory import claim, default_outputs
from runner.task import imported
from runner.terminal import say


def main(options: argparse.Namespace) -> int:
    plugins = Plugins.load()
    names = options.names or [name for name, each in plugins.tasks.items() if each.task.demo]
    tasks = [plugins.find(name).task for name in names]
    outputs = absolute(options.outputs or default_outputs())
    samples = claim(outputs / ".samples")
    records = []
    with announcing() as announce:
        for task in tasks:
            if task.demo is None:
                raise Refused(f"{task.name} has no demo; `runner tasks {task.name}` has its keys")
            say(f"\n{task.name}, on generated samples: {task.summary}", "bold")
            (folder := samples / task.name).mkdir()
            records.append(run(task, {**imported(task.demo)(folder), "outputs": outputs}))
            announce(records[-1].path)
    return int(any(record.status != "succeeded" for record in records))
