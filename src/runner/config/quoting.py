"""Turns arguments as people type them into overrides that Hydra reads as they were meant.

Hydra's grammar rejects or mangles ordinary paths, so the values of text keys are quoted first.
"""

import os
import re
from collections.abc import Iterable, Mapping

from hydra.core.override_parser.types import Quote, QuotedString

from runner.errors import Refused
from runner.inputs.input import Input
from runner.plugins.keys import Key, key_for
from runner.storage.directory import pin_latest

_ARGUMENT = re.compile(r"(\+{0,2})([^=~+][^=]*)=(.*)", re.DOTALL)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_SWEEP_FUNCTION = re.compile(r"(choice|glob|range|sort|shuffle|tag)\(.*\)")


def overrides_from(arguments: Iterable[str], keys: Mapping[str, Key], sweep: bool) -> list[str]:
    """Hydra's overrides for a command line."""
    overrides = []
    for argument, repeats in _gathered(arguments, keys):
        parts = _ARGUMENT.fullmatch(argument)
        key = key_for(parts[2], keys) if parts else None
        if parts is None or key is None:
            overrides.append(argument)
            continue
        prefix, name, value = parts.groups()
        if repeats:
            items = [item for each in (value, *repeats) for item in _items(each)]
            value = f"[{','.join(items)}]"
        elif key.is_text or (key.holds(Input) and is_path(value)):
            value = _text(value, key, whole=name == key.name, sweep=sweep)
        elif not sweep and len(_split(value)) > 1:
            fix = f"write {name}=[{value}]" if key.takes_list else "add -m to run each in turn"
            raise Refused(f"{name} has several values; {fix}")
        is_new = key.takes_mapping or key.in_absent_group
        overrides.append(f"{'++' if is_new else prefix}{name}={value}")
    return overrides


def name_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def uninterpolated(text: str) -> str:
    """`text` as OmegaConf must be given it to leave `${` alone."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def is_path(text: str) -> bool:
    return os.path.lexists(os.path.expanduser(text))  # noqa: PTH111 (Path raises on `~nobody`)


def _gathered(arguments: Iterable[str], keys: Mapping[str, Key]) -> list[tuple[str, list[str]]]:
    """Each argument with its further values: the shell turns `in={a,b}` into `in=a in=b`."""
    gathered: list[tuple[str, list[str]]] = []
    repeats: dict[str, list[str]] = {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        if name in repeats:
            repeats[name].append(value)
        elif name in keys and keys[name].is_text and keys[name].takes_list:
            gathered.append((argument, repeats.setdefault(name, [])))
        else:
            gathered.append((argument, []))
    return gathered


def _text(value: str, key: Key, whole: bool, sweep: bool) -> str:
    if is_path(value):
        return _quoted(value)
    if sweep and _SWEEP_FUNCTION.fullmatch(value):
        return value
    choices = []
    for choice in _split(value) if sweep else [value]:
        if whole and key.takes_list and _is_list(choice):
            choices.append(f"[{','.join(_items(choice))}]")
        elif whole and key.takes_mapping and choice.startswith("{"):
            choices.append(choice)
        else:
            choices.append(_quoted(choice))
    return ",".join(choices)


def _is_list(value: str) -> bool:
    return value.startswith("[") and value.endswith("]") and not is_path(value)


def _items(value: str) -> list[str]:
    if not _is_list(value):
        return [_quoted(value)]
    return [_quoted(item.strip()) for item in _split(value[1:-1]) if item.strip()]


def _quoted(value: str) -> str:
    value = pin_latest(value)  # or each job of a sweep could read the one before it
    if is_path(value):
        value = uninterpolated(value)
    elif value == "null" or _QUOTED.fullmatch(value):
        return value
    return QuotedString(value, Quote.single).with_quotes()


def _split(value: str) -> list[str]:
    """The parts between commas that lie outside all brackets and quotes."""
    parts, start, depth, position = [], 0, 0, 0
    while position < len(value):
        character = value[position]
        # A quote inside a word is an apostrophe.
        opens_word = position == 0 or value[position - 1] in " ,:=([{"
        if opens_word and (quoted := _QUOTED.match(value, position)):
            position = quoted.end()
            continue
        if character == "," and depth == 0:
            parts.append(value[start:position])
            start = position + 1
        depth = max(0, depth + (character in "([{") - (character in ")]}"))
        position += 1
    return [*parts, value[start:]]
