"""Tells a project's code and config from its data."""

import os

MAX_SOURCE_BYTES = 1 << 20
MAX_SOURCES = 2000
MAX_TOTAL_BYTES = 64 << 20
MAX_JSON_FILES = 100
"""More of them than this are a dataset."""

_SUFFIXES = {
    *(".py", ".pyx", ".ipynb", ".sh", ".bash", ".r", ".jl", ".js", ".pl", ".rb", ".lua", ".sql"),
    *(".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".awk", ".mk", ".j2", ".jinja"),
    *(".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".json", ".jsonnet"),
}
_NAMES = {"Makefile", "makefile", "Snakefile"}


def is_source(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _SUFFIXES or name in _NAMES


def is_hidden(name: str) -> bool:
    """Says whether a relative path has a part that begins with a dot."""
    return "/." in f"/{name}"
