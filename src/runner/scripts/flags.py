"""The words after a script: which are values, what each is called, and how to change one."""

import math
import os
import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from runner.errors import Refused
from runner.masking import MASK
from runner.storage.requirements import as_number
from runner.terminal import format_value

_FLAG = re.compile(r"--?[A-Za-z_][\w.-]*")
_NAMED = re.compile(rf"[-+]{{0,2}}[A-Za-z_][\w.-]*=|-[A-Za-z](?={re.escape(MASK)}$)")
"""What stands before a value in its word. Of `-pSECRET`, only the masked form shows that."""

Flags = Mapping[str, Mapping[str, Any]]
Options = Mapping[str, Flags]
"""The flags of each setting, as the script's parser has them.

A flag either `sets` a value, or `takes` the least and most values (None for any number) and perhaps
`repeats` for each item of a list. One that `leads` must stand before the subcommand.
"""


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
    slots, flag, taken = [], "", set[str]()
    for place, word in enumerate(words):
        named = _NAMED.match(word)
        if word == "--" or _FLAG.fullmatch(word):
            flag = word
            continue
        is_flags_value = flag.strip("-") and not word.startswith("-") and words[place - 1] == flag
        prefix = named[0] if named and not is_flags_value else ""
        group = key_of(prefix or flag) or "arg"
        names = chain([group], (f"{group}_{number}" for number in count(2)))
        taken.add(name := next(each for each in names if each not in taken))
        slots.append(Slot(name, group, place, prefix))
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


def with_value(words: Sequence[str], name: str, text: str) -> list[str]:
    """Returns the words with a setting changed, going by the words alone."""
    changed = list(words)
    for slot in (slot for slot in slots_in(words) if slot.name == name):
        changed[slot.place] = slot.prefix + text
        return changed
    switches = [word for word in words if _FLAG.fullmatch(word) and key_of(word) == name]
    if switches and text in ("true", "false"):
        return [word for word in words if text == "true" or word not in switches]
    end = changed.index("--") if "--" in changed else len(changed)
    return [*words[:end], *(switches or [f"--{name}"])[:1], text, *words[end:]]


def with_option(words: Sequence[str], name: str, text: str, options: Options) -> list[str]:
    """Returns the words with a setting changed through one of its flags. `null` removes them."""
    flags, groups = options[name], _groups(words, options)
    places = [place for place, group in enumerate(groups) if group.flag in flags]
    kept = [group for group in groups if group.flag not in flags]
    leads = any(each.get("leads") for each in flags.values())
    end = next((place for place, group in enumerate(kept) if group.flag == "--"), len(kept))
    place = places[0] if places else 0 if leads else end
    kept[place:place] = _groups(_setting(name, text, flags), options)
    for place in range(1, len(kept)):
        # A flag with room for more values would take a positional word that has come to follow it.
        while place and kept[place - 1].room and not kept[place].flag:
            kept[place - 1], kept[place] = kept[place], kept[place - 1]
            place -= 1
    return [word for group in kept for word in group.words]


def with_positional(
    words: Sequence[str], old: object, text: str, options: Options
) -> list[str] | None:
    """Returns the words with those changed that gave the value `old`, or None if none did."""
    groups, wanted = _groups(words, options), old if isinstance(old, list) else [old]
    for start in range(len(groups) - len(wanted) + 1) if wanted else ():
        found = groups[start : start + len(wanted)]
        if all(map(_gives, found, wanted)):
            new = _items(text) if isinstance(old, list) else [text]
            groups[start : start + len(wanted)] = [_Group("", new)]
            return [word for group in groups for word in group.words]
    return None


@dataclass
class _Group:
    """A flag with its values, or one positional word."""

    flag: str
    words: list[str]
    needs: int = 0
    room: float = 0
    """How many more values it would take."""


def _groups(words: Sequence[str], options: Options) -> list[_Group]:
    known = {flag: how for flags in options.values() for flag, how in flags.items()}
    groups, waiting = [_Group("", [])], deque(words)
    while waiting:
        last, word = groups[-1], waiting.popleft()
        if word == "--":
            return [*groups[1:], _Group(word, [word]), *(_Group("", [w]) for w in waiting)]
        flag, rest = _split_flag(word, known)
        if last.needs > 0 or (last.room and not flag):
            last.words.append(word)
            last.needs, last.room = last.needs - 1, last.room - 1
        elif "sets" in known.get(flag, {}) and f"-{rest[:1]}" in known:  # as in `-vq`
            groups.append(_Group(flag, [flag]))
            waiting.appendleft(f"-{rest}")
        else:
            least, most = (0, 0) if rest else known.get(flag, {}).get("takes", (0, 0))
            groups.append(_Group(flag, [word], least, math.inf if most is None else most))
    return groups[1:]


def _split_flag(word: str, known: Flags) -> tuple[str, str]:
    """Returns the flag that a word starts with, if any, and what else it holds, as `-b64` does."""
    name = word.partition("=")[0]
    if name in known:
        return name, word.removeprefix(name)
    is_flag = _FLAG.fullmatch(name)
    # argparse takes any start of a flag for it.
    if is_flag and (whole := next((each for each in known if each.startswith(name)), "")):
        return whole, word.removeprefix(name)
    if word[:2] in known:
        return word[:2], word[2:]
    return name if is_flag else "", ""


def _gives(group: _Group, value: object) -> bool:
    word = group.words[0]
    readings = (word, os.path.normpath(word), as_number(word))
    return not group.flag and value is not None and value in readings


def _setting(name: str, text: str, flags: Flags) -> list[str]:
    longest = sorted(flags, key=len, reverse=True)
    for flag in longest:
        if "sets" in flags[flag] and format_value(flags[flag]["sets"]).lower() == text.lower():
            return [flag]
    flag = next((each for each in longest if "takes" in flags[each]), "")
    if text == "null" or (not flag and text.lower() in ("true", "false")):
        return []  # It has that value without any of them.
    if not flag:
        raise Refused(f"{name} is set by {' or '.join(longest)}; give it true or false")
    if flags[flag]["takes"][1] != 1:
        return [flag, *_items(text)]
    items = _items(text) if flags[flag]["repeats"] else [text]
    # A value such as -1e-3 would pass for a flag in a word of its own.
    pairs = ([f"{flag}={item}"] if item.startswith("-") else [flag, item] for item in items)
    return [word for pair in pairs for word in pair]


def _items(text: str) -> list[str]:
    if not (text.startswith("[") and text.endswith("]")):
        return [text]
    return [item.strip() for item in text[1:-1].split(",") if item.strip()]
