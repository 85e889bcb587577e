"""Keeps one plugin's error from the others. pluggy's own call ends at the first that it meets."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from typing import Any

import pluggy

Check = Callable[[str, Any], None]
"""Takes a plugin's name and the answers that it gives or passes on, and raises for bad ones."""

_CALL: ContextVar[tuple[Check, dict[str, BaseException]]] = ContextVar("hook_call")


def isolate(implementation: pluggy.HookImpl) -> None:
    """Makes an implementation count as absent whenever it fails."""
    function, plugin = implementation.function, implementation.plugin_name

    def plain(*arguments: object) -> object:
        with _noting_errors(plugin) as check:
            if (answer := function(*arguments)) is not None:
                check(plugin, [answer])
            return answer

    def wrapping(*arguments: object) -> Generator[None, Any, object]:
        suspended: Any = None
        with _noting_errors(plugin):
            started: Any = function(*arguments)
            next(started)
            suspended = started
        inner = yield
        is_old = implementation.hookwrapper  # It changes a `Result`, and returns nothing.
        answers = inner.get_result() if is_old else inner
        if suspended:
            with _noting_errors(plugin) as check:
                returned = _resume(suspended, inner if is_old else copy(answers))
                check(plugin, changed := inner.get_result() if is_old else returned)
                answers = changed or []
        if is_old:
            inner.force_result(answers)
        return answers

    is_wrapper = implementation.wrapper or implementation.hookwrapper
    implementation.function = wrapping if is_wrapper else plain  # type: ignore[misc]


def call(
    hook: pluggy.HookCaller, check: Check = lambda *_: None, /, **arguments: object
) -> tuple[list[Any], dict[str, BaseException]]:
    """Returns the answers of isolated implementations, and each failed plugin's error."""
    errors: dict[str, BaseException] = {}
    token = _CALL.set((check, errors))
    try:
        return hook(**arguments), errors
    finally:
        _CALL.reset(token)


@contextmanager
def _noting_errors(plugin: str) -> Iterator[Check]:
    check, errors = _CALL.get()
    try:
        yield check
    except (Exception, SystemExit) as error:
        errors[plugin] = error


def _resume(wrapper: Generator[None, Any, Any], value: object) -> Any:
    try:
        wrapper.send(value)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("a hook wrapper must yield only once")
