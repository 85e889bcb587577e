"""The hooks that plugins implement, called as pluggy would but with each plugin's errors apart."""

from collections.abc import Callable, Generator
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import pluggy

from runner.task.declaration import Task

if TYPE_CHECKING:
    from runner.storage.record import Record

hookspec = pluggy.HookspecMarker("runner")


class Hooks:
    """What a plugin can implement, marked with `@hookimpl`."""

    @hookspec
    def runner_tasks(self) -> list[Task]:
        """Returns the tasks that the plugin brings."""
        raise NotImplementedError

    @hookspec
    def runner_run_started(self, record: "Record") -> None:
        """A run of any task has its directory and is about to start."""

    @hookspec
    def runner_run_finished(self, record: "Record") -> None:
        """A run of any task has ended, with any status."""


def call_isolated(
    hook: pluggy.HookCaller,
    arguments: dict[str, Any],
    check: Callable[[pluggy.HookImpl, list[Any]], None] = lambda *_: None,
) -> tuple[list[Any], dict[pluggy.HookImpl, BaseException]]:
    """Calls a hook, and returns the answers and the error of each implementation that failed.

    pluggy's own call stops at the first error. Here a failed implementation counts as absent, and
    so does one whose answers make `check` raise.
    """
    answers: list[Any] = []
    errors: dict[pluggy.HookImpl, BaseException] = {}
    wrappers = []
    for each in reversed(hook.get_hookimpls()):
        try:
            answer: Any = each.function(*(arguments[name] for name in each.argnames))
            if each.wrapper or each.hookwrapper:
                next(answer)
                wrappers.append((each, answer))
            elif answer is not None:
                check(each, [answer])
                answers.append(answer)
        except (Exception, SystemExit) as error:
            errors[each] = error
    for each, suspended in reversed(wrappers):
        try:
            changed = _resume(each, suspended, list(answers))
            check(each, changed)
            answers = changed or []
        except (Exception, SystemExit) as error:
            errors[each] = error
    return answers, errors


def misspellings(plugins: pluggy.PluginManager) -> list[tuple[pluggy.HookImpl, str, str]]:
    """Returns each implementation named nearly like a hook of ours, its name, and that hook's.

    Any other name, or one marked `optionalhook=True`, may be a hook that a task defines.
    """
    ours = [name for name in vars(Hooks) if name.startswith("runner_")]
    short = [name.removeprefix("runner_") for name in ours]
    found = []
    for name, hook in vars(plugins.hook).items():
        if name in ours:
            continue
        near = get_close_matches(name, ours, cutoff=0.9) + [
            f"runner_{match}"
            for match in get_close_matches(name.removeprefix("runner_"), short, cutoff=0.7)
        ]
        if name.startswith("runner_run_"):
            near.append(f"runner_run_{'started' if 'begin' in name else 'finished'}")
        found += [(i, name, near[0]) for i in hook.get_hookimpls() if near and not i.optionalhook]
    return found


def _resume(wrapper: pluggy.HookImpl, suspended: Generator[None, Any, Any], answers: Any) -> Any:
    """Runs a wrapper's code after its `yield`, and returns the answers as it leaves them."""
    outcome = pluggy.Result.from_call(lambda: answers)
    try:
        suspended.send(outcome if wrapper.hookwrapper else answers)
    except StopIteration as stop:
        return outcome.get_result() if wrapper.hookwrapper else stop.value
    raise RuntimeError("a hook wrapper must yield only once")
