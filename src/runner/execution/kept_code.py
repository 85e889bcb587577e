"""The one code of a sweep or a queued run: the project's sources as they were when it was typed."""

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
from runner.overlay import origin
from runner.secrets import Secrets
from runner.storage import code_store
from runner.storage.code_store import CODE
from runner.storage.files import link_or_copy
from runner.storage.record import Record, RecordedCode
from runner.storage.sweep import Sweep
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


def snapshot_folder(keeper: Path) -> Path:
    """Returns where a snapshot lies. A run's has its own folder, since it needs those names."""
    return keeper if keeper.parent.name == "sweeps" else keeper / ".queued"


def keep_code(
    keeper: Path, code_folders: list[Path], secrets: Secrets, resumes: Record | Sweep | None
) -> RecordedCode | None:
    """Keeps the code, and returns git's state. Of a plugin's project, that is only its package."""
    if not code_folders:
        return None
    project = project_root(code_folders[0])
    (folder := snapshot_folder(keeper)).mkdir(exist_ok=True)
    if resumes and _inherit(folder, snapshot_folder(resumes.path), project):
        code = resumes.code
    else:
        inside = [each for each in code_folders if each.is_relative_to(project)]
        code = _take(folder, keeper.parents[1], project, inside or [project], secrets)
    patch = str((folder / _PATCH).relative_to(keeper))
    return code | {"diff": patch} if code and code["diff"] else code


def _take(
    kept: Path, outputs: Path, project: Path, folders: list[Path], secrets: Secrets
) -> RecordedCode | None:
    """Keeps the sources in these folders of a project, the first folder's first."""
    trace, size = Trace(root=str(project)), 0
    for count, name in enumerate(_sources_in(project, folders, outputs)):
        if count >= sources.MAX_SOURCES or size > sources.MAX_TOTAL_BYTES:
            warn(f"{project} has more code than runner keeps; don't edit it until this has ended")
            break
        with suppress(FileNotFoundError, IsADirectoryError, PermissionError):
            if (status := (project / name).stat()).st_size <= sources.MAX_SOURCE_BYTES:
                data = (project / name).read_bytes()
                content = status.st_size, status.st_mtime_ns, 0, checksum_of_bytes(data)
                trace.read.add(*split(name), content)
                size += len(data)
                if not code_store.has_credential(name, data, secrets):
                    file = kept / CODE / name
                    code_store.keep(outputs, file, data, bool(status.st_mode & 0o100))
    trace.write(kept / TRACE, secrets)
    if not (tree := WorkTree.holding([str(folders[0])], secrets)):
        return None
    if patch := tree.diff():
        (kept / _PATCH).write_bytes(patch)
    return tree.state(_PATCH)


def _inherit(kept: Path, earlier: Path, project: Path) -> bool:
    """Takes over the snapshot of what is resumed, and says whether that has one."""
    if not (trace := Trace.load(earlier / TRACE)):
        return False
    replace(trace, root=str(project)).write(kept / TRACE)
    taken_ns = (earlier / TRACE).stat().st_mtime_ns
    os.utime(kept / TRACE, ns=(taken_ns, taken_ns))  # A source that isn't kept goes by this time.
    with suppress(FileNotFoundError):
        link_or_copy(earlier / _PATCH, kept / _PATCH)
    if (earlier / CODE).is_dir():
        shutil.copytree(earlier / CODE, kept / CODE, copy_function=link_or_copy)
    return True


class KeptCode:
    def __init__(self, keeper: Path) -> None:
        self._keeper, self._outputs = keeper, keeper.parents[1]
        self._folder = snapshot_folder(keeper)
        self._trace = Trace.load(self._folder / TRACE) or Trace()
        self.root = self._trace.root
        """Where its project was; empty if it has kept no code."""
        self.files = self._folder / CODE

    def changed(self, project: Path) -> Iterator[str]:
        """Yields the files of the snapshot that the project no longer has in that form."""
        state = CurrentState(Places(project, self._outputs))
        for name, content in self._trace.read:
            if not state.holds(f"{project}/", name, content) and (self.files / name).exists():
                yield name

    def running(
        self, project: str | Path = "", always: bool = False
    ) -> AbstractContextManager[Path | None]:
        """Has code come from the snapshot meanwhile, unless the project still equals that."""
        project, is_in_place = Path(project or self.root), origin() == str(self._keeper)
        if is_in_place or not (self.files.is_dir() and project.is_dir()):
            return nullcontext()
        if always or any(self.changed(project)):
            return from_snapshot([self.files], project, self._keeper)
        return nullcontext()

    def other_code(self, run: Record) -> list[str]:
        """Returns the sources that a run read in another form than the snapshot has."""
        if not self._trace.root:
            return []
        kept, found = dict(self._trace.read), []
        taken_ns = (self._folder / TRACE).stat().st_mtime_ns
        for trace in filter(None, map(Trace.of, _with_steps(run))):
            places = Places(Path(trace.root), self._outputs)
            results = {self._name(trace, name) for name, _ in trace.written}
            self.give_up(name for name in results if name.endswith(".json") and name in kept)
            for name, content in ((n, c) for n, c in trace.read if sources.is_source(n)):
                if (own := self._name(trace, name)) in kept:
                    is_data = name.endswith(".json") and not (self.files / own).exists()
                    is_other = not (is_data or is_same(kept[own], content))
                else:
                    is_other = content[1] > taken_ns and _is_hand_written(places, name)
                found += [own] * is_other
        return list(dict.fromkeys(found))

    def _name(self, trace: Trace, name: str) -> str:
        return str(Path(trace.root, name)).removeprefix(f"{self._trace.root}/")

    def give_up(self, names: Iterable[str]) -> None:
        """Takes files out of the snapshot that prove to be runs' results."""
        for name in names:
            (self.files / name).unlink(missing_ok=True)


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
