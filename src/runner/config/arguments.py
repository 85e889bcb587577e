"""The parts of an argument such as `+optim.lr=0.1`, and of a dotted name. It needs no Hydra."""

from collections.abc import Sequence
from typing import Any


def name_of(argument: str) -> str:
    """Returns the key or group that an argument sets."""
    return argument.partition("=")[0].lstrip("+~")


def is_hydra_setting(argument: str) -> bool:
    return name_of(argument).startswith(("hydra.", "hydra/"))


def layered(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """Returns both lists of overrides, where a later one takes the place of one for its key."""
    replacements = {name_of(each): each for each in later}
    merged = []
    for each in earlier:
        new = replacements.pop(name_of(each), None) if each[0] != "~" else None
        added = each[: len(each) - len(each.lstrip("+"))]
        if new is not None or name_of(each) not in map(name_of, later) or each[0] == "~":
            merged.append(each if new is None else new if new[0] in "+~" else added + new)
    return [*merged, *replacements.values()]


def parent_of(name: str, nested: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Returns the dict that holds a dotted name, made if need be, and the name's last part."""
    *groups, last = name.split(".")
    for group in groups:
        nested = nested.setdefault(group, {})
    return nested, last
