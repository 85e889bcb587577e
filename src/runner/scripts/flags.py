"""The words after a script: which are values, what each is called, and how to change one."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runner.errors import Refused
from runner.storage.requirements import as_number
from runner.terminal import format_value

_FLAG = re.compile(r"--?[A-Za-z_][\w.-]*")
_NAMED = re.compile(r"[-+]{0,2}[A-Za-z_][\w.-]*=")

Flags = Mapping[str, Mapping[str, Any]]
"""The flags of one setting, and what each `sets` or how it `takes` values."""


@dataclass(frozen=True)
class Slot:
    """A value among the words."""

    name: str
    """Its flag as a key, such as `batch_size`. A flag's further values are `NAME_2` and so on."""
    group: str
    place: int
    prefix: str
    """What stands before it in its word, such as `--lr=`."""


def slots_in(words: Sequence[str]) -> list[Slot]:
    slots, flag, counts = [], "", Counter[str]()
    for place, word in enumerate(words):
        named = _NAMED.match(word)
        if word == "--" or _FLAG.fullmatch(word):
            flag = word
            continue
        is_flags_value = flag.strip("-") and not word.startswith("-") and words[place - 1] == flag
        prefix = named[0] if named and not is_flags_value else ""
        group = key_of(prefix or flag) or "arg"
        counts[group] += 1
        slots.append(Slot(group + f"_{counts[group]}" * (counts[group] > 1), group, place, prefix))
        flag = "" if prefix else flag
    return slots


def key_of(flag: str) -> str:
    return flag.lstrip("-+").rstrip("=").replace("-", "_")


def typed_settings(words: Sequence[str]) -> dict[str, Any]:
    """Returns the settings that the words show by themselves. A flag without a value is true."""
    values: dict[str, list[Any]] = {key_of(word): [] for word in words if _FLAG.fullmatch(word)}
    for slot in slots_in(words):
        text = words[slot.place].removeprefix(slot.prefix)
        is_number = as_number(text) is not None and not re.match(r"[-+]?0\d", text)
        values.setdefault(slot.group, []).append(as_number(text) if is_number else text)
    return {name: each[0] if len(each) == 1 else each or True for name, each in values.items()}


def with_value(words: Sequence[str], name: str, text: str, flags: Flags | None = None) -> list[str]:
    """Returns the words with a setting changed, through its `flags` where those are known."""
    if flags:
        kept, place = _without(words, flags)
        return [*kept[:place], *_setting(name, text, flags), *kept[place:]]
    changed = list(words)
    for slot in (slot for slot in slots_in(words) if slot.name == name):
        changed[slot.place] = slot.prefix + text
        return changed
    return [*words, f"--{name}", text]


def _without(words: Sequence[str], flags: Flags) -> tuple[list[str], int]:
    """Returns the words without these flags and their values, and the place of the first."""
    kept: list[str] = []
    first, skipped = None, 0.0
    for word in words:
        flag, equals, _ = word.partition("=")
        if flag in flags:
            first = len(kept) if first is None else first
            takes = None if equals else flags[flag].get("takes")
            skipped = float("inf") if takes == "many" else bool(takes)
        elif skipped and not _FLAG.fullmatch(flag) and word != "--":
            skipped -= 1
        else:
            kept.append(word)
            skipped = 0
    end = kept.index("--") if "--" in kept else len(kept)
    return kept, end if first is None else first


def _setting(name: str, text: str, flags: Flags) -> list[str]:
    longest = sorted(flags, key=len, reverse=True)
    for flag in longest:
        if "sets" in flags[flag] and format_value(flags[flag]["sets"]).lower() == text.lower():
            return [flag]
    if not (flag := next((each for each in longest if "takes" in flags[each]), "")):
        if text.lower() not in ("true", "false", "null"):
            raise Refused(f"{name} is set by {' or '.join(longest)}; give it true or false")
        return []  # It has that value without any of them.
    is_list = flags[flag]["takes"] != "one" and text.startswith("[") and text.endswith("]")
    items = [item.strip() for item in text[1:-1].split(",") if item.strip()] if is_list else [text]
    if flags[flag]["takes"] == "many":
        return [flag, *items]
    # A value such as -1e-3 would pass for a flag in a word of its own.
    pairs = ([f"{flag}={item}"] if item.startswith("-") else [flag, item] for item in items)
    return [word for pair in pairs for word in pair]
