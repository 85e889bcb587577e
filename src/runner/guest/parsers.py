"""Sees what a script's parser comes to: argparse and what builds on it, click and typer."""

from __future__ import annotations

import functools
import sys
from contextlib import suppress

from ..modules import is_installed
from .events import emit, plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_TYPED = "_runner_typed"
_TAKES_THE_REST = ("A...", "...")  # argparse's PARSER and REMAINDER
_COUNTS = {None: [1, 1], "?": [0, 1], "*": [0, None], "+": [1, None], "...": [0, None]}
_PARSING_MODULES = ("argparse", "jsonargparse", "configargparse", "_runner")


def watch(module: Any) -> None:
    parser = module.ArgumentParser
    if module.__name__ == "jsonargparse":  # which goes round argparse's own methods
        _report_after(parser, "parse_args")
        return
    for method in ("parse_known_args", "parse_known_intermixed_args"):
        _report_after(parser, method)
    get_values = parser._get_values

    @functools.wraps(get_values)
    def noting(self: Any, action: Any, words: Any) -> Any:
        if action.option_strings or words:
            with suppress(Exception):
                setattr(action, _TYPED, True)
        return get_values(self, action, words)

    parser._get_values = noting


def watch_click(core: Any) -> None:
    make_context = core.Command.make_context

    @functools.wraps(make_context)
    def reporting(command: Any, *arguments: Any, **options: Any) -> Any:
        context = make_context(command, *arguments, **options)
        with suppress(Exception):
            values = context.params
            sources = {name: context.get_parameter_source(name) for name in values}
            typed = [name for name in values if getattr(sources[name], "name", "") == "COMMANDLINE"]
            flags = {each.name: _click_flags(each) for each in command.params}
            is_group = hasattr(command, "list_commands")
            _report(values, typed, _leading(flags) if is_group else flags, context.args)
        return context

    core.Command.make_context = reporting


def argparse_flags(parser: Any) -> dict[str, dict[str, Any]]:
    """Returns the flags of each setting, as `scripts.flags.Options` describes them."""
    flags: dict[str, dict[str, Any]] = {}
    for action in parser._actions:
        flags.setdefault(action.dest, {}).update(_action_flags(action))
    positional = (each for each in parser._actions if not each.option_strings)
    return _leading(flags) if any(each.nargs in _TAKES_THE_REST for each in positional) else flags


def _report_after(parser: Any, method: str) -> None:
    parse = getattr(parser, method)

    @functools.wraps(parse)
    def reporting(self: Any, *arguments: Any, **options: Any) -> Any:
        parsed = parse(self, *arguments, **options)
        with suppress(Exception):
            if _is_the_scripts(arguments[0] if arguments else options.get("args")):
                namespace, rest = parsed if isinstance(parsed, tuple) else (parsed, [])
                typed = [each.dest for each in _actions_of(self) if hasattr(each, _TYPED)]
                _report(dict(vars(namespace)), typed, argparse_flags(self), rest)
        return parsed

    setattr(parser, method, reporting)


def _is_the_scripts(words: Any) -> bool:
    """Tells the script's command line from what a library parses for itself."""
    frame: Any = sys._getframe()
    while frame.f_globals["__name__"].partition(".")[0] in _PARSING_MODULES:
        frame = frame.f_back
    if frame.f_globals["__name__"].startswith("hydra."):
        return False
    if words is None or not is_installed(frame.f_code.co_filename):
        return True
    return bool(words) and all(word in sys.argv for word in words)


def _actions_of(parser: Any) -> Iterator[Any]:
    for action in parser._actions:
        yield action
        for inner in getattr(action, "_name_parser_map", {}).values():
            yield from (each for each in _actions_of(inner) if hasattr(each, _TYPED))


def _action_flags(action: Any) -> dict[str, Any]:
    kind, flags = type(action).__name__, action.option_strings
    if kind == "BooleanOptionalAction":
        return {flag: {"sets": not flag.startswith("--no-")} for flag in flags}
    if action.nargs == 0:
        is_switch = action.const is not None and "Append" not in kind
        return {flag: {"sets": plain(action.const)} for flag in flags if is_switch}
    takes = _COUNTS.get(action.nargs, [action.nargs] * 2)
    return {flag: {"takes": takes, "repeats": "Append" in kind} for flag in flags}


def _click_flags(parameter: Any) -> dict[str, Any]:
    is_counted = getattr(parameter, "count", False)
    flags = [flag for flag in parameter.opts if flag.startswith("-") and not is_counted]
    if getattr(parameter, "is_flag", False):
        sets = plain(getattr(parameter, "flag_value", True))
        negative = {flag: {"sets": False} for flag in parameter.secondary_opts}
        return {**{flag: {"sets": bool(negative) or sets} for flag in flags}, **negative}
    return {flag: {"takes": [parameter.nargs] * 2, "repeats": parameter.multiple} for flag in flags}


def _leading(flags: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {n: {f: {**how, "leads": True} for f, how in flags[n].items()} for n in flags}


def _report(
    values: dict[str, Any], typed: list[str], flags: dict[str, Any], rest: list[str]
) -> None:
    """`rest` are the words that the parser didn't know."""
    values = {name: plain(value) for name, value in values.items() if not name.startswith("_")}
    flags = {name: each for name, each in flags.items() if each and name != "help"}
    emit("settings", values=values, typed=typed, flags=flags, rest=rest)
