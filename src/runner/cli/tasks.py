"""`runner tasks [NAME]`."""

import argparse
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

from runner.cli.printing import print_heading, print_json, print_table
from runner.cli.stdout import load_plugins
from runner.hooks.entry_points import Problem, package_of
from runner.hooks.parts import declared_parts
from runner.hooks.specs import PART_HOOKS
from runner.plugins.fields import REQUIRED
from runner.plugins.registry import LoadedTask, Plugins
from runner.task.declaration import presets_in
from runner.terminal import format_value, printable


def main(options: argparse.Namespace) -> int:
    plugins = load_plugins()
    if options.name:
        task = describe_task(plugins.find(options.name))
        (print_json if options.json else _print_task)(task)
        return 0
    tasks = [describe_task(loaded) for loaded in plugins.tasks.values()]
    added, problems = _added_by_package(plugins)
    if options.json:
        print_json({"tasks": tasks, "plugins": added, "problems": list(map(asdict, problems))})
        return 0
    print_table(["task", "what it does"], [(t["name"], t["summary"]) for t in tasks])
    for package, kinds in added.items():
        print_heading(f"{package} adds")
        print_table(None, [(kind, ", ".join(names)) for kind, names in kinds.items()])
    if problems:
        print_heading("Problems")
        print_table(None, [(problem.name, problem.reason) for problem in problems])
    return 0


def _added_by_package(plugins: Plugins) -> tuple[dict[str, dict[str, list[str]]], list[Problem]]:
    """Returns the names of what each package adds, by kind, and all that is wrong with any."""
    hooks, problems = plugins.hooks, plugins.problems
    found = [(each.package.name, "tasks", n) for n, each in plugins.tasks.items() if each.package]
    for hook, noun in PART_HOOKS.items():
        with redirect_stdout(sys.stderr):
            parts, failures = declared_parts(hooks, hook)
        found += [(part.package, f"{noun}s", part.name) for part in parts]
        problems += failures
    for hook in ("runner_run_started", "runner_run_finished"):
        found += [(package_of(hooks.entries[n]), "hooks", hook) for n in hooks.implementers(hook)]
    added: dict[str, dict[str, list[str]]] = {}
    for package, kind, name in dict.fromkeys(found):
        added.setdefault(package, {}).setdefault(kind, []).append(name)
    return added, problems


def describe_task(loaded: LoadedTask) -> dict[str, Any]:
    task, keys = loaded.task, loaded.keys.values()
    return {
        "name": task.name,
        "summary": task.summary,
        "package": loaded.package.name if loaded.package else None,
        "devices": None if callable(task.devices) else sorted(task.devices),
        "deterministic": task.deterministic,
        "inputs": [key.name for key in keys if "input" in key.kinds],
        "keys": {
            key.name: {
                "required": key.default == REQUIRED and not key.in_absent_group,
                "default": None if key.default == REQUIRED else key.default,
                "choices": list(key.choices),
                "help": key.help,
                "own": key.own,
            }
            for key in keys
        },
        "presets": {dotted.rpartition(".")[2]: presets_in(dotted) for dotted in task.presets},
        "outputs": {
            name: {"path": out.path, "description": out.description, "optional": out.optional}
            for name, out in task.outputs.items()
        },
        "metrics": {name: asdict(metric) for name, metric in task.metrics.items()},
    }


def key_rows(task: dict[str, Any], own: bool) -> list[tuple[str, str, str]]:
    rows = []
    for name, key in task["keys"].items():
        unsaid = any(choice not in key["help"] for choice in key["choices"])
        listed = unsaid and key["choices"] != ["true", "false"]
        choices = f" One of {', '.join(key['choices'])}." if listed else ""
        default = "required" if key["required"] else format_value(key["default"])
        if key["own"] == own:
            rows.append((name, default, key["help"] + choices))
    return rows


def _print_task(task: dict[str, Any]) -> None:
    print(printable(f"{task['name']}: {task['summary']}\n"))
    facts = [
        ("package", task["package"] or "none"),
        ("inputs", ", ".join(task["inputs"]) or "none"),
        ("devices", ", ".join(task["devices"] or ["depend on the settings"])),
        *((f"{group}=", ", ".join(names)) for group, names in task["presets"].items()),
    ]
    print_table(None, facts)
    print_heading("Keys")
    print_table(None, key_rows(task, own=True))
    print_heading("Runner's keys")
    print_table(None, key_rows(task, own=False))
    if task["outputs"]:
        print_heading("Outputs")
        print_table(None, [(out["path"], out["description"]) for out in task["outputs"].values()])
    if task["metrics"]:
        print_heading("Metrics")
        print_table(None, [(name, metric["label"]) for name, metric in task["metrics"].items()])
