"""Says what the names in a trace from another machine mean on this one.

A trace doesn't tell whether `/home/ada/data` was spelt so, or as `~/data`, or from the project's
folder. So it stands for each of these that exists here, and all of them must hold.
"""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import TypeVar

from runner.libraries.installed import Site, interpreter_facts
from runner.traces.places import Kind, Places, is_environment
from runner.traces.portable import PYTHON_NAME, placeless_checksum
from runner.traces.readings import variable_digest
from runner.traces.trace import ABSENT, Environment, SourceMachine, Trace, split

T = TypeVar("T")


def for_reuse(trace: Trace, places: Places, moved: Collection[str], python: str) -> Trace:
    """Returns what a step would have to find here, if it were run now by this interpreter.

    Names in the runs that have `moved` stay as they are.
    """
    if not trace.source:
        return trace
    spelt = {now: then for now, then in trace.source.spelt.items() if now not in moved}
    names = _Names(trace, trace.source, places, moved, spelt)
    if not (environment := trace.source.environment):
        return names.localized()
    if not (facts := interpreter_facts(program := _python_for(environment, places, python))):
        return Trace(doubt="the interpreter changed")
    version, import_path = facts
    if version != environment.python:
        return Trace(doubt=f"python changed from {environment.python} to {version}")
    programs = os.path.join(os.path.dirname(program), "")
    sites = [f"{each}/" for each in import_path if each.endswith("-packages")]
    names.move_environment(environment, [programs], sites)
    local = names.localized()
    local.doubt = local.doubt or next(_changed_libraries(trace, import_path), None)
    for name, checksum in environment.installed.items():
        paths = map(places.path_of, names.of(name))
        if {placeless_checksum(path, places.root, programs) for path in paths} != {checksum}:
            local.doubt = local.doubt or f"{split(name)[1]} changed"
    return local


def without_environment(trace: Trace, places: Places) -> Trace:
    """Returns what a run read other than Python's own files, under its names here."""
    if not trace.source:
        return trace
    names = _Names(trace, trace.source, places, [places.outputs], {})
    if trace.source.environment:
        names.move_environment(trace.source.environment, [], [])
    return names.localized()


def _python_for(environment: Environment, places: Places, python: str) -> str:
    """Returns the interpreter that the step would start. A trace can't name just any program."""
    if (name := environment.started_by) is None:
        return python
    if "/" in name:
        folder = os.path.dirname(os.path.normpath(places.path_of(name)))
        is_ours = folder.startswith(places.path_of("")) and is_environment(f"{folder}/..")
        is_pulled = os.path.realpath(folder).startswith(f"{places.outputs}/")
        return f"{folder}/python" if is_ours and not is_pulled else ""
    if not (found := shutil.which(name)):
        return ""
    is_python = PYTHON_NAME.fullmatch(name)
    return found if is_python else os.path.join(os.path.dirname(found), "python")


def _changed_libraries(trace: Trace, import_path: list[str]) -> Iterator[str]:
    sites = [Site(folder) for folder in import_path]
    for library, earlier in trace.versions.items():
        now = next((site.version(library) for site in sites if library in site.folders), "none")
        if now != earlier and library != "python":
            yield f"{library} changed from {earlier} to {now}"


class _Names:
    def __init__(
        self,
        trace: Trace,
        source: SourceMachine,
        places: Places,
        fixed: Collection[str],
        spelt: dict[str, str],
    ) -> None:
        self._trace, self._places, self._spelt = trace, places, spelt
        self._home = os.path.join(source.home, "")
        self._fixed = tuple(f"{each}/" for each in fixed)
        self._environment: dict[str, list[str]] = {}
        # A link in the project, such as `data`, leads to each user's own copy.
        self._links = {
            f"{target}/": f"{os.path.realpath(places.path_of(name))}/"
            for name, target in trace.links.items()
            if name[:1] != "/" and target[:1] == "/"
        }
        self._folders = cache(self._meanings)

    def move_environment(self, then: Environment, programs: list[str], sites: list[str]) -> None:
        self._environment = dict.fromkeys(then.sites, sites)
        self._environment |= {then.programs: programs} if then.programs else {}

    def localized(self) -> Trace:
        trace, local = self._trace, self._trace.without_files()
        local.source = None
        for part, files in ((local.read, trace.read), (local.written, trace.written)):
            for name, content in files:
                for each in self.of(name):
                    part.add(*split(each), content)
        for name, found in trace.looked_up:
            for each in self._all(name) if found == ABSENT else self.of(name):
                local.looked_up.add(*split(each), found)
        local.listings, local.unread = (
            _moved(trace.listings, self.of),
            _moved(trace.unread, self.of),
        )
        local.patterns = _moved(trace.patterns, self._of_pattern)
        local.no_modules = _moved(trace.no_modules, self._all)
        local.variables = {k: v for k, v in trace.variables.items() if not self._has_moved(k, v)}
        local.transient = [each for name in trace.transient for each in self.of(name)]
        local.links = {
            each: self._target(each, target)
            for name, target in trace.links.items()
            for each in self.of(name)
        }
        local.modules = {k: each for k, v in trace.modules.items() for each in self.of(v)[:1]}
        local.programs = {
            k: each for k, v in trace.programs.items() for each in self._program(k, v)
        }
        by_name = trace.source and trace.source.environment
        local.libraries = {} if by_name else _moved(trace.libraries, self.of)
        return local

    def of(self, name: str) -> list[str]:
        """Returns those of a name's meanings that exist, or else the likeliest."""
        if len(meanings := self._all(name)) < 2:
            return meanings
        there = [each for each in meanings if os.path.lexists(self._places.path_of(each))]
        return there or meanings[:1]

    def _all(self, name: str) -> list[str]:
        if name in self._spelt or f"{name}/" in self._fixed:  # a run's own folder
            return [each.removesuffix("/") for each in self._folders(f"{name}/")]
        folder, last = split(name)
        return [each + last for each in self._folders(folder)]

    def _meanings(self, folder: str) -> list[str]:
        for now, then in self._spelt.items():
            if folder.startswith(f"{now}/"):
                folder = then + folder.removeprefix(now)
                break
        else:
            if folder.startswith(self._fixed):
                return [folder]
        for then, folders in self._environment.items():
            if folder.startswith(then):
                return [self._name(each + folder.removeprefix(then)) for each in folders]
        if folder[:1] != "/":
            return [folder]
        links = self._links.items()
        paths = [now + folder.removeprefix(then) for then, now in links if folder.startswith(then)]
        if self._home != "/" and folder.startswith(self._home):
            paths.append(os.path.expanduser(f"~/{folder.removeprefix(self._home)}"))
            if folder.removeprefix(self._home).startswith("."):  # Nobody uses another's ~/.cache.
                return [self._name(paths[-1])]
        beside = os.path.join(self._places.root, os.path.relpath(folder, self._trace.root))
        paths += [folder, os.path.join(os.path.normpath(beside), "")]
        return list(dict.fromkeys(map(self._name, paths)))

    def _name(self, folder: str) -> str:
        return self._places.of(folder).name

    def _of_pattern(self, pattern: str) -> list[str]:
        start = split(re.split(r"[*?\[{]", pattern)[0])[0]
        return [each + pattern.removeprefix(start) for each in self.of(start)]

    def _has_moved(self, variable: str, digest: str) -> bool:
        """Says whether a variable differs only by where the project and the home are."""
        folders = {os.path.expanduser("~"): self._home[:-1], self._places.root: self._trace.root}
        longest_first = sorted(map(re.escape, folders), key=len, reverse=True)
        start = re.compile(rf"(?<![^:])({'|'.join(longest_first)})(?![^:/])")
        then = start.sub(lambda found: folders[found[1]], os.environ.get(variable, ""))
        return variable_digest(variable, {**os.environ, variable: then}) == digest

    def _target(self, link: str, target: str) -> str:
        """A link out of the project may lead elsewhere, since what was read there must hold."""
        return link if f"{target}/" in self._links else next(iter(self.of(target)), link)

    def _program(self, name: str, path: str) -> list[str]:
        """Which of the system's folders has `sh` differs between machines, and changes nothing."""
        meanings, now = self._all(path), self._places.name_of(shutil.which(name) or name)
        kinds = {self._places.of(self._places.path_of(split(each)[0])).kind for each in (path, now)}
        return [now] if now in meanings or kinds == {Kind.SYSTEM} else meanings[:1]


def _moved(values: dict[str, T], meanings: Callable[[str], list[str]]) -> dict[str, T]:
    return {each: value for name, value in values.items() for each in meanings(name)}
