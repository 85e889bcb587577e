"""Puts what a run reads and writes into its directory: the trace, `code/`, and its lineage."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from runner.execution.recorder import Recorder
from runner.observer import accesses, watcher
from runner.observer.accesses import Access
from runner.observer.fallback import access_now
from runner.overlay import in_project, overlaid_file
from runner.storage import code_store
from runner.storage.lineage import READS
from runner.storage.record import RecordedInput, RecordedRun
from runner.storage.working_folder import WorkingFolder
from runner.traces.observation import Observation
from runner.traces.places import project_root
from runner.traces.sources import is_hidden
from runner.traces.state import CurrentState
from runner.traces.trace import TRACE, Trace
from runner.traces.tracer import Tracer

_LIVE_CODE = ".code"
"""The code may use the name `code` itself, so ours gets it at the end."""
_MOST_OF_THE_TIME = 0.02
"""How much of a live run's time may go to writing its trace so far, which a kill would leave."""


class Tracing:
    def __init__(self, recorder: Recorder, observation: Observation) -> None:
        self._recorder, self._observation = recorder, observation
        self._kept: set[str] = set()
        self._written_count, self._next_write = 0, 0.0
        self._resuming = _Resuming(recorder.folder)
        configuration, step = recorder.plan.configuration, recorder.origin.step
        with observation.tracer(is_current=False) as tracer:
            tracer.places.add_own([recorder.record.path])
            tracer.on_own = self._resuming.hear
            if step:
                step.start(tracer)
            # Configs are composed unobserved, since checking other runs composes others.
            configs = (each for each in configuration.sources[1:] if each.endswith(".yaml"))
            if not configuration.program or configuration.program["kind"] in ("app", "function"):
                tracer.add(access_now(accesses.LOADED, file) for file in configs)
        if step:
            self.update()

    def update(self) -> None:
        """Keeps a live run's lineage, code and trace current. A full disk doesn't stop it."""
        with self._observation.tracer() as tracer, suppress(OSError):
            if tracer.count == self._written_count or time.monotonic() < self._next_write:
                return
            started, self._written_count = time.monotonic(), tracer.count
            if self._resuming.has_started_over:
                self._warn_of_starting_over()
            before = self._recorder.record
            self._store(tracer, tracer.trace)
            if self._recorder.record != before:
                self._recorder.update()
            self._next_write = started + (time.monotonic() - started) / _MOST_OF_THE_TIME

    def finish(self, has_succeeded: bool) -> None:
        """Call it when the run's processes have ended."""
        recorder, step = self._recorder, self._recorder.origin.step
        self._observation.stop()
        with self._observation.tracer() as tracer:
            if step:
                step.end(tracer, self._observation.sees_all)
            recorder.trace = trace = tracer.cut()
            for program in trace.unobserved:
                counted = "; list that under the step's deps" if step else ""
                recorder.warn(f"{program} can't be observed, so what it reads isn't known{counted}")
            self._warn_of_strays(tracer.places.path_of(name) for name, _ in trace.written)
            if self._resuming.has_started_over or (has_succeeded and self._resuming.is_unread):
                self._warn_of_starting_over(trace)
            elif (warning := self._starting_over()) in recorder.record.warnings:
                recorder.change(warnings=[w for w in recorder.record.warnings if w != warning])
            with suppress(OSError):
                self._store(tracer, trace)
                _name_code(recorder)
            if not step and watcher.note(watcher.PROBE):  # This runner is itself observed.
                CurrentState(tracer.places).replay(trace)

    def _store(self, tracer: Tracer, trace: Trace) -> None:
        recorder, run = self._recorder, self._recorder.record
        named = {each["path"] for each in recorder.plan.reads}
        if others := [each for each in tracer.runs.values() if str(each.path) not in named]:
            runs = [RecordedRun(run=r.name, path=str(r.path), status=r.status) for r in others]
            spec = [each["path"] for each in runs]
            read = RecordedInput(spec=spec, files=0, size=0, fingerprint=None, runs=runs)
            recorder.change(inputs=run.inputs | {READS: read})
        recorder.change(versions={**run.versions, **trace.versions, **run.versions})
        self._keep_code(tracer)
        trace.write(run.path / TRACE, recorder.secrets)
        recorder.change(trace=TRACE)

    def _keep_code(self, tracer: Tracer) -> None:
        new = {
            name: each for name, each in tracer.contents.sources.items() if name not in self._kept
        }
        self._kept.update(new)
        _keep_code(self._recorder, tracer.places.root, new)

    def _warn_of_strays(self, written: Iterable[str]) -> None:
        folder = self._recorder.folder
        if folder and (stray := next(filter(folder.lies_beside, written), None)):
            self._recorder.warn(
                f"{stray} lies beside files/ and is no part of the run; "
                "give the code a name inside it, such as {files}/model"
            )

    def _warn_of_starting_over(self, trace: Trace | None = None) -> None:
        if self._observation.sees_all and not (trace and trace.unobserved):
            self._recorder.warn(self._starting_over())

    def _starting_over(self) -> str:
        return (
            f"the code read none of the files of {self._recorder.record.resumed_from}, so it "
            "started over; have it load its checkpoint, as with ckpt_path=last or --resume"
        )


def keep_file(recorder: Recorder, file: Path) -> None:
    """Gives a run that isn't observed, as a pipeline's, this one file as its code."""
    root, kept = project_root(file), Path(overlaid_file(str(file)))
    name = os.path.relpath(in_project(os.path.realpath(kept)), root)
    with suppress(OSError):
        if not is_hidden(name):
            _keep_code(recorder, str(root), {name: (kept.read_bytes(), False)})
        Trace(root=str(root)).write(recorder.record.path / TRACE)
        recorder.change(trace=TRACE)
        _name_code(recorder)


def _keep_code(recorder: Recorder, root: str, sources: dict[str, tuple[bytes, bool]]) -> None:
    names = {f"{root}/{name}": name for name in sources}
    for name in map(names.__getitem__, recorder.without_ignored(list(names))):
        data, is_executable = sources[name]
        if not code_store.has_credential(name, data, recorder.secrets):
            file = recorder.record.path / _LIVE_CODE / name
            code_store.keep(recorder.plan.outputs, file, data, is_executable)
            recorder.change(sources=_LIVE_CODE)


def _name_code(recorder: Recorder) -> None:
    if recorder.record.sources:
        name, run = recorder.outputs.free_name(code_store.CODE), recorder.record.path
        (run / _LIVE_CODE).rename(run / name)
        recorder.change(sources=name)


class _Resuming:
    """Tells whether resumed code reads any of the files that it was left."""

    def __init__(self, folder: WorkingFolder | None) -> None:
        names = folder.inherited.names if folder and folder.inherited else ()
        self._folder = folder.path if folder else Path()
        self._unwritten = {n for n in names if not (n.endswith(".log") or n.startswith(".hydra/"))}
        self.is_unread = bool(self._unwritten)
        self._has_saved = False
        sizes = {
            n: access_now(accesses.PRESENT, f"{self._folder}/{n}").size for n in self._unwritten
        }
        self._checkpoint_suffix = Path(max(sizes, key=sizes.__getitem__, default="")).suffix

    @property
    def has_started_over(self) -> bool:
        """Whether it has saved a checkpoint of its own, and still has read nothing."""
        return self.is_unread and self._has_saved

    def hear(self, access: Access) -> None:
        if self.is_unread and access.type == accesses.FILE:
            name = os.path.relpath(os.path.realpath(access.path), self._folder)
            if access.kind in (accesses.READ, accesses.LOADED) and name in self._unwritten:
                self.is_unread = False
            elif access.kind == accesses.WRITTEN and not name.startswith((".", "../")):
                self._unwritten.discard(name)
                self._has_saved |= Path(name).suffix == self._checkpoint_suffix
