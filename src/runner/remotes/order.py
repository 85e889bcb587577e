"""Orders runs so that each travels after those that it refers to."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any


def sources_first(sources: Mapping[str, Iterable[str]], order: Callable[[str], Any]) -> list[str]:
    """Returns the keys in this order, as far as each one's sources allow. A cycle is cut."""
    ordered: list[str] = []
    seen: set[str] = set()
    waiting = [(key, False) for key in sorted(sources, key=order, reverse=True)]
    while waiting:
        key, is_ready = waiting.pop()
        if is_ready:
            ordered.append(key)
        elif key not in seen:
            seen.add(key)
            known = (each for each in sources[key] if each in sources)
            waiting += [(key, True), *((e, False) for e in sorted(known, key=order, reverse=True))]
    return ordered
