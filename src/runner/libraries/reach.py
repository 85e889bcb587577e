"""Works out all that a module's code can reach: project modules, data files and libraries.

Nothing is imported for it. Where the source leaves doubt, more is counted: too much costs time,
and too little gives a stale result.
"""

# ruff: noqa: PTH112, PTH118, PTH120, PTH202, PTH207 (paths are many, and Path is slow)

import glob
import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import machinery, util
from itertools import chain, islice
from pathlib import Path

import xxhash

from runner.libraries.installed import (
    files_below,
    site_at,
    source_fingerprint,
    versions_with_dependencies,
)
from runner.libraries.syntax import Mentions, mentions_in

MAX_DATA_FILES = 1000
"""A folder or pattern that the code names is a dataset, and isn't counted, if it holds more."""
MAX_HASHED_BYTES = 1 << 20
"""A larger file that the code names counts by its size and modification time."""

_RUNNER = "hydra-task-runner"
# All of runner that a unit's bytes can depend on.
_RUNNER_PACKAGES = ("runner.inputs", "runner.units")
_SUFFIXES = (*machinery.EXTENSION_SUFFIXES, ".py", ".pyc")


@dataclass(frozen=True)
class Reach:
    """What some code can reach. No name in it depends on where the project lies."""

    modules: dict[str, str]
    """The digest of each project module, by its name."""
    data: dict[tuple[str, str], str]
    """The digest of each data file, by a top-level module and the path from that one's folder."""
    libraries: dict[str, str]
    """The version of each library."""

    @property
    def parts(self) -> dict[str, str]:
        """Everything that counts, by a name for people, to tell what has changed."""
        return {
            **{f"module {name}": digest for name, digest in self.modules.items()},
            **{f"file {path} of {top}": digest for (top, path), digest in self.data.items()},
            **{f"library {name}": version for name, version in self.libraries.items()},
        }

    @cached_property
    def fingerprint(self) -> str:
        return xxhash.xxh3_128_hexdigest(ascii(sorted(self.parts.items())).encode())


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


def code_fingerprint(*modules: str, declared: Iterable[str] = ()) -> str:
    """Returns the fingerprint of all that these modules' code can reach; see `reach_of`."""
    return reach_of(*modules, declared=declared).fingerprint


def reach_of(*modules: str, declared: Iterable[str] = (), own: str | None = None) -> Reach:
    """Follows the imports of these modules, through the project's code and up to its libraries.

    The package of the module `own`, by default the first, is the project's even where it was
    installed from a wheel. The `declared` libraries count if the code imports by a computed name.
    """
    search = _Search((own or modules[0]).partition(".")[0], list(declared))
    search.follow(modules)
    libraries = versions_with_dependencies(search.libraries, leave_out=_RUNNER)
    libraries["python"] = sysconfig.get_python_version()
    libraries[_RUNNER] = "-".join(source_fingerprint(name)[:12] for name in _RUNNER_PACKAGES)
    return Reach(search.modules, dict(search.data_files()), libraries)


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


def digest_of(file: str, by_time: bool = False) -> str | None:
    """Returns what changes when the file's content does, or None if it can't be read."""
    try:
        with Path(file).open("rb") as stream:
            if by_time:
                status = os.fstat(stream.fileno())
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


class _Search:
    def __init__(self, own: str, declared: list[str]) -> None:
        self.modules: dict[str, str] = {}
        self.libraries: set[str] = set()
        self._own, self._declared = own, declared
        self._sources: dict[str, tuple[str, Mentions]] = {}
        self._project: dict[str, Location | None] = {}
        self._waiting: list[str] = []

    def follow(self, modules: Iterable[str]) -> None:
        self._waiting += modules
        while self._waiting:
            self._visit(self._waiting.pop())

    def data_files(self) -> Iterator[tuple[tuple[str, str], str]]:
        """Yields the name and digest of each data file of the modules that were reached."""
        is_located = any(mentions.locates_itself for _, mentions in self._sources.values())
        files = packaged = {(self._own, file) for file in self._package_data()}
        for module, (source, mentions) in self._sources.items():
            named = _named_files(source, mentions.texts, is_located)
            files = files | {(module.partition(".")[0], file) for file in named}
        for top, file in files:
            by_time = (top, file) not in packaged and os.path.getsize(file) > MAX_HASHED_BYTES
            if (location := self._visit(top)) and (digest := digest_of(file, by_time)):
                yield (top, os.path.relpath(file, location.parent)), digest

    def _visit(self, module: str) -> Location | None:
        """Counts a module and the packages above it. Returns where it lies, if in the project."""
        if module not in self._project:
            parent, _, name = module.rpartition(".")
            location = _locate_inside(self._visit(parent), name) if parent else locate(name)
            self._project[module] = None
            if location and not self._is_library(module, location):
                self._project[module] = location
                self._read(module, location)
        return self._project[module]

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

    def _read(self, module: str, location: Location) -> None:
        if location.file is None or (digest := digest_of(location.file)) is None:
            return
        self.modules[module] = digest
        if not location.file.endswith(".py"):
            return
        package = module if location.folders else module.rpartition(".")[0]
        mentions = mentions_in(Path(location.file).read_bytes(), module, package)
        self._sources[module] = location.file, mentions
        top = module.partition(".")[0]
        self._waiting += filter(_is_module_name, mentions.modules)
        # Such as the "pkg.tool" of `python -m`, of a registry or of a resource.
        named = (text.partition(":")[0] for text in mentions.texts if text.startswith(f"{top}."))
        self._waiting += filter(_is_module_name, named)
        for name in mentions.packages:
            if not name:
                self.libraries.update(self._declared)
                self._waiting += _modules_in(top) if package else _modules_beside(location.file)
            elif self._visit(name):
                self._waiting += _modules_in(name)

    def _package_data(self) -> Iterator[str]:
        """Yields the own package's data files, but for subpackages that the code has no way to.

        It has one by importing a subpackage, naming it, or asking for the folder above it.
        """
        sources = [(f"{os.path.dirname(file)}/", each) for file, each in self._sources.values()]
        reached = {folder for folder, _ in sources}
        located = tuple(folder for folder, mentions in sources if mentions.locates_itself)
        texts = "\n".join(text for _, each in sources if located for text in each.texts)
        words = set(re.split(r"[/.\n]", texts))
        location = self._visit(self._own)
        for root in location.folders if location and location.file else ():
            files = list(files_below(root))
            packages = {f.removesuffix("__init__.py") for f in files if f.endswith("/__init__.py")}
            unreached = tuple(
                package
                for package in packages - reached
                if not package.startswith(located) and package.split("/")[-2] not in words
            )
            yield from (f for f in files if not f.endswith(".py") and not f.startswith(unreached))


def _is_module_name(name: str) -> bool:
    return all(name.split(".")) and "/" not in name


def _modules_in(package: str) -> Iterator[str]:
    location = locate(package)
    for root in location.folders if location else ():
        for file in files_below(root):
            if file.endswith(_SUFFIXES):
                inside = file[len(root) :].partition(".")[0].removesuffix("/__init__")
                yield package + inside.replace("/", ".")


def _modules_beside(script: str) -> Iterator[str]:
    folder = Path(script).parent
    yield from (file.stem for file in folder.glob("*.py"))
    for inner in {file.parent.name for file in folder.glob("[!.]*/*.py")}:
        yield from _modules_in(inner)


def _named_files(source: str, texts: set[str], is_located: bool) -> Iterator[str]:
    """Yields the files that a module's strings name, from its folder or the one above.

    Folders and patterns count only for code that asks where it lies, as most strings are no paths.
    """
    folder = os.path.dirname(source)
    for text in texts:
        if text.startswith(("/dev", "/proc", "/sys")):
            continue
        paths = {os.path.join(base, text) for base in (folder, os.path.dirname(folder))}
        yield from filter(os.path.isfile, paths)
        if not is_located or text.startswith("/"):
            continue
        found = [_unless_dataset(files_below(path)) for path in paths if os.path.isdir(path)]
        if suffix := re.search(r"\.\w+$", text):
            pattern = Path(source).stem + text if text == suffix[0] else text
            found.append(_unless_dataset(glob.iglob(f"{glob.escape(folder)}/{pattern}")))
        yield from filter(os.path.isfile, chain(*found))


def _unless_dataset(files: Iterable[str]) -> list[str]:
    found = list(islice(files, MAX_DATA_FILES + 1))
    return found if len(found) <= MAX_DATA_FILES else []
