"""Installed libraries: their versions, which one holds a module, and what each depends on."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

if TYPE_CHECKING:
    from packaging.requirements import Requirement

DISTRIBUTION = "hydra-task-runner"
METADATA = re.compile(r"(\w[^-]*)-([^-]+).*\.(?:dist|egg)-info")
"""The folder that describes an installed library, and not the `~orch` that a failed pip leaves."""
_ASK_FOR_FACTS = r"import sys; print('\0'.join([sys.version.split()[0]] + sys.path))"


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


def interpreter_facts(python: str) -> tuple[str, list[str]] | None:
    """Returns an interpreter's version and import path, or None if it doesn't tell them."""
    import subprocess

    with suppress(OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        command = [python, "-c", _ASK_FOR_FACTS]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=60)
        version, *path = os.fsdecode(done.stdout.splitlines()[-1]).split("\0")
        return version, list(filter(None, path))
    return None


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
    """A folder of installed libraries, as it is now."""

    def __init__(self, folder: str) -> None:
        self.folders: dict[str, str] = {}
        """Each library's metadata folder, by its canonical name."""
        with suppress(OSError):
            for match in filter(None, map(METADATA.fullmatch, os.listdir(folder))):  # noqa: PTH208
                self.folders[canonical(match[1])] = f"{folder.rstrip('/')}/{match[0]}"
        self._owners: dict[str, list[str]] = {}
        self._listings: dict[str, bytes] = {}

    def version(self, library: str) -> str:
        return version_of(metadata.PathDistribution(Path(self.folders[library])))

    def owners(self, file: str) -> list[str]:
        """Returns the libraries that installed a file, such as "PIL/Image.py"."""
        top, slash, rest = file.partition("/")
        if match := METADATA.fullmatch(top):
            return [name] if (name := canonical(match[1])) in self.folders else []
        owners = self._owning(top + slash, self.folders)
        # Several share a namespace package, such as `google` or `nvidia`.
        inner = f"{top}/{''.join(rest.partition('/')[:2])}"
        return (self._owning(inner, owners) or owners) if owners[1:] else owners

    def _owning(self, start: str, candidates: Iterable[str]) -> list[str]:
        # `metadata.packages_distributions` parses every listing, which takes about a second.
        if start not in self._owners:
            named = [each for each in candidates if each.startswith(canonical(start.rstrip("/")))]
            package = os.fsencode(f"\n{start}__init__.py,")
            owners = [each for each in named if package in self._listing(each)]
            sought = os.fsencode(f"\n{start}")
            self._owners[start] = owners or [c for c in candidates if sought in self._listing(c)]
        return self._owners[start]

    def _listing(self, library: str) -> bytes:
        if library not in self._listings:
            self._listings[library] = b""
            folder = Path(self.folders[library])
            with suppress(OSError):
                if folder.suffix == ".dist-info" and (folder / "RECORD").exists():
                    self._listings[library] = b"\n" + (folder / "RECORD").read_bytes()
                else:
                    names = (folder / "top_level.txt").read_bytes().split()
                    self._listings[library] = b"".join(b"\n%s/\n%s.py" % (n, n) for n in names)
        return self._listings[library]


def _fields(library: metadata.Distribution, name: str) -> list[str]:
    """Returns the values of one field of its metadata, in a tenth of the email parser's time."""
    text = library.read_text("METADATA") or library.read_text("PKG-INFO") or library.read_text("")
    return re.findall(rf"\n{name}: *(.*\S)", "\n" + (text or "").partition("\n\n")[0])


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _is_source(name: str) -> bool:
    return not name.startswith((".", "#", "__pycache__")) and not name.endswith("~")
