"""Installed libraries: their versions, which one holds a module, and what each depends on."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata, util
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

if TYPE_CHECKING:
    from packaging.requirements import Requirement

DISTRIBUTION = "hydra-task-runner"
_NAME = re.compile(r"[\w.-]+")
_EXTRA = re.compile(r"""extra *== *['"]([^'"]+)""")
_DEVELOPMENT_EXTRA = re.compile(r"^(?:all|ci)$|bench|build|check|dev|doc|lint|quality|test|typ")


def version_of(library: metadata.Distribution) -> str:
    """Returns its version, with a commit or fingerprint if its code can change under one number."""
    version = "".join(_fields(library, "Version")[:1])
    origin = json.loads(library.read_text("direct_url.json") or "{}")
    if commit := origin.get("vcs_info", {}).get("commit_id"):
        return f"{version}+commit.{commit[:12]}"
    if "dir_info" not in origin:
        return version
    if not origin["dir_info"].get("editable"):
        lines = (library.read_text("RECORD") or "").splitlines()
        files = sorted(line for line in lines if not re.match(r"\.\./|.*(\.dist-info/|,,$)", line))
        return f"{version}+source.{xxhash.xxh3_128_hexdigest(str(files).encode())[:12]}"
    names = (library.read_text("top_level.txt") or library.name.lower().replace("-", "_")).split()
    sources = [source_fingerprint(name)[:12] for name in names if util.find_spec(name)]
    return "+source.".join([version, *sources])


@cache
def own_version() -> str:
    return "".join(_fields(metadata.distribution(DISTRIBUTION), "Version")[:1])


def requirements_of(library: metadata.Distribution) -> Iterator["Requirement"]:
    """Yields what a library needs here, without its extras."""
    from packaging.requirements import Requirement  # a twelfth of the time of `runner tasks`

    for requirement in map(Requirement, library.requires or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            yield requirement


def source_fingerprint(package: str) -> str:
    """Returns the fingerprint of every file in a package, wherever that is installed."""
    if (spec := util.find_spec(package)) is None:
        raise ModuleNotFoundError(f"No module named {package!r}")
    roots = spec.submodule_search_locations or ()
    files = [(file[len(root) :], file) for root in roots for file in files_below(root)]
    hasher = xxhash.xxh3_128()
    for name, file in sorted(files) if roots else [("", spec.origin or "")]:
        hasher.update(f"{name!a},".encode() + xxhash.xxh3_128_digest(Path(file).read_bytes()))
    return hasher.hexdigest()


def files_below(root: str) -> Iterator[str]:
    """Yields a folder's files, without hidden ones, caches, editors' backups and runs."""
    for folder, folders, names in os.walk(root):
        if {"run.json", "sweep.json"} & {*names} and re.search(r"/v\d{4,}$", folder):
            folders.clear()
            continue
        folders[:] = filter(_is_source, folders)
        yield from (f"{folder}/{name}" for name in names if _is_source(name))


class Site:
    """A folder on `sys.path`, which knows the libraries that were installed into it."""

    def __init__(self, folder: str) -> None:
        # `metadata.packages_distributions` parses every listing, which takes about a second.
        self._listings = []
        is_site = folder.endswith("-packages")  # elsewhere, an egg-info describes a working copy
        for library in metadata.distributions(path=[folder]):
            if listing := library.read_text("RECORD"):
                self._listings.append((library, f"\n{listing}"))
            elif is_site and (names := library.read_text("top_level.txt")):
                self._listings.append((library, "".join(f"\n{n}/\n{n}." for n in names.split())))

    def owners(self, start: str) -> list[str]:
        """Returns the libraries that installed a file whose path begins so, as in "PIL/"."""
        return _names(each for each, listing in self._listings if f"\n{start}" in listing)

    def owners_of_any(self, modules: Iterable[str]) -> dict[str, metadata.Distribution]:
        """Returns the libraries that installed any of these top-level modules, by name."""
        search = re.compile(f"\n(?:{'|'.join(map(re.escape, modules))})[./]").search
        owners = (each for each, listing in self._listings if search(listing))
        return {name: each for each in owners for name in _names([each])}


def site_at(folder: str) -> Site:
    """Returns the folder's libraries, which are read again only after an installation."""
    return _site(folder, Path(folder).stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _site(folder: str, _modified: int) -> Site:
    return Site(folder)


def installed_versions(path: Iterable[str]) -> dict[str, str]:
    """Returns the version number of every library in these folders, by its canonical name."""
    versions: dict[str, str] = {}
    for folder in path:
        with suppress(OSError):
            for entry in os.listdir(folder or "."):  # noqa: PTH208
                if match := re.fullmatch(r"([^-]+)-([^-]+).*\.(?:dist|egg)-info", entry):
                    versions.setdefault(canonical(match[1]), match[2])
    return versions


def versions_with_dependencies(names: Iterable[str], leave_out: str) -> dict[str, str]:
    """Returns the versions of these libraries and of all the installed ones that they need.

    What they can use through an extra counts too, as pandas does pyarrow.
    """
    named = set(map(canonical, names))
    waiting, seen, versions = list(named), {leave_out}, {}
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        with suppress(metadata.PackageNotFoundError):
            library = metadata.distribution(name)
            versions[name] = version_of(library)
            is_wheel = library.read_text("WHEEL")
            for requirement in (
                _fields(library, "Requires-Dist") if is_wheel else library.requires or ()
            ):
                extra = _EXTRA.search(requirement)
                if not extra or (name in named and not _DEVELOPMENT_EXTRA.search(extra[1])):
                    waiting += map(canonical, _NAME.findall(requirement)[:1])
    return versions


def _names(libraries: Iterable[metadata.Distribution]) -> list[str]:
    return [name for library in libraries for name in _fields(library, "Name")]


def _fields(library: metadata.Distribution, name: str) -> list[str]:
    """Returns the values of one field of its metadata, in a tenth of the email parser's time."""
    text = library.read_text("METADATA") or library.read_text("PKG-INFO") or library.read_text("")
    return re.findall(rf"\n{name}: *(.*\S)", "\n" + (text or "").partition("\n\n")[0])


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _is_source(name: str) -> bool:
    return not name.startswith((".", "#", "__pycache__")) and not name.endswith("~")
