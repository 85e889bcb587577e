"""Turns arguments as people type them into overrides that Hydra reads as they were meant.

Hydra's grammar rejects or mangles ordinary paths, so the values of text keys are quoted first.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from typing import Any

from pydantic import SecretStr

from runner.errors import Refused
from runner.inputs.input import Input
from runner.plugins.fields import Key
from runner.plugins.keys import PREFIX, key_for
from runner.storage.record import Record

_ARGUMENT = re.compile(r"(\+{0,2})([^=~+][^=]*)=(.*)", re.DOTALL)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_SWEEP_FUNCTION = re.compile(r"(choice|glob|range|sort|shuffle|tag)\(.*\)")
_NUMBER_SWEEP = re.compile(r"(interval|int|float)\(.*\)")


def overrides_from(arguments: Iterable[str], keys: Mapping[str, Key], sweep: bool) -> list[str]:
    """Returns Hydra's overrides for a command line. Arguments of other keys stay as they are."""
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
        elif key.is_text or ("input" in key.kinds and is_path(value)):
            value = _text(value, key, whole=name == key.name, sweep=sweep)
        elif "any" in key.kinds and is_odd_path(value):
            value = _quoted(value)
        elif not sweep and len(parts_of(value)) > 1:
            fix = f"write {name}=[{value}]" if key.takes_list else "add -m to run each in turn"
            raise Refused(f"{name} has several values; {fix}")
        is_new = key.takes_mapping or key.in_absent_group
        overrides.append(f"{'++' if is_new else prefix}{name}={value}")
    return overrides


def swept_word(word: str) -> str | None:
    """Returns the value of an override for a script's word, if that sweeps. `a\\,b` doesn't."""
    if _SWEEP_FUNCTION.fullmatch(word) or _NUMBER_SWEEP.fullmatch(word):
        return word
    choices = [each.replace("\0", ",") for each in parts_of(word.replace("\\,", "\0"))]
    if len(choices) == 1 or is_path(word):
        return None
    # As in `--set lr=0.1,0.2`, where the name holds for each value.
    if (named := re.match(r"[\w.+/-]+=", word)) and "=" not in "".join(choices[1:]):
        choices[1:] = [named[0] + each for each in choices[1:]]
    # Hydra would spell `true` as `True`.
    bare = {c for c in choices if (_reads_back(c) and not c.isalpha()) or _QUOTED.fullmatch(c)}
    return ",".join(each if each in bare else literal(each) for each in choices)


def without_prefix(argument: str, keys: Mapping[str, Key]) -> str:
    """Turns `runner.KEY=...` into `KEY=...` where the bare name is runner's too."""
    bare = argument.removeprefix(PREFIX)
    key = keys.get(bare.partition("=")[0])
    is_the_tasks = key_for(argument.partition("=")[0], keys)
    return bare if key and key.run_setting and not is_the_tasks else argument


def literal(value: Any) -> str:
    """Writes a plain value in Hydra's override grammar. `${...}` in text stays an interpolation."""
    if isinstance(value, str):
        # Only the backslashes before a quote are escaped, the closing one included.
        return "'" + re.sub(r"(\\*)'", r"\1\1\\'", f"{value}'")[:-2] + "'"
    if isinstance(value, Mapping):
        names = (re.sub(r"([\\()\[\]{}:=, \t])", r"\\\1", str(name)) for name in value)
        pairs = zip(names, map(literal, value.values()), strict=True)
        return f"{{{','.join(map(':'.join, pairs))}}}"
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


def path_literal(path: str | PurePath) -> str:
    """Writes a path in Hydra's override grammar, so that it arrives exactly as it is."""
    return literal(escape_interpolation(str(path)))


def from_python(value: Any) -> Any:
    """Returns the plain value for one that was given to `runner.run`."""
    if isinstance(value, Record):
        value = value.path
    elif isinstance(value, Input):
        value = value.specs
    elif isinstance(value, SecretStr):
        value = value.get_secret_value()
    elif isinstance(value, Enum):
        value = value.value
    elif hasattr(value, "tolist"):  # numpy's
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: from_python(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [from_python(item) for item in value]
    if isinstance(value, PurePath) or (isinstance(value, str) and is_path(value)):
        return escape_interpolation(str(value))
    return value


def escape_interpolation(text: str) -> str:
    """Returns `text` as OmegaConf must be given it to leave `${` alone."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def is_path(text: str) -> bool:
    return os.path.lexists(os.path.expanduser(text))  # noqa: PTH111 (Path raises on `~nobody`)


def is_odd_path(text: str) -> bool:
    """Says whether text names a file that Hydra's grammar would reject or take for a number."""
    return not re.fullmatch(r"[A-Za-z./][A-Za-z0-9_./-]*|[0-9]+", text) and is_path(text)


def _gathered(arguments: Iterable[str], keys: Mapping[str, Key]) -> list[tuple[str, list[str]]]:
    """Pairs each argument with its further values: the shell turns `in={a,b}` into `in=a in=b`."""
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
    if key.verbatim and (_reads_back(value) or (sweep and _NUMBER_SWEEP.fullmatch(value))):
        return value
    if is_path(value):
        return _quoted(value)
    if sweep and _SWEEP_FUNCTION.fullmatch(value):
        return value
    choices = []
    for choice in parts_of(value) if sweep else [value]:
        if whole and key.takes_list and _is_list(choice):
            choices.append(f"[{','.join(_items(choice))}]")
        elif whole and key.takes_mapping and choice.startswith("{"):
            choices.append(choice)
        else:
            choices.append(choice if key.verbatim and _reads_back(choice) else _quoted(choice))
    return ",".join(choices)


def _reads_back(value: str) -> bool:
    """Says whether text is a number or boolean that is written the same way again, unlike 1.10."""
    with suppress(ValueError, RecursionError):
        parsed = json.loads(value)
        return isinstance(parsed, int | float) and literal(parsed) == value
    return False


def _is_list(value: str) -> bool:
    return value.startswith("[") and value.endswith("]") and not is_path(value)


def _items(value: str) -> list[str]:
    if not _is_list(value):
        return [_quoted(value)]
    return [_quoted(item.strip()) for item in parts_of(value[1:-1]) if item.strip()]


def _quoted(value: str) -> str:
    if is_path(value):
        return path_literal(value)
    return value if value == "null" or _QUOTED.fullmatch(value) else literal(value)


def parts_of(value: str) -> list[str]:
    """Returns the parts between commas that lie outside all brackets and quotes."""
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
