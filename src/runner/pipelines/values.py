"""A pipeline's values. Each keeps its spelling, so that a task reads it as it would if typed.

Only the task knows whether `3.10` is a number or a version, and `no` a country or a switch.
"""

import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from runner.config.hydra_internals import parse_override
from runner.config.quoting import literal, parts_of
from runner.errors import Refused

YAML_NULL = "~"
_SURELY_TEXT = re.compile(
    r"(?!(?:null|true|false|inf|nan)$)[a-z/][\w./-]*", re.ASCII | re.IGNORECASE
)
_NEEDS_QUOTES = re.compile(r"""[,'"()\[\]{}]|^\s|[\s\\]$|^$""")


class Written:
    """A value without quotes that Hydra doesn't read as this very text, such as `3.10`."""

    def __init__(self, text: str) -> None:  # OmegaConf would take a dataclass for a config.
        self.text = text

    def __repr__(self) -> str:
        return self.text

    @property
    def stored(self) -> Any:
        """What a record shows: the value, unless that would lose something of what was written."""
        if self.text == YAML_NULL:
            return None
        value = parse_override(f"key={self.text}").value()
        is_exponent = type(value) is float and "e" in self.text.lower() and math.isfinite(value)
        return value if is_exponent or literal(value) == self.text.lower() else self.text


def unquoted(text: str) -> Written | str:
    """Returns the value for a text that stands without quotes."""
    with suppress(Refused):  # What Hydra can't read as one value is text.
        if "${" not in text and text[:1] not in "[{'\"" and not _SURELY_TEXT.fullmatch(text):
            parsed = parse_override(f"key={text}")
            if not parsed.is_sweep_override() and parsed.value() != text:
                return Written(text)
    return text


def from_argument(override: str) -> Any:
    """Returns the one value that an argument gives."""
    name, _, text = override.partition("=")
    if (parsed := parse_override(override)).is_sweep_override():
        raise Refused(f"{name} has several values; add -m to run each in turn")
    if isinstance(value := parsed.value(), list | dict):
        parts = [part.strip() for part in parts_of(text.strip()[1:-1]) if part.strip()]
        if len(parts) != len(value):
            return value
        if isinstance(value, list):
            return [from_argument(f"{name}={part}") for part in parts]
        texts = (re.split(r"(?<!\\):", part, maxsplit=1)[1].strip() for part in parts)
        return {key: from_argument(f"{name}={t}") for key, t in zip(value, texts, strict=True)}
    return written if isinstance(written := unquoted(text), Written) else value


def as_typed(value: Any) -> str:
    """Writes a value as it would be typed after `key=`."""
    if isinstance(value, list):
        return f"[{','.join(map(as_typed, value))}]"
    if isinstance(value, dict):
        pairs = (literal({name: 0})[1:-2] + as_typed(item) for name, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, Written):
        return "null" if value.text == YAML_NULL else value.text
    if isinstance(value, str) and not _NEEDS_QUOTES.search(value):
        with suppress(Refused):
            if _SURELY_TEXT.fullmatch(value) or parse_override(f"key={value}").value() == value:
                return value
    return literal(value)


def as_word(value: Any) -> str:
    """Writes a value as one word of a command."""
    return str(value) if isinstance(value, str | Written) else as_typed(value)


def as_stored(values: Any) -> Any:
    return each_value(values, lambda value: value.stored if isinstance(value, Written) else value)


def for_system(text: str) -> str:
    """Returns text as a program's argument: in UTF-8 where the locale lacks one of its letters."""
    try:
        os.fsencode(text)
    except UnicodeError:
        return os.fsdecode(text.encode(errors="surrogateescape"))
    return text


def each_value(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {name: each_value(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [each_value(item, change) for item in value]
    return change(value)


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    return each_value(value, lambda each: change(each) if isinstance(each, str) else each)
