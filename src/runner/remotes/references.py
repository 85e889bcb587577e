"""Finds the runs that a record refers to, and rewrites those references for another root."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from runner.errors import Refused
from runner.remotes.layout import REFERENCE, Reference, RunAddress, Stored, names_in
from runner.storage.lineage import BASELINES
from runner.storage.pulled import Pulled
from runner.storage.record import Record
from runner.storage.store import Store, load
from runner.storage.sweep import Sweep

_VERSION = re.compile(r"/v[0-9]{4,}(?:\.(?:[0-9a-f]{16}|gone))?(?![\w-]|\.\w)")
_BEFORE_A_PATH = re.compile(r"[^\w./~}-]")
_LONGEST_PATH = 4096


class ReferenceRole(Enum):
    SOURCE = auto()
    """It travels wherever the run does."""
    BASELINE = auto()
    """It travels with a run that is named. Its own doesn't, or a gate would pull all history."""
    SWEEP = auto()
    """The sweep that a run is one job of stays behind."""


@dataclass(frozen=True)
class Referent:
    """What a record means by a name."""

    name: str
    path: str | None
    """Where that run was, if the record says."""
    stored: Stored | None
    """None if it isn't there."""
    role: ReferenceRole

    @property
    def mark(self) -> str | None:
        if self.stored:
            return RunAddress.of(self.stored).mark
        return found[3] if (found := REFERENCE.fullmatch(self.name)) else None


def referents_of(stored: Stored) -> list[Referent]:
    """Returns those in other roots first, so that a bare name comes to mean the one in its own."""
    root, roots = stored.path.parents[1], _roots_of(stored)
    foreign: dict[str, Referent] = {}
    own: dict[str, Referent] = {}
    inputs = stored.inputs if isinstance(stored, Record) else {}
    for key in sorted(inputs, key=lambda key: key in BASELINES):
        for name, path in ((each["run"], each["path"]) for each in inputs[key]["runs"]):
            role = ReferenceRole.BASELINE if key in BASELINES else ReferenceRole.SOURCE
            if roots[1:] and path.removesuffix(f"/{name}") not in roots:
                foreign.setdefault(path, Referent(name, path, _read(Path(path)), role))
            else:
                own.setdefault(name, Referent(name, path, _read(root / name), role))
    for name in names_in(stored, with_inputs=False):
        role = (
            ReferenceRole.SWEEP
            if isinstance(stored, Record) and name == stored.sweep
            else ReferenceRole.SOURCE
        )
        own[name] = Referent(
            name, own[name].path if name in own else None, _read(root / name), role
        )
    return [each for each in (*foreign.values(), *own.values()) if REFERENCE.fullmatch(each.name)]


def references_of(stored: Stored, referents: Iterable[Referent], project: str) -> list[Reference]:
    """Returns how it spells each of these, and itself. Its trace's names start from `project`."""
    roots = _roots_of(stored)
    cwd = stored.cwd if isinstance(stored, Sweep) else stored.program and stored.program["cwd"]
    references = []
    for each in [*referents, Referent(stored.name, None, stored, ReferenceRole.SOURCE)]:
        is_own = not each.path or each.path.removesuffix(f"/{each.name}") in roots
        paths = [f"{root}/{each.name}" for root in roots if is_own] + [each.path or ""]
        paths = list(filter(None, paths))
        relative = [os.path.relpath(p, start) for p in paths for start in (cwd, project) if start]
        spellings = [*paths, *relative, *(f"./{path}" for path in relative)]
        references.append(Reference(each.name, each.mark, list(dict.fromkeys(spellings))))
    return references


class Renaming:
    """Takes what another root called runs to what this one does."""

    def __init__(
        self, references: Iterable[Reference], here: Mapping[str, Path], root: Path
    ) -> None:
        """`here` has the directory of each run that is in this `root`, by its mark."""
        self._root = root
        self._names: dict[str, str] = {}
        self._paths: dict[str, str] = {}
        for reference in references:
            task, _, version = reference.name.partition("/")
            # An absent run gets a name that no other run here can ever have.
            absent = f"{version.partition('.')[0]}.{reference.mark or 'gone'}"
            run = here.get(reference.mark or "")
            name = f"{task}/{run.name if run else absent}"
            self._names[reference.name] = name
            self._paths |= dict.fromkeys(reference.paths, name)
        self._root_names = {"..", *(Path(path).parent.parent.name for path in self._paths)}
        self._by_version: dict[str, list[str]] = {}
        for spelling in sorted({*self._paths, *self._names}, key=len, reverse=True):
            self._by_version.setdefault(spelling.rpartition("/")[2], []).append(spelling)

    def name(self, name: str, path: str = "") -> str:
        """Two roots may each have given it a run of one name, which only the path tells apart."""
        return self._paths.get(path) or self._names.get(name, name)

    def path(self, path: str) -> str:
        """Renames a path that starts with a run's directory."""
        return next((new + path[len(old) :] for old, new in self.runs_above(path)), path)

    def runs_above(self, path: str) -> Iterator[tuple[str, str]]:
        """Yields the start of a path that is a run's directory, and that directory here."""
        for found in _VERSION.finditer(path):
            if name := self._paths.get(path[: found.end()]):
                yield path[: found.end()], f"{self._root}/{name}"

    def text(self, text: str, with_paths: bool = True) -> str:
        """Renames each run that a text names, by its path or by its name."""
        parts, done = [], 0
        for found in _VERSION.finditer(text):
            for spelling in self._by_version.get(found[0][1:], ()):
                start = found.end() - len(spelling)
                if start < done or not text.startswith(spelling, start):
                    continue
                before = _BEFORE_A_PATH.split(text[max(0, start - _LONGEST_PATH) : start])[-1]
                if spelling in self._names and self._may_be_root(before):
                    new = self._names[spelling]
                elif with_paths and spelling in self._paths and not before:
                    new = f"{self._root}/{self._paths[spelling]}"
                else:
                    continue
                parts += [text[done:start], new]
                done = found.end()
                break
        return "".join(parts) + text[done:]

    def _may_be_root(self, start: str) -> bool:
        """It may be nothing, a variable, or the root's name from some folder; not `data/`."""
        if not start.endswith("/") or start.startswith("/"):
            return not start
        return start.endswith("}/") or Path(start).name in self._root_names

    def values(self, value: Any) -> Any:
        """Renames in every text of a document, its keys included."""
        if isinstance(value, dict):
            return {self.values(key): self.values(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.values(each) for each in value]
        return self.text(value) if isinstance(value, str) else value


def _roots_of(stored: Stored) -> list[str]:
    """Returns where its root is, and then where it was, as far as the record tells."""
    roots = [str(stored.path.parents[1])]
    if pulled := Pulled.read(stored.path):
        return [*roots, pulled.outputs]
    if isinstance(stored, Sweep):
        with suppress(Refused, StopIteration):
            job = next(job.run for job in stored.jobs if job.run)
            return _roots_of(Store.holding(stored.path).recorded(job))
        return roots
    then = stored.settings.get("runner.outputs") or stored.settings.get("outputs")
    is_known = isinstance(then, str) and then.startswith("/")
    return [*roots, *([str(then), os.path.realpath(str(then))] if is_known else ())]


def _read(directory: Path) -> Stored | None:
    with suppress(Refused):
        return load(directory)
    return None
