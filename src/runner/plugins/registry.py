"""Finds plugins through the entry point group `runner`. A broken one never stops the others."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from typing import TYPE_CHECKING, Any

import pluggy

from runner.errors import Refused, describe, nearest
from runner.libraries import version_of
from runner.plugins.hooks import Hooks, call_isolated, misspellings
from runner.plugins.keys import Key, task_keys
from runner.storage.record import Record
from runner.task.declaration import Task, presets_in

if TYPE_CHECKING:
    from packaging.requirements import Requirement

DISTRIBUTION = "hydra-task-runner"

hookimpl = pluggy.HookimplMarker("runner")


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
        for requirement in _requirements(self.package):
            if installed := next(iter(metadata.distributions(name=requirement.name)), None):
                versions[requirement.name] = version_of(installed)
        return versions


@dataclass(frozen=True)
class Problem:
    """A plugin or a task that can't be used, and why."""

    name: str
    reason: str


@dataclass
class Plugins:
    """The installed plugins: their tasks, their hooks, and what is wrong with any."""

    tasks: dict[str, LoadedTask] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    hooks: pluggy.PluginManager = field(default_factory=lambda: pluggy.PluginManager("runner"))

    @classmethod
    def load(cls) -> "Plugins":
        plugins = cls()
        plugins.hooks.add_hookspecs(Hooks)
        entries = {}
        for entry in metadata.entry_points(group="runner"):
            if entry.value not in entries:
                entries[entry.value] = entry
                plugins._register(entry)
        by_name: dict[str, list[LoadedTask]] = {}
        for loaded in plugins._declared_tasks(entries):
            by_name.setdefault(loaded.task.name, []).append(loaded)
        for each, name, meant in misspellings(plugins.hooks):
            problem = Problem(entries[each.plugin_name].name, _never_called(each, name, meant))
            plugins.problems.append(problem)
        for name, rivals in sorted(by_name.items()):
            if len(rivals) == 1:
                plugins.tasks[name] = rivals[0]
            else:
                packages = " and ".join(sorted(_name(rival.package) for rival in rivals))
                reason = f"{packages} both declare this task; uninstall one, or rename its task"
                plugins.problems.append(Problem(name, reason))
        return plugins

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
        for each, name, meant in misspellings(self.hooks):
            if meant == hook:
                yield _never_called(each, name, meant)
        _, errors = call_isolated(getattr(self.hooks.hook, hook), {"record": record})
        for each, error in errors.items():
            yield f"{hook} of {each.plugin_name} failed: {describe(error)}"

    def _register(self, entry: metadata.EntryPoint) -> None:
        try:
            _check_runner_version(entry.dist)
            plugin = entry.load()
            if not self.hooks.is_registered(plugin):
                self.hooks.register(plugin, entry.value)
                if not self.hooks.get_hookcallers(plugin):
                    raise Refused("it implements no hook; mark runner_tasks with @runner.hookimpl")
        except (Exception, SystemExit) as error:
            self._reject(entry, error)

    def _declared_tasks(self, entries: dict[str, metadata.EntryPoint]) -> list[LoadedTask]:
        """Calls `runner_tasks`. A task belongs to the first plugin that returned it."""
        loaded: dict[int, LoadedTask] = {}

        def check(implementation: pluggy.HookImpl, answers: list[Any]) -> None:
            entry = entries[implementation.plugin_name]
            for task in _checked_tasks(answers):
                if id(task) not in loaded:
                    keys = task_keys(task.settings)
                    loaded[id(task)] = LoadedTask(task, keys, entry.dist, entry.module)

        answers, errors = call_isolated(self.hooks.hook.runner_tasks, {}, check)
        for implementation, error in errors.items():
            self._reject(entries[implementation.plugin_name], error)
        return [loaded[id(task)] for tasks in answers for task in tasks]

    def _reject(self, entry: metadata.EntryPoint, error: BaseException) -> None:
        if self.hooks.has_plugin(entry.value):
            self.hooks.unregister(name=entry.value)
        reason = f"the plugin in {_name(entry.dist)} can't be used: {describe(error)}"
        self.problems.append(Problem(entry.name, reason))


def collect(hook: str) -> list[Any]:
    """Each plugin's answer to a hook that a task defines, so that tasks too can be extended."""
    caller = getattr(Plugins.load().hooks.hook, hook, None)
    return list(caller()) if caller else []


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


def _never_called(implementation: pluggy.HookImpl, name: str, meant: str) -> str:
    return f"the hook {name} of {implementation.plugin_name} is never called; did you mean {meant}?"


def _requirements(package: metadata.Distribution) -> Iterator["Requirement"]:
    from packaging.requirements import Requirement  # a twelfth of the time of `runner tasks`

    for requirement in map(Requirement, package.requires or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            yield requirement


def _check_runner_version(package: metadata.Distribution | None) -> None:
    if package is None or package.name == DISTRIBUTION:
        return
    from packaging.utils import canonicalize_name

    ours = metadata.version(DISTRIBUTION)
    for requirement in _requirements(package):
        on_runner = canonicalize_name(requirement.name) == DISTRIBUTION
        if on_runner and not requirement.specifier.contains(ours, prereleases=True):
            raise Refused(f"it needs {requirement} and this is {ours}; upgrade runner")


def _name(package: metadata.Distribution | None) -> str:
    return package.name if package else "an unknown package"
