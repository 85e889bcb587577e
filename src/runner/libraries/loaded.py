"""What this process's own modules were when it loaded them."""

import os
import time
from collections.abc import Mapping
from functools import cache
from importlib.machinery import SourceFileLoader
from types import CodeType

import xxhash

from runner.modules import drop_stale_bytecode, is_own

STARTED = time.time()
"""About when this process, or the one that it is a fork of, began to import."""


@cache
def watch_imports() -> Mapping[str, tuple[str, str]]:
    """Has the user's own modules load from current code, from the first call on.

    Returns the name of each, by its file, and its digest when it was first loaded.
    """
    loaded: dict[str, tuple[str, str]] = {}
    get_code = SourceFileLoader.get_code

    def watched(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if is_own(file := os.fspath(loader.path)):
            loaded.setdefault(file, (fullname, xxhash.xxh3_128_hexdigest(loader.get_data(file))))
            drop_stale_bytecode(file)
        return get_code(loader, fullname)

    SourceFileLoader.get_code = watched  # type: ignore[assignment, method-assign]
    return loaded
