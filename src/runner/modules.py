"""Which modules a process has imported, and which of them are the user's own."""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from pathlib import Path
from types import CodeType

import xxhash

STARTED = time.time()
"""About when this process, or the one that it is a fork of, began to import."""

_STDLIB = f"{Path(os.__file__).parent}/"
_RUNNER = f"{Path(__file__).parent}/"


def imported_modules() -> dict[str, str]:
    """Returns the file of each imported module, by its name."""
    # Through `vars`, since asking a lazy module for an attribute would import more.
    spaces = ((name, getattr(each, "__dict__", {})) for name, each in list(sys.modules.items()))
    return {name: file for name, space in spaces if isinstance(file := space.get("__file__"), str)}


def is_installed(file: str) -> bool:
    """Says whether a file belongs to Python or to an installed library, not to a project."""
    return "/site-packages/" in file or "/dist-packages/" in file or file.startswith(_STDLIB)


def project_files(modules: Mapping[str, str]) -> list[str]:
    """Returns the files of those modules that are the user's own."""
    return list(filter(_is_own, modules.values()))


@cache
def watch_imports() -> Mapping[str, tuple[str, str]]:
    """Has the user's own modules load from current code, from the first call on.

    Returns the name of each, by its file, and its digest when it was first loaded.
    """
    loaded: dict[str, tuple[str, str]] = {}
    get_code = SourceFileLoader.get_code

    def watched(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if _is_own(file := os.fspath(loader.path)):
            loaded.setdefault(file, (fullname, xxhash.xxh3_128_hexdigest(loader.get_data(file))))
            drop_stale_bytecode(file)
        return get_code(loader, fullname)

    SourceFileLoader.get_code = watched  # type: ignore[assignment, method-assign]
    return loaded


def drop_stale_bytecode(source: str) -> None:
    """Deletes bytecode that is older than its source. Python misses an edit within the second."""
    with suppress(OSError):
        bytecode = Path(cache_from_source(source))
        if bytecode.stat().st_mtime_ns <= Path(source).stat().st_ctime_ns:
            bytecode.unlink()


def _is_own(file: str) -> bool:
    return file.startswith("/") and not file.startswith(_RUNNER) and not is_installed(file)
