"""`runner demo`: every task on samples that it generates itself, a pipeline and a small sweep."""

import argparse
import os
import shutil
import sys
from importlib import resources
from pathlib import Path

from runner.cli.start import start
from runner.cli.stdout import load_plugins, reserve_stdout
from runner.config.stored import absolute
from runner.environment import with_variables
from runner.errors import Refused
from runner.scripts import interpreter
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
        if not options.names:
            records += _pipeline(samples / "shapes", outputs)
            announce(records[-1].path)
    if any(record.status != "succeeded" for record in records):
        return 1
    parallel = [record for record in records if any(record.units.values())]
    return _sweep(parallel[-1]) if parallel else 0


def _pipeline(folder: Path, outputs: Path) -> list[Record]:
    example = str(resources.files("runner_examples") / "shapes")
    shutil.copytree(example, folder, ignore=shutil.ignore_patterns("outputs", "__pycache__"))
    # Only this interpreter is sure to have the example's libraries. Its first step types `python`.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    with with_variables({"PATH": path, interpreter.VARIABLE: sys.executable}):
        echo(
            f"\nA pipeline of a command, a task, a Hydra app and a function: {folder}/flow.yaml",
            "bold",
        )
        first = run(folder / "flow.yaml", {"outputs": outputs})
        echo("\nAgain with another learning rate, which reuses the first two steps.", "bold")
        return [first, run(folder / "flow.yaml", {"outputs": outputs, "train.optim.lr": 0.2})]


def _sweep(record: Record) -> int:
    echo(f"\nA sweep: does {record.task} gain from a second worker?", "bold")
    same = [f"{key}={format_value(record.settings[key])}" for key in [*record.changed, "outputs"]]
    return start(["-m", f"task={record.task}", *same, "workers=1,2", "repeat=2"])
