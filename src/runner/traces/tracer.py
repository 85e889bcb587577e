"""Turns accesses into a trace. It takes each file as it is opened, while the code runs on."""

import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from runner.libraries.installed import Site
from runner.observer import accesses
from runner.observer.accesses import Access
from runner.observer.fallback import access_now
from runner.storage.record import Record
from runner.traces import sources
from runner.traces.contents import Contents, content_of
from runner.traces.places import Kind, Place, Places
from runner.traces.programs import Programs
from runner.traces.readings import SMALL_FILE_BYTES, Readings, modules_in, variable_digest
from runner.traces.trace import ABSENT, IS_FOLDER, Trace
from runner.traces.writes import Writes

_MOST_LINKS = 10_000
_MOST_UNREAD = 10_000
"""Past so many, a file that was only looked up counts by its size alone."""
_MOST_REMEMBERED = 200_000
"""Past so many accesses, one file that is spelt in two ways may be in the trace twice."""
_SET_FOR_THE_RUN = re.compile(
    r"(RUNNER|SLURMD?|SUBMITIT|TORCHELASTIC|OMPI|PMIX?|MASTER|RAY|MALLOC)_.*"
    r"|((LOCAL|GROUP|ROLE|NODE)_)?(RANK|WORLD_SIZE)|CUDA_(VISIBLE_DEVICES|DEVICE_ORDER)"
    r"|(OMP|MKL|OPENBLAS)_NUM_THREADS|LD_PRELOAD|ASAN_OPTIONS|PYTHONUNBUFFERED"
)
_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[\w.-]+\.pyc$")
_WRITES = (accesses.WRITTEN, accesses.APPENDED, accesses.CREATED, accesses.DELETED)
_STARTS = (accesses.STARTING, accesses.EXECUTED, accesses.UNOBSERVED)
_COUNTED = (Kind.ORDINARY, Kind.CACHE)


class Tracer:
    def __init__(
        self, places: Places, started_ns: int | None = None, is_in_process: bool = False
    ) -> None:
        """It `is_in_process` if it traces the process that it runs in."""
        self.places, self.readings, self.programs = places, Readings(places), Programs()
        self.started_ns = started_ns or time.time_ns()
        self.writes = Writes(places, self.readings)
        self.trace = Trace(root=places.root)
        """What has been taken in so far."""
        self.contents = Contents(self.readings)
        self.runs: dict[Path, Record] = {}
        """The other runs that a file was read in."""
        self.on_own: Callable[[Access], None] = lambda _: None
        """Hears of each access to the run's own files."""
        self.count = 0
        self._is_in_process, self._modules = is_in_process, set[str]()
        if is_in_process:
            self.programs.direct.add(sys.executable)
        self._environment, self._cwd = dict(os.environ), os.getcwd()
        self._seen: set[int] = set()
        self._sites: dict[str, Site] = {}
        self._listed: dict[str, tuple[Place, int]] = {}
        self._unread: dict[str, tuple[Access, Place, str]] = {}

    def add(self, seen: Iterable[Access]) -> None:
        for access in seen:
            self.count += 1
            if access.kind == accesses.VARIABLE:
                self._add_variable(access.path)
            elif access.kind == accesses.DOUBT:
                self.doubt(access.path)
            elif access.kind in _STARTS:
                self._add_start(access)
            else:
                self._add_path(access)

    def declare(self, access: Access) -> None:
        """Takes in an access that counts wherever its path lies."""
        folder, name = os.path.split(access.path.rstrip("/"))
        place = replace(self.places.of(folder), kind=Kind.ORDINARY, site="")
        if access.kind == accesses.LISTED:
            self._add_listing(access, self.places.of(access.path))
        elif "/__pycache__/" not in access.path:
            self._add_file(access, place, name)

    def doubt(self, reason: str) -> None:
        self.trace.doubt = self.trace.doubt or reason

    def is_after_start(self, ctime_ns: int) -> bool:
        # A time in the future comes from a file server's clock.
        return self.started_ns < ctime_ns <= time.time_ns()

    def add_python(self) -> None:
        """Counts the version of runner's own interpreter."""
        self.trace.libraries.setdefault("", {})["python"] = platform.python_version()

    def cut(self) -> Trace:
        """Returns the trace so far, and starts another that has only what is new."""
        trace = self.trace
        for name in self.writes.settle(trace):
            self.doubt(f"{name} changed after it was read")
        self._settle_unread()
        trace.links = {k: v for k, v in trace.links.items() if not self._is_own_link(k)}
        for name, (place, mtime_ns) in self._listed.items():
            self._settle_listing(name, place, mtime_ns)
        for folder, names in trace.no_modules.items():
            # Such as a folder of scripts that has the name of a library.
            there = modules_in(path := self.places.path_of(folder), names).items()
            old = {name for name, entry in there if not self._is_new(os.path.join(path, entry))}
            trace.no_modules[folder] = sorted({*names} - old)
            for name in old:
                if not os.path.exists(os.path.join(path, name, "__init__.py")):
                    trace.looked_up.add(f"{folder}{name}/", "__init__.py", ABSENT)
        for name, module in list(sys.modules.items()) if self._modules else ():
            if "." not in name and (file := getattr(module, "__dict__", {}).get("__file__")):
                trace.modules |= {name: self.places.name_of(file)} if file in self._modules else {}
        self._modules.clear()
        trace.unobserved = list(map(self.places.name_of, self.programs.unobserved()))
        self.trace, self._listed = Trace(root=trace.root, doubt=trace.doubt), {}
        return trace

    def _add_variable(self, name: str) -> None:
        if not _SET_FOR_THE_RUN.fullmatch(name) and self._is_first(name):
            self.trace.variables[name] = variable_digest(name, self._environment)

    def _add_start(self, access: Access) -> None:
        if (found := self.programs.add(access)) and self._is_first(found, "PATH"):
            self.trace.programs[os.path.basename(found)] = self.places.name_of(found)
        if access.type == accesses.FILE:
            self._add_path(access._replace(kind=accesses.READ), is_program=True)

    def _add_path(self, access: Access, is_program: bool = False) -> None:
        kind, (folder, _, name) = access.kind, access.path.rpartition("/")
        if name in ("", ".", ".."):
            folder, name = os.path.split(self.places.of(access.path).path[:-1] or "/")
        if kind in _WRITES:
            self.writes.folders.add(self.places.of(folder).path)
        if "/__pycache__" in access.path:
            self._add_bytecode(access)
            return
        place = self.places.of(folder, access.is_relative)
        if place.kind is Kind.OWN:
            self.on_own(access)
        elif place.has_login(name):
            return
        elif not (place.kind is Kind.SITE and self._add_library(access, place, name)):
            self._add_file(access, place, name, is_program)

    def _add_file(self, access: Access, place: Place, name: str, is_program: bool = False) -> None:
        if (kind := access.kind) in _WRITES:
            self.writes.add(access, place, name)
        elif kind in (accesses.NO_MODULE, accesses.LISTED, accesses.GLOBBED):
            self._add_search(access, place, name)
        elif (place.kind in _COUNTED or place.site) and not self.writes.made(place, name):
            if kind == accesses.IMPORTED and self._is_in_process:
                self._modules.add(access.path)
            if kind in (accesses.PRESENT, accesses.MISSING) or access.type != accesses.FILE:
                self._add_lookup(access, place, name)
            elif self._is_first(place.name, name, access.size, access.mtime_ns):
                self._add_read(access, place, name, is_program)

    def _add_bytecode(self, access: Access) -> None:
        """Counts its source instead, which Python needn't open."""
        if access.kind in (accesses.READ, accesses.LOADED) and _BYTECODE.search(access.path):
            self._add_path(access_now(accesses.LOADED, _BYTECODE.sub(r"/\1.py", access.path)))

    def _add_library(self, access: Access, place: Place, name: str) -> bool:
        """Counts the libraries that installed a file. Returns False if it must count by itself."""
        inside = place.inside + name
        top = inside.partition("/")[0]
        if access.kind == accesses.NO_MODULE or top.endswith(".pth") or top[:12] == "__editable__":
            return False
        is_loaded = access.kind in (accesses.READ, accesses.LOADED) and access.type == accesses.FILE
        if access.kind != accesses.LIBRARY and (not is_loaded or top.endswith("-info")):
            return True
        if (site := self._sites.get(place.site)) is None:
            self._sites[place.site] = site = Site(place.site)
        for library in (owners := site.owners(inside)):
            if self._is_first(place.site, library):
                is_ours = place.site in self.places.import_path
                folder = "" if is_ours else self.places.of(place.site).name
                self.trace.libraries.setdefault(folder, {})[library] = site.version(library)
        return bool(owners)

    def _add_search(self, access: Access, place: Place, name: str) -> None:
        if access.kind == accesses.NO_MODULE:
            is_ours = self.writes.made(place, name) or place.kind not in (Kind.ORDINARY, Kind.SITE)
            if not is_ours and self._is_first(place.name, name, "module"):
                self.trace.no_modules.setdefault(place.name, []).append(name)
        elif access.kind == accesses.GLOBBED:
            if place.kind is Kind.ORDINARY and not self.writes.made(place, name):
                self.trace.patterns[place.name + name] = self.readings.matches(place.path + name)
                self._note_cwd(access, place)
        else:
            listed = self.places.of(place.path + name, access.is_relative)
            if listed.kind is Kind.ORDINARY and listed.temporary != "":
                self._add_listing(access, listed)

    def _add_listing(self, access: Access, place: Place) -> None:
        if not self.writes.made(place, "") and self._is_first(place.name, access.mtime_ns):
            self._listed.setdefault(place.name, (place, access.mtime_ns))
            self.trace.listings[place.name] = self.readings.listing(place.path)
            self._note_cwd(access, place)

    def _add_lookup(self, access: Access, place: Place, name: str) -> None:
        path = place.path + name
        if place.kind is not Kind.ORDINARY or name.endswith(".lock") or access.type == "o":
            return
        found = access.size if access.type == accesses.FILE else ABSENT
        if access.type == accesses.FOLDER:
            found, is_above = IS_FOLDER, f"{self.places.root}/".startswith(f"{path}/")
            is_runners = name[:1] == "." and self.places.is_kept_by_runner(path)
            if is_above or is_runners or self.places.of(path).kind is not Kind.ORDINARY:
                return
        if self._is_first(place.name, name, found):
            self.trace.looked_up.add(place.name, name, found)
            is_read = hash((place.name, name, access.size, access.mtime_ns)) in self._seen
            if found >= 0 and not is_read and len(self._unread) < _MOST_UNREAD:
                self._unread[place.name + name] = access, place, name
            # The code may follow it by itself, and then read what it led to under another name.
            if len(self.trace.links) < _MOST_LINKS and os.path.islink(path):
                self.trace.links[place.name + name] = self.places.name_of(os.path.realpath(path))
            # An import looks at its module and the folders above it, wherever the code was started.
            is_import = self._is_in_process and (found == IS_FOLDER or name.endswith(".py"))
            if access.is_relative or not is_import:
                self._note_cwd(access, place)

    def _add_read(self, access: Access, place: Place, name: str, is_program: bool) -> None:
        path, checksum = place.path + name, None
        is_code = place.is_project and (is_program or sources.is_source(name))
        is_small = (
            access.size <= SMALL_FILE_BYTES if is_code else self.contents.admit(access, place)
        )
        folder, real_name = place.path, name
        if (is_small or access.size > SMALL_FILE_BYTES) and os.path.islink(path):
            folder, real_name = os.path.split(os.path.realpath(path))
        if found := self.readings.run_at(folder):
            self.runs[found.record.path] = found.record
        elif access.kind == accesses.LOADED and place.kind is not Kind.CACHE and self._is_new(path):
            self.doubt(f"{place.name}{name} changed after it was read")
        if is_small or (found and found.inside + real_name in found.manifest):
            checksum = self.contents.checksum(access, place, name, is_code, is_program)
        self.trace.read.add(place.name, name, content_of(access, checksum))
        self._unread.pop(place.name + name, None)
        self.trace.looked_up.drop_recent(place.name, name)
        if access.is_relative or not (name.endswith(".py") or access.kind == accesses.LOADED):
            self._note_cwd(access, place)

    def _settle_unread(self) -> None:
        """Counts a file that was only looked up by its content, as `make` goes by its time."""
        for name, (access, place, last) in self._unread.items():
            if not self.writes.touched(place.path + last):
                is_small = self.contents.admit(access, place)
                checksum = self.contents.checksum(access, place, last, False) if is_small else None
                self.trace.unread[name] = content_of(access, checksum)
        self._unread.clear()

    def _settle_listing(self, name: str, place: Place, mtime_ns: int) -> None:
        """Counts a folder as the run left it, unless another has changed it too."""
        now = access_now(accesses.LISTED, place.path)
        if now.mtime_ns == mtime_ns:
            return
        if now.size < 0 and self.writes.touched(place.path[:-1]):
            del self.trace.listings[name]
            return
        entries = (place.path + each for each in self.readings.names_in(place.path) or ())
        bytecode = access_now(accesses.PRESENT, f"{place.path}__pycache__")
        is_explained = (
            place.path in self.writes.folders
            or self.places.is_kept_by_runner(f"{place.path}x")
            or self.is_after_start(bytecode.ctime_ns)  # another worker may have made the folder
        )
        if is_explained and not any(map(self._is_new, entries)):
            self.trace.listings[name] = self.readings.listing(place.path)
        else:
            self.doubt(f"the folder {name or '.'} changed after it was listed")

    def _is_own_link(self, name: str) -> bool:
        return self.writes.touched(os.path.normpath(self.places.path_of(name)))

    def _is_new(self, path: str) -> bool:
        """Says whether something other than the run has changed a file since the run began."""
        is_after = self.is_after_start(access_now(accesses.PRESENT, path).ctime_ns)
        return is_after and not self.writes.touched(path)

    def _note_cwd(self, access: Access, place: Place) -> None:
        if self.trace.cwd is None and (access.is_relative or place.path.startswith(self._cwd)):
            self.trace.cwd = self.places.of(self._cwd).name

    def _is_first(self, *fact: object) -> bool:
        if (key := hash(fact)) in self._seen:
            return False
        if len(self._seen) < _MOST_REMEMBERED or len(fact) < 3:
            self._seen.add(key)
        return True
