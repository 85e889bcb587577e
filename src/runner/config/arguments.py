"""The parts of an argument such as `+optim.lr=0.1`, and of a dotted name. The guest uses it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..errors import Refused


def name_of(argument: str) -> str:
    """Returns the key or group that an argument sets."""
    return argument.partition("=")[0].lstrip("+~")


def is_hydra_setting(argument: str) -> bool:
    return name_of(argument).startswith(("hydra.", "hydra/"))


def merge_overrides(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """Returns both lists of overrides, where a later one takes the place of one for its key."""
    replaced = set(map(name_of, later))
    unused = {name_of(each): each for each in later}
    merged = []
    for old in earlier:
        if old.startswith("~") or name_of(old) not in replaced:
            merged.append(old)
        elif new := unused.pop(name_of(old), None):
            plus = old[: old.index(name_of(old))]  # A key that had to be added still must be.
            merged.append(new if new[0] in "+~" else plus + new)
    return [*merged, *unused.values()]


def leaves_of(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value under its dotted name. A list or an empty mapping is one value."""
    for name, value in nested.items():
        if isinstance(value, dict) and value:
            yield from leaves_of(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def parent_of(name: str, nested: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Returns the dict that holds a dotted name, made if need be, and the name's last part."""
    *groups, last = name.split(".")
    for group in groups:
        if not isinstance(nested := nested.setdefault(group, {}), dict):
            raise Refused(f"{name} can't be set, since {group} is one value")
    return nested, last
