"""A sweep has one code: the project's sources as they were when it started."""

import os
import re
import shutil
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from runner.execution.git import WorkTree, files_of_work_tree
from runner.execution.snapshot import from_snapshot
from runner.secrets import Secrets
from runner.storage import code_store
from runner.storage.code_store import CODE
from runner.storage.files import link_or_copy
from runner.storage.record import Record
from runner.storage.sweep import Sweep
from runner.sweeps.plan import SweepPlan
from runner.terminal import warn
from runner.traces import sources
from runner.traces.places import Kind, Places, is_environment, project_root
from runner.traces.readings import checksum_of_bytes
from runner.traces.state import CurrentState
from runner.traces.trace import TRACE, Trace, is_same, split

_PATCH = "code.diff"
_IN_A_RUN = re.compile(r"[^/]+/(v\d{4,}|latest)(/|$)")
_MOST_ENTRIES = 1000
"""A folder with more holds data, and isn't searched for code."""


def with_snapshot(sweep: Sweep, plan: SweepPlan, resumes: Sweep | None) -> Sweep:
    """Keeps the sweep's code. Of a plugin's project, that is only its package and its configs."""
    if not plan.code_folders:
        return sweep
    project = project_root(plan.code_folders[0])
    folders = [each for each in plan.code_folders if each.is_relative_to(project)]
    inherited = resumes and _inherit(sweep, resumes, project)
    return inherited or _take(sweep, project, folders or [project], plan.secrets)


def _take(sweep: Sweep, project: Path, folders: list[Path], secrets: Secrets) -> Sweep:
    """Keeps the sources in these folders of a project, the first folder's first."""
    outputs, trace, size = sweep.path.parents[1], Trace(root=str(project)), 0
    for count, name in enumerate(_sources_in(project, folders, outputs)):
        if count >= sources.MAX_SOURCES or size > sources.MAX_TOTAL_BYTES:
            warn(f"{project} has more code than a sweep keeps; don't edit it until the sweep ends")
            break
        with suppress(FileNotFoundError, IsADirectoryError, PermissionError):
            if (status := (project / name).stat()).st_size <= sources.MAX_SOURCE_BYTES:
                data = (project / name).read_bytes()
                content = status.st_size, status.st_mtime_ns, 0, checksum_of_bytes(data)
                trace.read.add(*split(name), content)
                size += len(data)
                if not code_store.has_credential(name, data, secrets):
                    file = sweep.path / CODE / name
                    code_store.keep(outputs, file, data, bool(status.st_mode & 0o100))
    trace.write(sweep.path / TRACE, secrets)
    if not (tree := WorkTree.holding([str(folders[0])], secrets)):
        return sweep
    if patch := tree.diff():
        (sweep.path / _PATCH).write_bytes(patch)
    return replace(sweep, code=tree.state(_PATCH))


def _inherit(sweep: Sweep, earlier: Sweep, project: Path) -> Sweep | None:
    """Gives a sweep the code of the one that it resumes. Returns None if that has kept none."""
    if not (trace := Trace.load(earlier.path / TRACE)):
        return None
    replace(trace, root=str(project)).write(sweep.path / TRACE)
    with suppress(FileNotFoundError):
        link_or_copy(earlier.path / _PATCH, sweep.path / _PATCH)
    if (earlier.path / CODE).is_dir():
        shutil.copytree(earlier.path / CODE, sweep.path / CODE, copy_function=link_or_copy)
    return replace(sweep, code=earlier.code)


class SweepCode:
    def __init__(self, sweep: Path) -> None:
        self._sweep, self._outputs = sweep, sweep.parents[1]
        self._trace = Trace.load(sweep / TRACE) or Trace()
        self.root = self._trace.root
        """Where its project was; empty if it has kept no code."""

    def running(self, project: str | Path = "") -> AbstractContextManager[object]:
        """Has code come from the snapshot meanwhile, unless the project still equals that."""
        project, kept = Path(project or self.root), self._sweep / CODE
        if not (kept.is_dir() and project.is_dir()):
            return nullcontext()
        state = CurrentState(Places(project, self._outputs))
        for name, content in self._trace.read:
            if not state.holds(f"{project}/", name, content) and (kept / name).exists():
                return from_snapshot([kept], project, self._sweep)
        return nullcontext()

    def other_code(self, run: Record) -> list[str]:
        """Returns the sources that a job read in another form than the sweep began with."""
        if not self._trace.root:
            return []
        kept, found = dict(self._trace.read), []
        taken_ns = (self._sweep / TRACE).stat().st_mtime_ns
        for trace in filter(None, map(Trace.of, _with_steps(run))):
            places = Places(Path(trace.root), self._outputs)
            results = {self._name(trace, name) for name, _ in trace.written}
            self._give_up(name for name in results if name.endswith(".json") and name in kept)
            for name, content in ((n, c) for n, c in trace.read if sources.is_source(n)):
                if (own := self._name(trace, name)) in kept:
                    is_data = name.endswith(".json") and not (self._sweep / CODE / own).exists()
                    is_other = not (is_data or is_same(kept[own], content))
                else:
                    is_other = content[1] > taken_ns and _is_hand_written(places, name)
                found += [own] * is_other
        return list(dict.fromkeys(found))

    def _name(self, trace: Trace, name: str) -> str:
        return str(Path(trace.root, name)).removeprefix(f"{self._trace.root}/")

    def _give_up(self, names: Iterable[str]) -> None:
        """Takes files out of the snapshot that prove to be the jobs' results."""
        for name in names:
            (self._sweep / CODE / name).unlink(missing_ok=True)


def _is_hand_written(places: Places, name: str) -> bool:
    path = os.path.normpath(places.path_of(name))
    is_result = name.endswith(".json") or _is_output(path, places.outputs, places.root)
    return not is_result and places.of(os.path.dirname(path)).kind is Kind.ORDINARY  # noqa: PTH120


def _is_output(path: str | Path, outputs: str | Path, project: str | Path) -> bool:
    """Says whether a path is the outputs root's. With `outputs=.`, only what lies in a run is."""
    if not Path(path).is_relative_to(outputs):
        return False
    is_shared = Path(project).is_relative_to(outputs)
    return not is_shared or bool(_IN_A_RUN.match(os.path.relpath(path, outputs)))


def _with_steps(run: Record) -> Iterator[Record]:
    yield run
    for name, step in run.steps.items():
        if step["run"] and not step["reused"]:
            yield Record.load(run.path / "steps" / name)


def _sources_in(project: Path, folders: list[Path], outputs: Path) -> list[str]:
    names: dict[str, None] = {}
    for folder in folders:
        listed = files_of_work_tree(folder)
        files = (folder / name for name in listed) if listed is not None else _walk(folder, outputs)
        found = (file for file in files if sources.is_source(file.name))
        inside = (str(f.relative_to(project)) for f in found if not _is_output(f, outputs, project))
        names |= dict.fromkeys(sorted(inside, key=lambda name: name.count("/")))
    json_files = Counter(split(name)[0] for name in names if name.endswith(".json"))
    return [
        name
        for name in names
        if not sources.is_hidden(name)
        and "site-packages/" not in name
        and not (name.endswith(".json") and json_files[split(name)[0]] > sources.MAX_JSON_FILES)
    ]


def _walk(top: Path, outputs: Path) -> Iterator[Path]:
    waiting = deque([top])
    for _ in range(10 * sources.MAX_SOURCES):
        if not waiting:
            return
        folder = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as found:
            entries = [entry for entry in found if entry.name[0] != "."]
            yield from (Path(entry) for entry in entries if sources.is_source(entry.name))
            inner = [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]
            if len(entries) <= _MOST_ENTRIES or folder == top:
                own = (each for each in inner if not _is_output(each, outputs, top))
                waiting += (each for each in own if not is_environment(str(each)))
