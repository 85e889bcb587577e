"""The installed plugins, with their tasks. A broken one never stops the others."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from typing import Any

from runner.errors import Refused, describe, nearest
from runner.hooks.entry_points import Hooks, Problem
from runner.libraries.installed import requirements_of, version_of
from runner.plugins.fields import Key
from runner.plugins.keys import task_keys
from runner.storage.record import Record
from runner.task.declaration import Task, presets_in


@dataclass(frozen=True)
class LoadedTask:
    """A task, its keys and the installed package that brought it."""

    task: Task
    keys: dict[str, Key]
    package: metadata.Distribution | None = None
    module: str | None = None
    """The module that its entry point names."""

    @cached_property
    def versions(self) -> dict[str, str]:
        """The version of that package, and of each installed library that it asks for."""
        if self.package is None:
            return {}
        versions = {self.package.name: version_of(self.package)}
        for requirement in requirements_of(self.package):
            if installed := next(iter(metadata.distributions(name=requirement.name)), None):
                versions[requirement.name] = version_of(installed)
        return versions


@dataclass
class Plugins:
    """The installed plugins: their tasks, their hooks, and what is wrong with any."""

    hooks: Hooks

    @classmethod
    def load(cls) -> "Plugins":
        return cls(Hooks())

    @cached_property
    def tasks(self) -> dict[str, LoadedTask]:
        for entry in self.hooks.own_tasks:
            self.hooks.register(entry)
        by_name: dict[str, list[LoadedTask]] = {}
        for loaded in self._declared_tasks():
            by_name.setdefault(loaded.task.name, []).append(loaded)
        tasks = {}
        for name, rivals in sorted(by_name.items()):
            if len(rivals) == 1:
                tasks[name] = rivals[0]
            else:
                packages = " and ".join(sorted(_name(rival.package) for rival in rivals))
                reason = f"{packages} both declare this task; uninstall one, or rename its task"
                self.hooks.problems.append(Problem(name, reason))
        return tasks

    @property
    def problems(self) -> list[Problem]:
        self.tasks  # noqa: B018 (declaring them finds some)
        return [*self.hooks.problems, *(problem for _, problem in self.hooks.misspellings())]

    def has_task(self, name: str) -> bool:
        """Says whether a plugin declares this task, without loading runner's own for it."""
        is_ours = any(entry.name == name for entry in self.hooks.own_tasks)
        return (is_ours or bool(self.hooks.implementers("runner_tasks"))) and name in self.tasks

    def including(self, task: str | Task) -> LoadedTask:
        """Finds a task by its name, or takes in one that no plugin declares."""
        if isinstance(task, str):
            return self.find(task)
        if task.name not in self.tasks or self.tasks[task.name].task != task:
            self.tasks[task.name] = LoadedTask(task, task_keys(task.settings))
        return self.tasks[task.name]

    def find(self, name: str) -> LoadedTask:
        if name in self.tasks:
            return self.tasks[name]
        for problem in self.problems:
            if problem.name == name:
                raise Refused(f"{name}: {problem.reason}")
        advice = nearest(name, self.tasks, "`runner tasks` lists the tasks and any broken plugin")
        raise Refused(f"there is no task {name!r}; {advice}")

    def notify(self, hook: str, record: Record) -> Iterator[str]:
        """Calls each plugin's run hook and yields what went wrong: a tracker can't fail a run."""
        yield from (problem.reason for meant, problem in self.hooks.misspellings() if meant == hook)
        for plugin, error in self.hooks.call(hook, record=record)[1].items():
            yield f"{hook} of {plugin} failed: {describe(error)}"

    def _declared_tasks(self) -> list[LoadedTask]:
        """Calls `runner_tasks`. A task belongs to the first plugin that returned it."""
        loaded: dict[int, LoadedTask] = {}

        def check(plugin: str, answers: list[Any]) -> None:
            entry = self.hooks.entries[plugin]
            for task in _checked_tasks(answers):
                if id(task) not in loaded:
                    keys = task_keys(task.settings)
                    loaded[id(task)] = LoadedTask(task, keys, entry.dist, entry.module)

        with redirect_stdout(sys.stderr):  # which is kept for run directories
            answers, errors = self.hooks.call("runner_tasks", check)
        for plugin, error in errors.items():
            self.hooks.reject(plugin, error)
        return [loaded[id(task)] for tasks in answers for task in tasks]


def _checked_tasks(answers: list[Any] | None) -> list[Task]:
    if answers is None:
        raise Refused("a wrapper of runner_tasks must return what its yield gave it")
    for tasks in answers:
        if not isinstance(tasks, list | tuple) or not all(isinstance(t, Task) for t in tasks):
            raise Refused("runner_tasks must return a list of runner.Task")
        for task in tasks:
            # Commands that list or compose every task would otherwise fail on this one.
            for dotted in task.presets:
                presets_in(dotted)
    return [task for tasks in answers for task in tasks]


def _name(package: metadata.Distribution | None) -> str:
    return package.name if package else "an unknown package"
