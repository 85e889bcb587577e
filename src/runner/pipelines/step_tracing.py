"""Adds to a step's trace what its file declares, and settles whether its run can be reused."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from runner.config.stored import flattened
from runner.errors import Refused
from runner.execution.recorder import Recorder
from runner.inputs.input import Input
from runner.inputs.local import Finder
from runner.observer import accesses
from runner.observer.accesses import Access
from runner.observer.fallback import access_now
from runner.pipelines.definition import REFERENCE, with_runs
from runner.pipelines.request import StepRequest, arguments_digest, program_digest, settings_of
from runner.pipelines.step_key import StepKey, StepState
from runner.preflight.paths import RunPath, path_fragments, path_like, run_holding
from runner.preflight.target import Configuration, Pins
from runner.scripts.program import SCRIPT_SUFFIXES, start_of
from runner.storage.record import Record
from runner.terminal import warn
from runner.traces.contents import MOST_SMALL_FILES_FOR_REUSE
from runner.traces.state import CurrentState
from runner.traces.tracer import Tracer


class StepTracing:
    def __init__(
        self, configuration: Configuration, request: StepRequest, state: StepState, pins: Pins
    ) -> None:
        self._configuration, self._request = configuration, request
        self._state, self._pins = state, pins
        task, program = configuration.task, configuration.program
        start = start_of(program["kind"], program["words"]) if program else "."
        self._current = state.state(start)
        self._inputs = [*self._input_specs()]
        texts = [request.with_references(v) for v in path_like(configuration.unpinned).values()]
        parts = (part for text in texts for part in path_fragments(text))
        self._words = list(dict.fromkeys([*texts, *parts]))
        self._absent = {word for word in self._words if not os.path.lexists(self._real(word))}
        declared = [*self._inputs, *request.step.deps]
        self._urls = [each for each in declared if not Input(each).specs[0].startswith("/")]
        python = configuration.run_settings.python
        has_interpreter = not program or program["kind"] != "command"
        self._key = StepKey(
            step=request.step.name,
            program=program_digest(request.step),
            arguments=arguments_digest(request, configuration),
            settings=settings_of(configuration, request),
            has_gpu=state.has_gpu if callable(task.devices) or "gpu" in task.devices else None,
            start=start,
            python=(python, state.interpreter(python, start))
            if program and has_interpreter
            else None,
            runs=[*dict.fromkeys(self._references([*declared, *self._words]))],
            urls={url: state.url(url) for url in self._urls},
        )
        # A signed URL can't be stored, and so can't be looked at again.
        is_secret = any(configuration.secrets.settings(url) != url for url in self._urls)
        self._is_wanted = not (is_secret or task.live) and self._carries_on_faithfully()

    def write_key(self, record: Record) -> None:
        """Writes what tells a later or a resumed run that this one was the same step."""
        if self._is_wanted:
            self._key.write(record.path)

    def start(self, tracer: Tracer) -> None:
        tracer.contents.most_small_files = MOST_SMALL_FILES_FOR_REUSE
        tracer.add([Access(accesses.VARIABLE, "PYTHONPATH")])
        if self._configuration.in_process or (self._key.python and not self._key.python[1]):
            tracer.add_python()
        for path in {*self._inputs, *self._request.step.deps} - {*self._urls}:
            for spec in Input(self._real(path)).specs:
                _declare(tracer, spec, accesses.READ, hidden=path not in self._inputs)
        if self._request.step.command and (program := shutil.which(self._request.step.command[0])):
            tracer.declare(access_now(accesses.READ, program))
        for script in (self._real(w) for w in self._words if w.lower().endswith(SCRIPT_SUFFIXES)):
            if os.path.isfile(script):  # so that it counts, however soon the run is killed
                tracer.add([access_now(accesses.READ, script)])
        if (resumed := self._request.origin.resumes) and (earlier := self._state.trace(resumed)):
            written = (tracer.places.path_of(name) for name, _ in earlier.written)
            tracer.add(access_now(accesses.WRITTEN, path) for path in written)
            tracer.add(access_now(*each) for each in self._current.accesses_of(earlier))

    def end(self, tracer: Tracer, sees_all: bool) -> None:
        """Counts what the step's words name, as far as the trace can't speak for it."""
        is_blind = not sees_all or bool(tracer.programs.unobserved())
        read_steps = {name for name, run in self._request.runs.items() if Path(run) in tracer.runs}
        for word in self._words:
            path, steps = os.path.abspath(self._real(word)), set(REFERENCE.findall(word))
            is_wide = Path.cwd().is_relative_to(path) or path == tracer.places.outputs
            if is_wide or tracer.writes.touched(path):
                tracer.writes.name(path)
            elif word in self._absent and os.path.lexists(path):
                _declare(tracer, path, accesses.WRITTEN, hidden=True)
            elif os.path.isfile(path) or is_blind or steps - read_steps:
                _declare(tracer, path, accesses.LOADED, hidden=True)
                # Such as a checkpoint's prefix, or a name that the code completes.
                for name in steps if word in self._absent else ():
                    _declare(tracer, self._request.runs[name], accesses.LOADED, hidden=False)

    def settle(self, recorder: Recorder) -> None:
        """Keeps a run from being reused if its trace doesn't tell all that it read."""
        if not (self._is_wanted and (trace := recorder.trace)):
            return
        if doubt := trace.doubt or next(CurrentState(self._current.places).edited(trace), ""):
            warn(f"{doubt}, so this run won't be reused")
            replace(self._key, doubt=doubt).write(recorder.record.path)

    def _carries_on_faithfully(self) -> bool:
        """Says whether a resumed run will end as a new one would: nothing changed in between."""
        if (resumed := self._request.origin.resumes) is None:
            return True
        earlier = StepKey.read(resumed.path)
        is_same = earlier and earlier.settings == self._key.settings
        if (
            earlier
            and is_same
            and not self._state.change_since(resumed, earlier, self._request.runs)
        ):
            return True
        has = "has" if earlier and self._state.trace(resumed) else "may have"
        warn(f"the step {has} changed since {resumed.name}, so this run won't be reused")
        return False

    def _input_specs(self) -> Iterator[str]:
        typed = dict(flattened(self._configuration.unpinned, {}))
        for name, given in self._configuration.inputs.items():
            if not isinstance(given, RunPath):
                for text in path_like({name: typed.get(name) or given.specs}).values():
                    is_list = "::" in text and not text.startswith("pipe:")
                    parts = text.split("::") if is_list else [text]
                    yield from map(self._request.with_references, parts)

    def _references(self, texts: list[str]) -> Iterator[tuple[str, str]]:
        name_of = self._current.places.name_of
        for name, run in self._request.runs.items():
            yield f"${{step:{name}}}", name_of(run)
        for text in (each for each in texts if self._pins[each] != each):
            parts = zip(text.split("/"), self._pins[text].split("/"), strict=True)
            count = next(n for n, (typed, pinned) in enumerate(parts, 1) if typed != pinned)
            link = "/".join(text.split("/")[:count])
            if pinned_run := run_holding(self._pins[link]):
                yield link, name_of(str(pinned_run))

    def _real(self, path: str) -> str:
        return os.path.expanduser(self._pins[with_runs(path, self._request.runs)])


def _declare(tracer: Tracer, spec: str, kind: str, hidden: bool) -> None:
    """Counts all that a path or a pattern names, as if the step had done this to each file."""
    finder = Finder(Path(tracer.places.outputs), hidden and not run_holding(spec))
    try:
        files = [file.location for file in finder.find(spec) if ".git/" not in file.name]
    except (Refused, OSError):  # It names nothing, or all the runs of a task.
        files = []
    folders = [each for each in finder.folders if not {".git", "__pycache__"} & {*each.split("/")}]
    if not os.path.lexists(spec):
        is_pattern = bool({*"*?[{"} & {*spec})
        tracer.declare(access_now(accesses.GLOBBED if is_pattern else accesses.MISSING, spec))
    for path in files:
        tracer.declare(access_now(kind, path))
    for folder in folders or [spec] * os.path.isdir(spec):
        tracer.declare(
            access_now(accesses.CREATED if kind == accesses.WRITTEN else accesses.LISTED, folder)
        )
    if kind == accesses.WRITTEN:
        tracer.writes.name(spec)
