"""Units' traces. A unit counts all that its worker has read, other than units' declared files.

    TASK/v0007/.units/traces/NAME

Each trace holds only what was new in its worker, and names the one before it. So a worker's
thousandth unit costs no more than its first. NAME is the trace's checksum.
"""

import logging
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import util
from itertools import filterfalse
from pathlib import Path

import xxhash

from runner.errors import Failed
from runner.modules import is_installed
from runner.observer import accesses, watcher
from runner.observer.accesses import Access
from runner.observer.region import observing
from runner.secrets import Secrets
from runner.storage.directory import scratch_of
from runner.storage.files import link_or_copy
from runner.storage.stats import Stat, has_changed, stat_of
from runner.traces.contents import MOST_SMALL_FILES_FOR_REUSE
from runner.traces.observation import Accesses, take_in
from runner.traces.places import Kind, Places, project_root
from runner.traces.state import CurrentState
from runner.traces.trace import Trace
from runner.traces.tracer import Tracer

_FIRST = "first-"
"""Begins the name of a trace that has none before it."""
_LOOKS = (accesses.PRESENT, accesses.MISSING)
_BIN = Path(sys.executable).resolve().parent
_PYTHON = (f"{Path(sys.executable).parent}/python", f"{_BIN}/python", f"{_BIN}/Modules/")


class WorkerTrace:
    """What this process has read. Start it before any of the task's code is imported."""

    def __init__(self, observe: bool, is_driver: bool) -> None:
        self._accesses = Accesses.of_this_process(observe, may_attach=not is_driver)
        if not is_driver:
            os.environ.update(observing(self._accesses.region, observe))
        watcher.note_loaded_modules()
        self._lock = threading.Lock()
        self._tracer: Tracer | None = None
        self._chain: dict[str, Trace] = {}
        self._run, self._anchor = Path(), ""
        self._modules: dict[str, Access] = {}

    def begin(self, run: Path, module: str, to_project: str, started_ns: int) -> None:
        """Takes in the imports. `to_project` leads from a module's folder to its project's."""
        with self._lock:
            if self._tracer is None:
                folder = Path(getattr(sys.modules[module], "__file__", None) or "").resolve().parent
                places = Places(folder / to_project, run.parents[1], beside_runner=True)
                self._anchor, self._tracer = module, Tracer(places, is_in_process=True)
                self._tracer.contents.most_small_files = MOST_SMALL_FILES_FOR_REUSE
                self._tracer.writes.count_for_reuse = False
            self._tracer.started_ns = started_ns
            if run != self._run:
                self._check_modules(m for m in self._modules.values() if _is_outdated(m))
                self._tracer.places.add_own([run])
                self._run = run
                for name, trace in self._chain.items():
                    self._write(name, trace)
            self._take_in(filterfalse(_is_pythons_own, self._accesses.drain()))

    def end(self, files: set[str], paths: Iterable[str], has_failed: bool) -> str | None:
        """Takes in what a unit did, and returns its trace's name; None if it can't be relied on."""
        if (tracer := self._tracer) is None:
            return None
        declared = (*(f"{path}/" for path in paths), f"{scratch_of(self._run)}/")
        project = f"{tracer.places.root}/"

        def counts(access: Access) -> bool:
            path = os.path.normpath(access.path) if "/." in access.path else access.path
            if path in files or f"{path}/".startswith(declared) or _is_pythons_own(access):
                return False
            if access.kind in _LOOKS and has_failed:  # such as for what made it fail
                return False
            is_project = bool(access.is_relative or path.startswith(project))
            return access.kind != accesses.PRESENT or is_project

        with self._lock:
            watcher.note(watcher.PROBE)
            self._accesses.forget()
            self._take_in(filter(counts, self._accesses.drain()))
            return None if tracer.trace.doubt else next(reversed(self._chain), None)

    def _take_in(self, seen: Iterable[Access]) -> None:
        tracer = self._tracer
        assert tracer
        if not (seen := list(seen)):
            return
        take_in(tracer, self._accesses, seen)
        loaded = [each for each in seen if each.kind == accesses.IMPORTED and self._is_code(each)]
        self._modules |= {each.path: each for each in loaded if each.path not in self._modules}
        trace = tracer.cut()
        previous = next(reversed(self._chain), None)
        before = self._chain[previous].unobserved if previous else []
        if trace.text() != Trace(root=trace.root, unobserved=before).text():
            trace.anchor, trace.previous = self._anchor, previous
            name = _FIRST * (not previous) + xxhash.xxh3_128_hexdigest(b"".join(trace.text()))
            self._write(name, trace)
            self._chain[name] = trace
        self._check_modules(each for each in loaded if tracer.is_after_start(each.ctime_ns))

    def _is_code(self, access: Access) -> bool:
        assert self._tracer
        folder, name = os.path.split(access.path)
        place = self._tracer.places.of(folder)
        return place.kind is Kind.ORDINARY and not self._tracer.writes.made(place, name)

    def _check_modules(self, others: Iterable[Access]) -> None:
        """Fails for any of these modules, of which the run's other workers have other code."""
        for module in others:
            raise Failed(f"{module.path} changed during the run; run the command again")

    def _write(self, name: str, trace: Trace) -> None:
        (folder := _folder_of(self._run)).mkdir(exist_ok=True)
        if not (folder / name).exists():
            trace.write(folder / name, Secrets())


@cache
def worker_trace(observe: bool, is_driver: bool, _pid: int) -> WorkerTrace:
    return WorkerTrace(observe, is_driver)


class UnitTraces:
    """The driver's side: checks earlier units' traces, and brings them into its run."""

    def __init__(self, run: Path, log: logging.Logger) -> None:
        self._run, self._log = run, log
        self._verdicts: dict[str, bool] = {}
        self._states: dict[str, CurrentState] = {}
        self._used: set[str] = set()

    def holds(self, run: Path, last: str | None) -> bool:
        """Says whether a trace of that run, and all before it, still hold. If so, ours has them."""
        chain, name = [], last
        while name is not None and name not in self._verdicts:
            if not (trace := _load(run, name)):
                return False
            chain.append((name, trace))
            name = trace.previous
        holds = name is None or self._verdicts[name]
        for name, trace in reversed(chain):
            if holds and (change := next(self._state_for(trace).changes(trace), None)):
                self._log.debug("units of %s aren't reused: %s", run.name, change)
                holds = False
            if holds and not self._adopt(run, name):
                return False
            self._verdicts[name] = holds
        return holds and last is not None

    def may_hold(self, run: Path) -> bool:
        """Says whether any worker of a run began with what a worker would begin with now."""
        return any(self.holds(run, file.name) for file in _folder_of(run).glob(f"{_FIRST}*"))

    def newly_used(self, last: str | None) -> Iterator[tuple[Trace, CurrentState]]:
        """Yields those of a unit's traces that no earlier unit of this call had."""
        while last is not None and last not in self._used and (trace := _load(self._run, last)):
            self._used.add(last)
            yield trace, self._state_for(trace)
            last = trace.previous

    def _state_for(self, trace: Trace) -> CurrentState:
        if trace.anchor not in self._states:
            places = Places(project_of(trace.anchor), self._run.parents[1], beside_runner=True)
            self._states[trace.anchor] = CurrentState(places)
        return self._states[trace.anchor]

    def _adopt(self, run: Path, name: str) -> bool:
        _folder_of(self._run).mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            with suppress(FileExistsError):
                link_or_copy(_folder_of(run) / name, _folder_of(self._run) / name)
            return True
        return False


def project_of(module: str) -> Path:
    """Returns the folder of a module's project. An installed package is a project by itself."""
    with suppress(ImportError, ValueError):
        if spec := util.find_spec(module.partition(".")[0]):
            package = next(iter(spec.submodule_search_locations or ()), None)
            top = Path(package or spec.origin or "")
            return top if is_installed(str(top)) else project_root(top.parent)
    return project_root(Path.cwd())


def _is_pythons_own(access: Access) -> bool:
    """Says whether this is a look at the interpreter, as `sysconfig` takes when it is imported."""
    return access.kind in _LOOKS and access.path.startswith(_PYTHON)


def _is_outdated(module: Access) -> bool:
    return has_changed(Stat(module.size, module.mtime_ns), stat_of(module.path))


def _folder_of(run: Path) -> Path:
    return run / ".units/traces"


def _load(run: Path, name: str) -> Trace | None:
    return Trace.load(_folder_of(run) / name) if "/" not in name else None
