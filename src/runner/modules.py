"""Which modules a process has imported, and which are the user's own. The guest uses it too."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

_STDLIB = f"{os.path.dirname(os.__file__)}/"
_RUNNER = f"{os.path.dirname(__file__)}/"


def imported_modules() -> dict[str, str]:
    """Returns the file of each imported module, by its name."""
    # Through `vars`, since asking a lazy module for an attribute would import more.
    spaces = ((name, getattr(each, "__dict__", {})) for name, each in list(sys.modules.items()))
    files = ((name, space.get("__file__")) for name, space in spaces if name[:7] != "_runner")
    return {name: file for name, file in files if isinstance(file, str)}


def is_installed(file: str) -> bool:
    """Says whether a file belongs to Python or to an installed library, not to a project."""
    return "/site-packages/" in file or "/dist-packages/" in file or file.startswith(_STDLIB)


def is_own(file: str) -> bool:
    return file.startswith("/") and not file.startswith(_RUNNER) and not is_installed(file)


def project_files(modules: dict[str, str]) -> list[str]:
    """Returns the files of those modules that are the user's own."""
    return list(filter(is_own, modules.values()))


def drop_stale_bytecode(source: str) -> None:
    """Deletes bytecode that is older than its source. Python misses an edit within the second."""
    from importlib.util import cache_from_source

    with suppress(OSError):
        bytecode = cache_from_source(source)
        if os.stat(bytecode).st_mtime_ns <= os.stat(source).st_ctime_ns:
            os.unlink(bytecode)
