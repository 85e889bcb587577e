"""Holds a trace against the files, libraries and variables as they are now."""

import os
import platform
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import util
from itertools import chain
from os.path import realpath
from pathlib import Path

from runner.libraries.installed import Site
from runner.observer import accesses
from runner.observer.watcher import note
from runner.traces.checksum_cache import ChecksumCache
from runner.traces.local_names import without_environment
from runner.traces.places import Kind, Places
from runner.traces.readings import Readings, look_up, modules_in, variable_digest
from runner.traces.trace import ABSENT, ELSEWHERE, Content, Files, Trace

Moves = Mapping[str, str | None]
"""For a name in a trace, the path that has taken its place; None where that isn't known yet."""


class CurrentState:
    """It looks at each folder and library once, so make another after anything may have changed."""

    def __init__(self, places: Places) -> None:
        self.places, self._readings = places, Readings(places)
        self._site, self.listing = cache(Site), cache(self._readings.listing)

    def changes(self, trace: Trace, moves: Moves | None = None) -> Iterator[str]:
        """Yields each way in which the trace no longer holds, as words for a person."""
        where = _Where(self.places, moves or {})
        return chain(
            filter(None, [trace.doubt]),
            self._changed_libraries(trace),
            self.changed_inputs(trace, moves),
            self._changed_files(trace.written, where, ", which it wrote,", {*trace.transient}),
        )

    def changed_inputs(self, trace: Trace, moves: Moves | None = None) -> Iterator[str]:
        """Yields those that are about what it read, other than libraries."""
        trace, where = without_environment(trace, self.places), _Where(self.places, moves or {})
        return chain(
            self._changed_surroundings(trace),
            self._changed_files(trace.read, where, "", set()),
            self._changed_searches(trace, where),
            self._changed_lookups(trace, where),
        )

    def _changed_libraries(self, trace: Trace) -> Iterator[str]:
        for folder, versions in trace.libraries.items():
            for library, earlier in versions.items():
                if (now := self._version(folder, library)) != earlier:
                    yield f"{library} changed from {earlier} to {now}"

    def holds(
        self, folder: str, name: str, content: Content, cache: ChecksumCache | None = None
    ) -> bool | None:
        """Says whether a file is as it was; None if it is gone."""
        size, mtime_ns, ctime_ns, checksum = content
        try:
            status = os.stat(folder + name)
        except OSError:
            return None
        if status.st_size != size or not stat.S_ISREG(status.st_mode):
            return False
        is_untouched = status.st_mtime_ns == mtime_ns
        if checksum is None or (is_untouched and status.st_ctime_ns == ctime_ns):
            return is_untouched
        if cache and ctime_ns == ELSEWHERE and not self._readings.run_at(folder):
            return cache.checksum(name, status) == checksum
        return self._readings.checksum(folder, name, status) == checksum

    def edited(self, trace: Trace) -> Iterator[str]:
        """Yields each file that has been touched since it was opened, even if it is as it was."""
        for name, (size, mtime_ns, ctime_ns, _) in trace.read:
            for path in {self.places.path_of(name), os.path.join(self.places.root, name)}:
                with suppress(OSError):
                    now = os.stat(path)
                    # A new hard link changes that time too.
                    is_moved = ctime_ns not in (0, now.st_ctime_ns) and now.st_nlink == 1
                    if (now.st_size, now.st_mtime_ns) == (size, mtime_ns) and not is_moved:
                        break
            else:
                if self.places.of(os.path.dirname(path)).kind is not Kind.CACHE:
                    yield f"{name} changed after it was read"

    def replay(self, trace: Trace) -> None:
        """Has whatever observes this process count all that a trace rests on."""
        for kind, path in self.accesses_of(trace):
            note(kind, path)

    def accesses_of(self, trace: Trace) -> Iterator[tuple[str, str]]:
        path_of = self.places.path_of
        for kind, paths in {
            accesses.LOADED: (path_of(name) for name, _ in trace.read),
            accesses.PRESENT: (path_of(name) for name, _ in trace.looked_up),
            accesses.LISTED: map(path_of, trace.listings),
            accesses.GLOBBED: map(path_of, trace.patterns),
            accesses.NO_MODULE: (path_of(f + n) for f, ns in trace.no_modules.items() for n in ns),
            accesses.LIBRARY: self._metadata_folders(trace),
            accesses.EXECUTED: map(path_of, trace.programs.values()),
            accesses.UNOBSERVED: map(path_of, trace.unobserved),
            accesses.VARIABLE: trace.variables,
        }.items():
            yield from ((kind, path) for path in paths)

    def _changed_surroundings(self, trace: Trace) -> Iterator[str]:
        places = self.places
        if trace.cwd is not None and trace.cwd != places.of(os.getcwd()).name:
            yield "the current folder changed"
        for name, earlier in trace.variables.items():
            if variable_digest(name, os.environ) != earlier:
                yield f"the variable {name} changed"
        for name, earlier in trace.programs.items():
            if (now := places.name_of(shutil.which(name) or name)) != earlier:
                yield f"{name} on PATH changed from {earlier} to {now}"
        for name, earlier in trace.modules.items():
            with suppress(ImportError, ValueError):
                spec = "." not in name and util.find_spec(name)  # which would import a parent
                if spec and spec.origin and places.name_of(spec.origin) != earlier:
                    yield f"the module {name} is another file"

    def _changed_files(
        self, files: Files[Content], where: "_Where", aside: str, exempt: set[str]
    ) -> Iterator[str]:
        for named, contents in files.folders():
            if not (folder := where(named)):
                continue
            with ChecksumCache(Path(self.places.outputs), folder) as cache:
                for name, content in contents.items():
                    holds = self.holds(folder, name, content, cache)
                    if holds or named + name in exempt:
                        continue
                    if holds is False:
                        is_unknown = content[2] == ELSEWHERE and content[3] is None
                        yield f"{named}{name}{aside} {'may have ' * is_unknown}changed"
                    elif self.places.of(folder).kind is not Kind.CACHE:
                        yield f"{named}{name}{aside} is gone"

    def _changed_searches(self, trace: Trace, where: "_Where") -> Iterator[str]:
        for name, earlier in trace.listings.items():
            if (folder := where(name)) and self.listing(folder) != earlier:
                yield f"the folder {name.rstrip('/') or '.'} changed"
        for name, earlier in trace.patterns.items():
            if (pattern := where(name)) and self._readings.matches(pattern) != earlier:
                yield f"what {name} matches changed"
        for name, modules in trace.no_modules.items():
            for entry in modules_in(folder, modules).values() if (folder := where(name)) else ():
                yield f"{name}{entry} is new"

    def _changed_lookups(self, trace: Trace, where: "_Where") -> Iterator[str]:
        for name, target in trace.links.items():
            link, earlier_target = where(name), where(target)
            if link and earlier_target and realpath(link) != realpath(earlier_target):
                yield f"the link {name} changed"
        for name, earlier in trace.looked_up:
            if (path := where(name)) and (now := look_up(path)) != earlier:
                how = "is new" if earlier == ABSENT else "is gone" if now == ABSENT else "changed"
                yield f"{name} {how}"
        same_size = {n: c for n, c in trace.unread.items() if look_up(where(n) or "") == c[0]}
        yield from self._changed_files(Files.of(same_size), where, "", set())

    def _sites(self, folder: str) -> Iterator[Site]:
        return map(self._site, [self.places.path_of(folder)] if folder else self.places.import_path)

    def _version(self, folder: str, library: str) -> str:
        if (folder, library) == ("", "python"):
            return platform.python_version()
        found = (site.version(library) for site in self._sites(folder) if library in site.folders)
        return next(found, "none")

    def _metadata_folders(self, trace: Trace) -> Iterator[str]:
        for folder, versions in trace.libraries.items():
            for site in self._sites(folder):
                yield from (site.folders[name] for name in versions if name in site.folders)


class _Where:
    """Takes a name in a trace to its path now."""

    def __init__(self, places: Places, moves: Moves) -> None:
        self._places = places
        self._moves = sorted(moves.items(), key=lambda move: -len(move[0]))

    def __call__(self, name: str) -> str | None:
        for old, new in self._moves:
            if f"{name}/".startswith(f"{old}/"):
                return new and new + name.removeprefix(old)
        return self._places.path_of(name)
