"""Writes the trace of a step's run: all that it depends on, as far as that can be seen."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from runner.config.stored import flattened
from runner.execution.recorder import Recorder
from runner.libraries.syntax import mentions_in
from runner.masking import mask
from runner.modules import project_files
from runner.pipelines.definition import REFERENCE, with_runs
from runner.pipelines.request import StepRequest, arguments_digest, program_digest, settings_of
from runner.pipelines.traces import CurrentState, Trace, variables_in
from runner.plugins.registry import DISTRIBUTION
from runner.preflight.target import Configuration, path_like
from runner.storage.record import Record
from runner.terminal import warn

# A part of a word that may be a path, as in `--in=a.txt,b.txt` or `sh -c 'cat a.txt > b.txt'`.
_FRAGMENT = re.compile(r"""(?:\$\{step:[\w-]+\}|[^\s,=:;&|<>'"()\[\]])+""")


class Tracer:
    """Looks at a step's files before its run, and again after it."""

    def __init__(self, configuration: Configuration, request: StepRequest, state: CurrentState):
        self._configuration, self._request, self._state = configuration, request, state
        task, is_plugin = configuration.task, configuration.in_process
        function = task.function if isinstance(task.function, str) else task.function.__module__
        modules = [function.partition(":")[0], task.settings.__module__] if is_plugin else []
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
            libraries={"*": state.version("*")} if request.step.command else {},
            modules=modules,
            reach=state.reach(modules),
        )
        self._trace = replace(self._trace, files=self._files(configuration.sources, state))
        # A signed URL can't be stored, and so can't be looked at again.
        is_secret = any(mask(path, configuration.secrets) != path for path in paths)
        self._is_wanted = not (is_secret or task.live) and self._carries_on_faithfully()

    def start(self, record: Record) -> None:
        """Writes what is known so far, which tells a resumed run whether anything has changed."""
        if self._is_wanted:
            self._trace.write(record.path)

    def finish(self, recorder: Recorder) -> None:
        """Adds the code that the run loaded, or withdraws the trace if it no longer holds."""
        if not self._is_wanted:
            return
        trace, state = self._trace, self._state.refreshed()
        files = self._files(recorder.sources, state)
        there = [path for path, digest in files.items() if digest]
        changed = [path for path in there if Path(path).stat().st_ctime > recorder.loaded_at]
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
        trace = replace(trace, files=files, paths=paths, variables=variables, libraries=libraries)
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
        parts = [part for text in texts for part in _fragments(text)]
        paths = dict.fromkeys([*texts, *parts], False)
        for part in parts:
            real = self._real(part)
            if not (os.path.lexists(real) or glob.has_magic(real)):
                # Such as a checkpoint's prefix, or a name that the code completes.
                paths |= {f"${{step:{name}}}": False for name in REFERENCE.findall(part)}
        if configuration.in_process:
            typed = dict(flattened(configuration.unpinned, {}))
            for name, given in configuration.inputs.items():
                specs = path_like({name: typed.get(name) or given.specs}).values()
                paths |= dict.fromkeys(map(request.with_references, specs), True)
        paths |= {dep: "://" in dep for dep in request.step.deps}
        if request.step.command and (program := shutil.which(request.step.command[0])):
            paths[program] = False
        return paths

    def _files(self, sources: Iterable[str], state: CurrentState) -> dict[str, str | None]:
        files = {file for file in sources if not Path(file).is_dir()}
        if not self._configuration.in_process:
            scripts = (self._real(path) for path in self._trace.paths if path.endswith(".py"))
            files |= {os.path.abspath(each) for each in scripts if os.path.isfile(each)}  # noqa: PTH100, PTH113
            files = _with_imports(files, [*self._configuration.sources[:1]])
        return {os.path.relpath(file): state.file(file) for file in sorted(files)}

    def _real(self, path: str) -> str:
        return with_runs(path, self._request.runs)


def _fragments(text: str) -> Iterator[str]:
    for part in _FRAGMENT.findall(text):
        part = re.sub(r"^-[A-Za-z]", "", part)  # as in `-ia.txt`
        # A folder such as /usr would be costly to list, and is hardly the step's data.
        if part and (not part.startswith(("/", "~")) or os.path.isfile(part)):  # noqa: PTH113
            yield part


def _with_imports(files: set[str], main: list[str]) -> set[str]:
    """Adds the project's modules that these files have an import for, whether they exist or not.

    Those that only a worker process or a command imports are known in no other way.
    """
    on_path = project_files({folder: f"{folder}/" for folder in sys.path})
    shared = [
        *(Path(each).parent for each in main if each.endswith(".py")),
        Path.cwd(),
        *map(Path, on_path),
    ]
    found, waiting = set(), list(files)
    while waiting:
        if (file := waiting.pop()) in found:
            continue
        found.add(file)
        if file.endswith(".py") and (path := Path(file)).is_file():
            root = path.parent
            while (root / "__init__.py").is_file() and root != root.parent:
                root = root.parent
            package = ".".join(path.parent.relative_to(root).parts)
            for module in mentions_in(path.read_bytes(), path.stem, package).modules:
                waiting += _candidates(module.split("."), root, shared)
    return found


def _candidates(parts: list[str], root: Path, others: list[Path]) -> Iterator[str]:
    if parts[0] != "runner" and parts[0] not in sys.stdlib_module_names:
        yield f"{root / parts[0]}.py"  # It may come into being, as an optional module does.
    for folder in {root, *others} if parts[0] != "runner" else ():
        stems = (folder.joinpath(*parts[:count]) for count in range(1, len(parts) + 1))
        paths = (f"{stem}{end}" for stem in stems for end in (".py", "/__init__.py"))
        yield from filter(os.path.isfile, paths)
