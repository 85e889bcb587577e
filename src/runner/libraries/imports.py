"""Follows the imports in a project's source, up to its libraries. Nothing is imported for it."""

# ruff: noqa: PTH120 (paths are many, and Path is slow)

import hashlib
import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import machinery, util
from pathlib import Path

import xxhash

from runner.libraries.installed import files_below, site_at
from runner.libraries.syntax import Mentions, mentions_in

_SUFFIXES = (*machinery.EXTENSION_SUFFIXES, ".py", ".pyc")


@dataclass(frozen=True)
class Location:
    """Where a module lies."""

    file: str | None
    """None for a namespace package."""
    folders: tuple[str, ...]
    """Where its submodules lie, if it is a package."""

    @property
    def parent(self) -> str:
        """The folder in which an import finds it."""
        return os.path.dirname(self.folders[0] if self.folders else self.file or "")


class ImportGraph:
    """The project's modules that some code can import, and the libraries that those import."""

    def __init__(self, own: str = "", folders: Sequence[str] = (), wide: bool = True) -> None:
        """The package `own` is the project's even where it was installed from a wheel.

        `folders` come before `sys.path`, as a script's own does. If `wide`, an import by a computed
        name counts every module that it could mean.
        """
        self.modules: dict[str, Location | None] = {}
        """Each name that was looked for, and where it lies if it is in the project."""
        self.digests: dict[str, str] = {}
        self.sources: dict[str, tuple[str, Mentions]] = {}
        self.libraries: set[str] = set()
        self.imports_anything = False
        """Whether the code imports by a computed name that could be any module's."""
        self._own, self._front, self._wide = own, Location(None, tuple(folders)), wide
        self._waiting: list[str] = []

    def follow(self, modules: Iterable[str]) -> None:
        self._waiting += modules
        while self._waiting:
            self._visit(self._waiting.pop())

    def follow_script(self, file: str, package: str) -> None:
        """Follows a file whose name may be no module's. Its relative imports start in `package`."""
        self._read(Path(file).stem.replace(".", "_"), Location(file, ()), package)
        self.follow([package] if package else [])

    def _visit(self, module: str) -> Location | None:
        """Counts a module and the packages above it. Returns where it lies, if in the project."""
        if module not in self.modules:
            parent, _, name = module.rpartition(".")
            location = _locate_inside(self._visit(parent), name) if parent else self._locate(name)
            self.modules[module] = None
            if location and not self._is_library(module, location):
                self.modules[module] = location
                self._read(module, location, module if location.folders else parent)
        return self.modules[module]

    def _locate(self, name: str) -> Location | None:
        near = _locate_inside(self._front, name)
        if near and near.file:
            return near
        far = locate(name)  # A folder without __init__.py gives way to any module of its name.
        if near and far and not far.file:
            return Location(None, near.folders + far.folders)
        return far or near

    def _is_library(self, module: str, location: Location) -> bool:
        top = module.partition(".")[0]
        is_standard = location.parent.startswith(os.path.dirname(os.__file__))
        if top == "runner" or (is_standard and top in sys.stdlib_module_names):
            return True
        if top == self._own or location.file is None:
            return False
        site = location.parent.rsplit("/", module.count("."))[0]
        owners = site_at(site).owners(module.replace(".", "/") + ("/" if location.folders else "."))
        self.libraries.update(owners)
        return bool(owners)

    def _read(self, module: str, location: Location, package: str) -> None:
        if location.file is None or (digest := digest_of(location.file)) is None:
            return
        self.digests[module] = digest
        if Path(location.file).suffix not in (".py", ""):
            return
        mentions = mentions_in(Path(location.file).read_bytes(), module, package)
        self.sources[module] = location.file, mentions
        top = (package or module).partition(".")[0]
        self._waiting += filter(_is_module_name, mentions.modules)
        # Such as the "pkg.tool" of `python -m`, of a registry or of a resource.
        named = (text.partition(":")[0] for text in mentions.texts if text.startswith(f"{top}."))
        self._waiting += filter(_is_module_name, named)
        for name in mentions.packages if self._wide else ():
            self.imports_anything |= not name
            if name or package:
                self._waiting += _modules_in(name or top, self._visit(name or top))
            if not name and "." not in module and not location.folders:
                self._waiting += self._modules_beside(location.file)

    def _modules_beside(self, script: str) -> Iterator[str]:
        folder = Path(script).parent
        yield from (file.stem for file in folder.glob("*.py"))
        for inner in {file.parent.name for file in folder.glob("[!.]*/*.py")}:
            yield from _modules_in(inner, self._locate(inner))


def locate(module: str) -> Location | None:
    """Finds a module as an import would, without running the packages above it."""
    parent, _, name = module.rpartition(".")
    return _locate_inside(locate(parent), name) if parent else _locate_top_level(name)


def _locate_inside(outer: Location | None, name: str) -> Location | None:
    paths = [f"{folder}/{name}" for folder in (outer.folders if outer else ())]
    for path in paths:
        for stem, folders in ((f"{path}/__init__", (path,)), (path, ())):
            if file := next(filter(os.path.isfile, (stem + end for end in _SUFFIXES)), None):
                return Location(file, folders)
    namespace = tuple(filter(os.path.isdir, paths))
    return Location(None, namespace) if namespace else None


def digest_of(file: str, most_bytes: float = math.inf) -> str | None:
    """Returns what changes when the file's content does, or None if it can't be read.

    A file of more than `most_bytes` counts by its size and time.
    """
    try:
        with Path(file).open("rb") as stream:
            if (status := os.fstat(stream.fileno())).st_size > most_bytes:
                return f"{status.st_size}:{status.st_mtime_ns}"
            return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()
    except OSError:
        return None


def _locate_top_level(name: str) -> Location | None:
    try:
        spec = util.find_spec(name)
    except (ImportError, ValueError):  # a script that was loaded by hand has no spec
        file = getattr(sys.modules.get(name), "__file__", None)
        return Location(file, ()) if file else None
    if archive := getattr(spec and spec.loader, "archive", None):
        return Location(archive, ())
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        return None
    file = spec.origin if spec.has_location else None
    return Location(file, tuple(spec.submodule_search_locations or ()))


def _is_module_name(name: str) -> bool:
    return all(name.split(".")) and "/" not in name


def _modules_in(package: str, location: Location | None) -> Iterator[str]:
    for root in location.folders if location else ():
        for file in files_below(root):
            if file.endswith(_SUFFIXES):
                inside = file[len(root) :].partition(".")[0].removesuffix("/__init__")
                yield package + inside.replace("/", ".")
