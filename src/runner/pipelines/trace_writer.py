"""Writes the trace of a step's run: all that it depends on, as far as that can be seen."""

import glob
import os
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from runner.config.stored import flattened
from runner.execution.recorder import Recorder
from runner.libraries.installed import DISTRIBUTION
from runner.libraries.loaded import STARTED
from runner.masking import mask
from runner.modules import drop_stale_bytecode, imported_modules, project_files
from runner.pipelines.code import imports_of
from runner.pipelines.definition import REFERENCE, with_runs
from runner.pipelines.request import StepRequest, arguments_digest, program_digest, settings_of
from runner.pipelines.trace import ALL_LIBRARIES, CurrentState, Trace, variables_in
from runner.preflight.paths import RunPath, path_fragments, path_like
from runner.preflight.target import Configuration
from runner.storage.record import Record
from runner.storage.stats import stat_of
from runner.terminal import warn


class Tracer:
    """Looks at a step's files before its run, and again after it."""

    def __init__(self, configuration: Configuration, request: StepRequest, state: CurrentState):
        self._configuration, self._request, self._state = configuration, request, state
        task, is_plugin = configuration.task, configuration.in_process
        function = task.function if isinstance(task.function, str) else task.function.__module__
        modules = [function.partition(":")[0], task.settings.__module__] if is_plugin else []
        programs = [f"{ALL_LIBRARIES}{program}" for program in request.step.command[:1]]
        self._imported_before = set(imported_modules())
        paths = self._paths()
        self._absent = {path for path in paths if not os.path.lexists(self._real(path))}
        self._trace = Trace(
            step=request.step.name,
            program=program_digest(request.step),
            arguments=arguments_digest(request, configuration),
            settings=settings_of(configuration, request),
            paths={p: state.content(self._real(p), kind).digests() for p, kind in paths.items()},
            variables=variables_in(repr(configuration.unresolved)),
            has_gpu=state.has_gpu if callable(task.devices) or "gpu" in task.devices else None,
            libraries={name: state.version(name) for name in programs},
            modules=modules,
            reach=state.reach(modules),
        )
        self._trace = self._with_code(configuration.sources, state)
        # A signed URL can't be stored, and so can't be looked at again.
        is_secret = any(mask(path, configuration.secrets) != path for path in paths)
        self._is_wanted = not (is_secret or task.live) and self._carries_on_faithfully()

    def start(self, record: Record) -> None:
        """Writes what is known so far, which tells a resumed run whether anything has changed."""
        for file in (each for each in self._trace.files if each.endswith(".py")):
            drop_stale_bytecode(file)
        if self._is_wanted:
            self._trace.write(record.path)

    def finish(self, recorder: Recorder) -> None:
        """Adds the code that the run loaded, or withdraws the trace if it no longer holds."""
        if not self._is_wanted:
            return
        state = self._state.refreshed()
        imported = imported_modules() if self._configuration.in_process else {}
        new = {name: file for name, file in imported.items() if name not in self._imported_before}
        trace = self._with_code([*recorder.sources, *project_files(new)], state)
        there = [path for path, digest in trace.files.items() if digest]
        changed = [path for path in there if _changed_since(path, recorder.loaded_at)]
        # This process may have imported a plugin's code long before the step started.
        reached = {name: file for name, file in imported.items() if f"module {name}" in trace.reach}
        changed += [file for file in reached.values() if _changed_since(file, STARTED)]
        paths = dict(trace.paths)
        for path, before in trace.paths.items():
            if not (now := state.content(self._real(path), before.is_input)).matches(before):
                # What the step itself has made must still be there when it is reused.
                paths[path] = now.digests()
                changed += [] if path in self._absent else [path]
        if changed:
            if not any(each.is_input for each in map(paths.get, changed) if each):
                warn(f"{changed[0]} changed while the step ran, so this run won't be reused")
            Trace.remove(recorder.record.path)
            return
        configs = (
            Path(path).read_text(errors="replace") for path in there if path.endswith(".yaml")
        )
        versions = {} if self._configuration.in_process else dict(recorder.record.versions)
        versions.pop(DISTRIBUTION, None)
        variables = variables_in(" ".join(configs)) | trace.variables
        libraries = trace.libraries | versions
        trace = replace(trace, paths=paths, variables=variables, libraries=libraries)
        trace.write(recorder.record.path)

    def _carries_on_faithfully(self) -> bool:
        """Says whether a resumed run will end as a new one would: nothing changed in between."""
        if (resumed := self._request.origin.resumes) is None:
            return True
        earlier = Trace.read(resumed.path)
        is_same = earlier and earlier.settings == self._trace.settings
        if earlier and is_same and not self._state.change_since(earlier, self._request.runs):
            return True
        warn(f"the step has changed since {resumed.name}, so this run won't be reused")
        return False

    def _paths(self) -> dict[str, bool]:
        """Returns all that may name a file, and for each whether it is an `Input`."""
        configuration, request = self._configuration, self._request
        values = path_like(configuration.unpinned).values()
        texts = [request.with_references(v) for v in values if mask(v, configuration.secrets) == v]
        parts = [part for text in texts for part in path_fragments(text)]
        paths = dict.fromkeys([*texts, *parts], False)
        for part in parts:
            real = self._real(part)
            if not (os.path.lexists(real) or glob.has_magic(real)):
                # Such as a checkpoint's prefix, or a name that the code completes.
                paths |= {f"${{step:{name}}}": False for name in REFERENCE.findall(part)}
        typed = dict(flattened(configuration.unpinned, {}))
        for name, given in configuration.inputs.items():
            if not isinstance(given, RunPath):
                specs = path_like({name: typed.get(name) or given.specs}).values()
                paths |= dict.fromkeys(map(request.with_references, specs), True)
        paths |= {dep: "://" in dep for dep in request.step.deps}
        if request.step.command and (program := shutil.which(request.step.command[0])):
            paths[program] = False
        return paths

    def _with_code(self, sources: Iterable[str], state: CurrentState) -> Trace:
        """Returns the trace with these files of code and config, and all that a script imports."""
        trace, files = self._trace, {file for file in sources if not Path(file).is_dir()}
        libraries = dict(trace.libraries)
        if not self._configuration.in_process:
            named = [self._real(path) for path in trace.paths if path.endswith(".py")]
            files |= set(filter(os.path.isfile, named))
            scripts = [file for file in files if file.endswith(".py") and Path(file).is_file()]
            typed = [*self._configuration.sources[:1], *named]
            imports = imports_of(scripts, typed, self._request.step.command)
            files |= imports.files
            libraries = {name: state.version(name) for name in imports.libraries} | libraries
        digests = {os.path.relpath(file): state.file(file) for file in sorted(files)}
        return replace(trace, files=digests, libraries=libraries)

    def _real(self, path: str) -> str:
        return with_runs(path, self._request.runs)


def _changed_since(file: str, time: float) -> bool:
    return not (stat := stat_of(file)) or (stat.ctime_ns or 0) > time * 1e9
