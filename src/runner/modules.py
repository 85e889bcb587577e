"""Which modules a process has imported, and which of them are the user's own."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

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
    files = (file for file in modules.values() if not is_installed(file))
    return [file for file in files if file.startswith("/") and not file.startswith(_RUNNER)]
