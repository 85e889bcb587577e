"""Tells runner what a process has seen. Nothing here can fail or hold up the user's code."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress

from ..modules import is_own
from ..ranks import is_main_rank
from ..variables import EVENTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FILE = os.environ.get(EVENTS, "")  # before the code can change its environment
_MOST_DEPTH = 16
_MOST_ITEMS = 1000


def emit(kind: str, **facts: object) -> None:
    with suppress(Exception):
        main = getattr(sys.modules.get("__main__"), "__file__", sys.argv[0])
        is_project = main.endswith(".py") and is_own(os.path.abspath(main))
        is_project &= os.path.dirname(main) != os.path.dirname(sys.executable)
        sender = {"pid": os.getpid(), "main": main, "is_project": is_project}
        sender["is_main_rank"] = is_main_rank()
        line = json.dumps({"kind": kind, **sender, **facts})
        descriptor = os.open(_FILE, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, f"{line}\n".encode())  # in one piece, so that lines never mix
        finally:
            os.close(descriptor)


def plain(value: Any, depth: int = 0) -> Any:
    """Returns any setting as JSON can hold it, in a form that is the same in every run."""
    if hasattr(type(value), "__members__"):  # an enum
        return plain(value.value, depth) if issubclass(type(value), (str, int)) else value.name
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if type(value).__name__ in ("Namespace", "SimpleNamespace"):
        value = vars(value)
    is_small = isinstance(value, (dict, list, tuple, set, frozenset)) and len(value) <= _MOST_ITEMS
    if is_small and depth < _MOST_DEPTH:
        if isinstance(value, dict):
            return {str(name): plain(item, depth + 1) for name, item in value.items()}
        items = [plain(item, depth + 1) for item in value]
        return items if isinstance(value, (list, tuple)) else sorted(items, key=repr)
    name = getattr(value, "name" if hasattr(value, "read") else "__qualname__", None)
    text = name if isinstance(name, str) else str(value)
    return f"<{type(value).__name__}>" if " at 0x" in text or len(text) > _MOST_ITEMS else text
