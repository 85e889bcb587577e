"""A trace says all that a step's run depended on. A later step reuses the run while that holds."""

import json
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from runner.errors import Refused
from runner.libraries.imports import digest_of
from runner.libraries.installed import installed_versions, version_of
from runner.libraries.reach import reach_of
from runner.machine import usable_gpus
from runner.pipelines.code import sites_of
from runner.pipelines.content import Content, Digests, digest
from runner.pipelines.definition import REFERENCE, with_runs
from runner.preflight.target import Pins
from runner.storage.catalog import TRACE
from runner.storage.checksums import current_checksum, read_manifest
from runner.storage.files import write_atomically
from runner.storage.record import Record
from runner.storage.store import Store

ALL_LIBRARIES = "*"
"""With a program's name after it, stands for every library that this program may import."""


@dataclass(frozen=True, kw_only=True)
class Trace:
    """Paths are relative to the pipeline's folder, or start with `${step:NAME}`."""

    step: str
    program: str
    arguments: str
    """The digest of the step's keys as they were typed."""
    settings: dict[str, str]
    paths: dict[str, Digests]
    variables: dict[str, str]
    """The digest of each environment variable that the config reads."""
    has_gpu: bool | None
    """None for a task that can't use one."""
    files: dict[str, str | None] = field(default_factory=dict)
    """The digest of each file of code or config; None for one that was looked for in vain."""
    libraries: dict[str, str] = field(default_factory=dict)
    modules: list[str] = field(default_factory=list)
    """A plugin's modules, and in `reach` all that they can reach."""
    reach: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, run: Path) -> "Trace | None":
        with suppress(OSError, ValueError):
            return msgspec.convert(json.loads((run / TRACE).read_bytes()), cls)
        return None

    @staticmethod
    def remove(run: Path) -> None:
        (run / TRACE).unlink(missing_ok=True)

    def write(self, run: Path) -> None:
        write_atomically(run / TRACE, json.dumps(msgspec.to_builtins(self)))


def ended_traces(store: Store, tasks: Iterable[str], **fields: Any) -> Iterator[tuple[Path, Trace]]:
    """Yields each of these tasks' runs whose trace has such fields, newest first."""
    for run in (run for task in tasks for run in store.steps(task, **fields)):
        with suppress(Refused):
            # A trace is whole only once its run has ended.
            trace = (run / TRACE).exists() and Record.load(run).ended and Trace.read(run)
            if trace and all(getattr(trace, name) == fields[name] for name in fields):
                yield run, trace


class CurrentState:
    """The files, libraries and devices as they are now. It looks at each once."""

    def __init__(self, outputs: Path, pins: Pins) -> None:
        self._outputs, self._pins = outputs, pins
        self._contents: dict[tuple[str, bool], Content] = {}
        self._files: dict[str, str | None] = {}
        self._versions: dict[str, str] = {}
        self._reaches: dict[tuple[str, ...], dict[str, str]] = {}

    def refreshed(self) -> "CurrentState":
        return CurrentState(self._outputs, self._pins)

    def change_since(self, trace: Trace, runs: Mapping[str, str]) -> str | None:
        """Returns the first thing that has changed. Paths in a step that isn't in `runs` pass."""
        return next(chain(self._code_changes(trace), self._data_changes(trace, runs)), None)

    def content(self, path: str, is_input: bool) -> Content:
        if (path, is_input) not in self._contents:
            self._contents[path, is_input] = Content(self._pins[path], is_input, self._outputs)
        return self._contents[path, is_input]

    def file(self, path: str) -> str | None:
        if path not in self._files:
            self._files[path] = digest_of(path)
        return self._files[path]

    def version(self, library: str) -> str:
        """Returns the version of a library, of "python", or a digest for `ALL_LIBRARIES`."""
        if library not in self._versions:
            self._versions[library] = "none"
            if library == "python":
                self._versions[library] = platform.python_version()
            elif library.startswith(ALL_LIBRARIES):
                paths = [sys.path, *([str(site)] for site in sites_of(library[1:]))]
                found = (each for path in paths for each in installed_versions(path).items())
                self._versions[library] = digest(sorted(set(found)))
            else:
                with suppress(metadata.PackageNotFoundError):
                    self._versions[library] = version_of(metadata.distribution(library))
        return self._versions[library]

    def reach(self, modules: list[str]) -> dict[str, str]:
        if modules and tuple(modules) not in self._reaches:
            self._reaches[tuple(modules)] = reach_of(*modules).parts
        return self._reaches.get(tuple(modules), {})

    @cached_property
    def has_gpu(self) -> bool:
        return bool(usable_gpus())

    def _code_changes(self, trace: Trace) -> Iterator[str]:
        for path, earlier in trace.files.items():
            if self.file(path) != earlier:
                yield f"{path} {'changed' if earlier else 'is new'}"
        for name, earlier in trace.variables.items():
            if variable_digest(name) != earlier:
                yield f"the variable {name} changed"
        for library, earlier in trace.libraries.items():
            if (now := self.version(library)) != earlier:
                moved = f"{library} changed from {earlier} to {now}"
                is_all = library.startswith(ALL_LIBRARIES)
                yield "the installed libraries changed" if is_all else moved
        if trace.has_gpu is not None and trace.has_gpu != self.has_gpu:
            yield "the device changed"
        for part in differing(trace.reach, self.reach(trace.modules)):
            yield f"the {part} changed"

    def _data_changes(self, trace: Trace, runs: Mapping[str, str]) -> Iterator[str]:
        for path, digests in trace.paths.items():
            named = with_runs(path, runs)
            if not REFERENCE.search(named) and not self.content(named, digests.is_input).matches(
                digests
            ):
                yield f"{path} changed"


def differing(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in {**now, **earlier} if earlier.get(name) != now.get(name)]


def variable_digest(name: str) -> str:
    return digest([os.environ.get(name)])


def variables_in(config: str) -> dict[str, str]:
    names = re.findall(r"\$\{(?:oc\.)?env:\s*['\"]?(\w+)", config)
    return {name: variable_digest(name) for name in names}


def intact_run(path: Path) -> Record | None:
    """Returns the run if it succeeded and its files are as it left them."""
    with suppress(Refused, OSError):
        if (record := Record.load(path)).status == "succeeded" and (
            path / "manifest.json"
        ).exists():
            files = ((f"{path}/{name}", each) for name, each in read_manifest(path).items())
            if all(current_checksum(f, os.stat(f), each) == each.checksum for f, each in files):  # noqa: PTH116
                return record
    return None
