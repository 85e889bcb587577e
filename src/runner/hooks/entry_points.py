"""Loads the plugins of the entry point group `runner`. A broken one never stops the others."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import pluggy

from runner.errors import Refused, describe
from runner.hooks.isolation import Check, call, isolate
from runner.hooks.specs import Specs, meant_by
from runner.libraries.installed import DISTRIBUTION, requirements_of


@dataclass(frozen=True)
class Problem:
    """A plugin or a task that can't be used, and why."""

    name: str
    reason: str


class Hooks:
    """The installed plugins' hooks."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.entries: dict[str, metadata.EntryPoint] = {}
        """Each plugin's entry point, by pluggy's name for it."""
        self.own_tasks: list[metadata.EntryPoint] = []
        """The plugins of runner's own tasks. Each has its task's name, so can wait until needed."""
        self._manager = pluggy.PluginManager("runner")
        self._manager.add_hookspecs(Specs)
        for entry in metadata.entry_points(group="runner"):
            if entry.value.startswith(f"runner_tasks.{entry.name}."):
                self.own_tasks.append(entry)
            else:
                self.register(entry)

    def register(self, entry: metadata.EntryPoint) -> None:
        if entry.value in self.entries:
            return
        self.entries[entry.value] = entry
        try:
            if not is_ours(entry):
                _check_runner_version(entry.dist)
            with redirect_stdout(sys.stderr):  # which is kept for run directories
                plugin = entry.load()
            if not self._manager.is_registered(plugin):
                self._manager.register(plugin, entry.value)
                if not (hooks := self._manager.get_hookcallers(plugin)):
                    raise Refused("it implements no hook; mark runner_tasks with @runner.hookimpl")
                for each in {each for hook in hooks for each in hook.get_hookimpls()}:
                    if each.plugin is plugin:
                        isolate(each)
        except (Exception, SystemExit) as error:
            self.reject(entry.value, error)

    def reject(self, plugin: str, error: BaseException) -> None:
        """Disables a plugin, and keeps the reason."""
        if self._manager.has_plugin(plugin):
            self._manager.unregister(name=plugin)
        entry = self.entries[plugin]
        reason = f"the plugin in {package_of(entry)} can't be used: {describe(error)}"
        self.problems.append(Problem(entry.name, reason))

    def implementers(self, hook: str) -> list[str]:
        caller = getattr(self._manager.hook, hook, None)
        return [each.plugin_name for each in caller.get_hookimpls()] if caller else []

    def call(
        self, hook: str, check: Check = lambda *_: None, /, **arguments: object
    ) -> tuple[list[Any], dict[str, BaseException]]:
        """Returns the answers, and the error of each plugin that failed and so counts as absent."""
        caller = getattr(self._manager.hook, hook, None)
        return call(caller, check, **arguments) if caller else ([], {})

    def misspellings(self) -> Iterator[tuple[str, Problem]]:
        """Yields each hook of ours that an implementation is named nearly like, and the problem."""
        for name, hook in vars(self._manager.hook).items():
            for each in hook.get_hookimpls():
                if not each.optionalhook and (meant := meant_by(name)):
                    reason = f"the hook {name} of {each.plugin_name} is never called"
                    entry = self.entries[each.plugin_name]
                    yield meant, Problem(entry.name, f"{reason}; did you mean {meant}?")


def collect(hook: str) -> list[Any]:
    """Each plugin's answer to a hook that a task defines, so that tasks too can be extended."""
    hooks = Hooks()
    for entry in hooks.own_tasks:
        hooks.register(entry)
    answers, errors = hooks.call(hook)
    for error in errors.values():
        raise error
    return answers


def is_ours(entry: metadata.EntryPoint) -> bool:
    return entry.module.partition(".")[0] in ("runner", "runner_tasks")


def package_of(entry: metadata.EntryPoint) -> str:
    if is_ours(entry):
        return DISTRIBUTION  # without reading its metadata, which holds the whole README
    return entry.dist.name if entry.dist else "an unknown package"


def _check_runner_version(package: metadata.Distribution | None) -> None:
    from packaging.utils import canonicalize_name

    for requirement in requirements_of(package) if package else ():
        if canonicalize_name(requirement.name) == DISTRIBUTION:
            ours = metadata.version(DISTRIBUTION)
            if not requirement.specifier.contains(ours, prereleases=True):
                raise Refused(f"it needs {requirement} and this is {ours}; upgrade runner")
