"""Turns a trace into one that another machine can hold against what it has.

There the files have other times, and Python lies at another path. So every file counts by its
content, and the interpreter by its version and those of its libraries.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from runner.storage.checksums import checksum_of
from runner.storage.record import Record
from runner.traces.checksum_cache import ChecksumCache
from runner.traces.places import is_environment
from runner.traces.readings import checksum_of_bytes, read_bytes
from runner.traces.trace import (
    ELSEWHERE,
    IS_FOLDER,
    Content,
    Environment,
    Files,
    SourceMachine,
    Trace,
    split,
)

PYTHON_NAME = re.compile(r"python[\d.]*t?")
_SITE = re.compile(r".*/(?:site|dist)-packages/")
_SYSTEM_SITE = re.compile(r"/usr(/local)?/lib")
_STARTING_UP = re.compile(
    r"(.*/)?(bin/python[\d.]*t?(\._pth)?|lib(64)?/python\d+t?\.zip|pyvenv\.cfg|pybuilddir\.txt"
    r"|Modules/Setup\.local|site-packages/_virtualenv\.(py|pth))"
)
"""What Python looks at in order to find itself."""
_LONGEST_SCRIPT = 1 << 16


def portable(trace: Trace, run: Record, is_step: bool) -> Trace:
    """Only a step is ever reused, so only its large files are worth reading for a checksum."""
    if trace.source:
        return trace
    environment = _environment_of(trace, run)
    copy = trace.without_files()
    copy.source = SourceMachine(os.path.expanduser("~"), environment)
    is_dropped: Callable[[str], object] = _STARTING_UP.fullmatch if environment else lambda _: False
    unread: Files[Content] = Files()
    parts = (copy.read, trace.read), (copy.written, trace.written), (unread, Files.of(trace.unread))
    for part, files in parts:
        for folder, contents in files.folders():
            kept = {n: c for n, c in contents.items() if not is_dropped(folder + n)}
            if environment and part is copy.read:
                _take_installed(trace, environment, folder, kept)
            for name, content in _by_content(trace, run, folder, kept, is_step):
                part.add(folder, name, content)
    copy.unread = {name: each for name, each in unread if not _is_installed(name, environment)}
    on_the_way = _folders_on_the_way(trace, run, environment)
    for name, found in trace.looked_up:
        is_on_the_way = found == IS_FOLDER and name in on_the_way
        if not (is_dropped(name) or is_on_the_way or _is_installed(name, environment)):
            copy.looked_up.add(*split(name), found)
    copy.links = {name: target for name, target in trace.links.items() if not is_dropped(name)}
    if environment:
        folders = {environment.programs, *environment.sites}
        copy.listings = {k: v for k, v in trace.listings.items() if k not in folders}
        copy.libraries = {"": trace.versions}
        copy.programs = {k: v for k, v in trace.programs.items() if k != environment.started_by}
    return copy


def placeless_checksum(path: str, root: str, programs: str) -> str | None:
    """Returns the checksum of a script into which an installer has written these folders' paths."""
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LONGEST_SCRIPT:
            data = read_bytes(path).replace(os.fsencode(programs), b"\0programs")
            return checksum_of_bytes(data.replace(os.fsencode(root), b"\0project"))
    return None


def _environment_of(trace: Trace, run: Record) -> Environment | None:
    """Returns the Python that the run used; None unless it was exactly one."""
    read = [(folder, [*files]) for folder, files in trace.read.folders()]
    started = {
        f for f, names in read if f.endswith("bin/") and any(map(PYTHON_NAME.fullmatch, names))
    }
    for folder, _ in map(split, trace.programs.values()):  # as `torchrun` starts the one beside it
        if any(site.startswith(f"{folder.removesuffix('bin/')}lib") for site in trace.libraries):
            started |= {folder} if _is_bin_of_an_environment(trace, folder) else set()
    on_path = {
        split(path)[0] for name, path in trace.programs.items() if PYTHON_NAME.fullmatch(name)
    }
    versions = trace.versions
    python = versions.get("python") or run.versions.get("python")
    agrees = all(each.items() <= versions.items() for each in trace.libraries.values())
    if len(started) > 1 or len(on_path) > 1 or not (python and agrees):
        return None
    programs = next(iter(started), "")
    # The system's Python isn't in a trace, so only PATH and its libraries show that it ran too.
    others = [folder for folder in on_path - started if not folder.endswith("/shims/")]
    if programs and (others or any(map(_SYSTEM_SITE.match, trace.libraries))):
        return None
    started_by = None
    if run.program and run.program["kind"] == "command":
        folders = {programs, *on_path}
        names = (name for name, path in trace.programs.items() if split(path)[0] in folders)
        ranked = sorted(names, key=lambda name: not PYTHON_NAME.fullmatch(name))
        in_project = programs and not programs.startswith(("/", "../")) and f"{programs}python"
        if not (started_by := next(iter(ranked), in_project or None)):
            return None
    folders = {*trace.libraries, *trace.no_modules, *(folder for folder, _ in read)}
    sites = sorted({found[0] for found in map(_SITE.match, folders) if found})
    if not _is_bin_of_an_environment(trace, programs):
        programs = ""  # Such as ~/bin, which has other things too.
    return Environment(python, started_by, programs, sites)


def _is_installed(name: str, environment: Environment | None) -> bool:
    return environment is not None and name in environment.installed


def _is_bin_of_an_environment(trace: Trace, programs: str) -> bool:
    top = os.path.normpath(os.path.join(trace.root, programs, ".."))
    return programs.endswith("bin/") and is_environment(top)


def _take_installed(
    trace: Trace, environment: Environment, folder: str, contents: dict[str, Content]
) -> None:
    """Moves out the scripts and `.pth` files, which spell out where they were installed."""
    if not (folder and folder in (environment.programs, *environment.sites)):
        return
    programs = os.path.join(trace.root, environment.programs or "\0")
    for name, content in list(contents.items()):
        path = os.path.join(trace.root, folder, name)
        found = placeless_checksum(path, trace.root, programs)
        if found and checksum_of(path) == content[3]:
            environment.installed[folder + name] = found
            del contents[name]


def _by_content(
    trace: Trace, run: Record, folder: str, contents: dict[str, Content], is_step: bool
) -> Iterator[tuple[str, Content]]:
    """Sums the files that counted by their time. One that has changed since will never hold."""
    path = os.path.join(trace.root, folder, "")
    with ChecksumCache(run.path.parents[1], path) as cache:
        for name, (size, mtime_ns, _, checksum) in contents.items():
            if checksum is None and is_step:
                with suppress(OSError):
                    status = os.stat(path + name)
                    if (status.st_size, status.st_mtime_ns) == (size, mtime_ns):
                        checksum = cache.checksum(name, status)
            is_unknown = checksum is None and is_step
            yield name, (size, ELSEWHERE if is_unknown else mtime_ns, ELSEWHERE, checksum)


def _folders_on_the_way(trace: Trace, run: Record, environment: Environment | None) -> set[str]:
    """Returns the folders that are only looked at on the way to Python or to another run."""
    ends = [each["path"] for given in run.inputs.values() for each in given["runs"]]
    if environment:
        pythons = filter(_STARTING_UP.fullmatch, chain(*trace.links.items()))
        ends += [*pythons, *(f"{each}x" for each in (environment.programs, *environment.sites))]
    folders = {str(above) for end in ends for above in Path(trace.root, end).parents}
    return folders | {os.path.relpath(each, trace.root) for each in folders}
