"""Finds the files that a project's code may read: those in its packages and those that it names."""

# ruff: noqa: PTH113, PTH118, PTH120, PTH207, PTH208 (paths are many, and Path is slow)

import glob
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from runner.libraries.imports import ImportGraph, digest_of
from runner.libraries.installed import files_below

MAX_DATA_FILES = 1000
"""A folder or pattern that the code names is a dataset, and isn't counted, if it holds more."""
MAX_HASHED_BYTES = 1 << 20
"""A larger file that the code names counts by its size and modification time."""

_CONFIGS = (".cfg", ".gin", ".ini", ".toml", ".yaml", ".yml")
_ROOT_MARKS = {".git", "pyproject.toml", "setup.py"}


def data_files(graph: ImportGraph, own: str) -> Iterator[tuple[tuple[str, str], str]]:
    """Yields each file's digest, under a top-level module and the path from that one's folder."""
    located = {name for name, (_, mentions) in graph.sources.items() if mentions.locates_itself}
    packaged = {(own, file) for file in _package_data(graph, own)}
    files, folders = set(packaged), _Folders()
    for top in {name.partition(".")[0] for name in located} - {own}:
        files |= {(top, file) for file in _unless_dataset(_package_data(graph, top))}
    for module, (source, mentions) in graph.sources.items():
        named = folders.files_named(module, source, mentions.texts, is_located=bool(located))
        files |= {(module.partition(".")[0], file) for file in named}
    for top, file in files:
        most_bytes = math.inf if (top, file) in packaged else MAX_HASHED_BYTES
        if (location := graph.modules[top]) and (digest := digest_of(file, most_bytes)):
            folder, name = os.path.split(file)
            path = os.path.join(os.path.realpath(folder), name)
            yield (top, os.path.relpath(path, os.path.realpath(location.parent))), digest


def _package_data(graph: ImportGraph, top: str) -> Iterator[str]:
    """Yields a package's data files, but for subpackages that the code has no way to.

    It has one by importing a subpackage, naming it, or asking for the folder above it.
    """
    sources = [(f"{os.path.dirname(file)}/", each) for file, each in graph.sources.values()]
    reached = {folder for folder, _ in sources}
    located = tuple(folder for folder, mentions in sources if mentions.locates_itself)
    texts = "\n".join(text for _, each in sources if located for text in each.texts)
    words = set(re.split(r"[/.\n]", texts))
    location = graph.modules.get(top)
    for root in location.folders if location and location.file else ():
        files = list(files_below(root))
        packages = {f.removesuffix("__init__.py") for f in files if f.endswith("/__init__.py")}
        unreached = tuple(
            package
            for package in packages - reached
            if not package.startswith(located) and package.split("/")[-2] not in words
        )
        yield from (f for f in files if not f.endswith(".py") and not f.startswith(unreached))


class _Folders(dict[str, set[str]]):
    """The names in each folder, in lower case. Most strings are no paths, and this says so fast."""

    def __missing__(self, folder: str) -> set[str]:
        self[folder] = {".", ".."}
        with suppress(OSError):
            self[folder] |= set(map(str.lower, os.listdir(folder)))
        return self[folder]

    def files_named(
        self, module: str, source: str, texts: set[str], is_located: bool
    ) -> Iterator[str]:
        """Yields the files that a module's strings name.

        Folders and patterns count only for code that asks where it lies.
        """
        real = os.path.realpath(source)
        starts = {*self._starts(source, module), *self._starts(real, module)}
        near = {str(up) for each in (source, real) for up in Path(each).parents[:2]}
        for text in texts:
            if text.startswith("/"):
                if not text.startswith(("/dev", "/proc", "/sys")) and os.path.isfile(text):
                    yield text
                continue
            first = text.partition("/")[0].lower()
            holders = [start for start in starts if first in self[start]]
            paths = [f"{start}/{text}" for start in holders]
            yield from filter(os.path.isfile, paths)
            if not is_located:
                continue
            found = []
            for start, path in zip(holders, paths, strict=True):
                files = _unless_dataset(files_below(path))
                found.append(files if start in near else _configs_and_named(files, texts))
            if re.fullmatch(r"\.\w+", text):
                found.append([os.path.splitext(source)[0] + text])  # noqa: PTH122
            elif glob.has_magic(text) and re.search(r"\.\w+$", text):
                for start in {os.path.dirname(source), *holders}:
                    found.append(_unless_dataset(glob.iglob(f"{glob.escape(start)}/{text}")))
            yield from filter(os.path.isfile, chain(*found))

    def _starts(self, source: str, module: str) -> list[str]:
        """Returns the folders that a module's paths may start in: up to the project's root."""
        above, cwd = list(map(str, Path(source).parents)), str(Path.cwd())
        if "-packages/" in source:
            return above[:2]
        root = next((n for n, folder in enumerate(above) if _ROOT_MARKS & self[folder]), 0)
        above_package = module.count(".") + 1 + source.endswith("/__init__.py")
        return above[: 1 + max(root, above_package, above.index(cwd) if cwd in above else 0)]


def _configs_and_named(files: list[str], texts: set[str]) -> list[str]:
    """Picks from a folder near the project's root, which more often holds logs or results."""
    return [file for file in files if file.endswith(_CONFIGS) or os.path.split(file)[1] in texts]


def _unless_dataset(files: Iterable[str]) -> list[str]:
    found = list(islice(files, MAX_DATA_FILES + 1))
    return found if len(found) <= MAX_DATA_FILES else []
