"""Writes a run's directory: its first record, changes while it runs, and its last."""

import os
import platform
import shutil
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from runner.config.secrets import struck
from runner.errors import Refused
from runner.execution.context import Run
from runner.execution.git import WorkTree
from runner.execution.outputs import OutputFiles
from runner.libraries.installed import DISTRIBUTION
from runner.modules import imported_modules
from runner.preflight.plan import Plan
from runner.storage.directory import prune_lock, scratch_of
from runner.storage.files import replacing, write_atomically
from runner.storage.liveness import this_process, this_user
from runner.storage.record import Record, RecordedCode, now, write_record

CURVES = "metrics.jsonl"
# Freed at the end, so that a run that filled the disk can still say so.
_RESERVE_BYTES = 128 * 1024


@dataclass(frozen=True)
class Origin:
    """Who asked for a run, and how it fits in with theirs."""

    command: list[str]
    sweep: str | None = None
    jobs: int = 1
    """How many runs share the machine and the terminal, this one included."""
    resumes: Record | None = None
    """The run whose `files/` and curves this one starts with."""
    brief: bool = False
    """Whether its summary shows only the headline metrics."""
    on_start: Callable[[Record], None] | None = None
    on_success: Callable[["Recorder"], None] | None = None
    """Called when the task has succeeded, before its record says so."""


class Recorder:
    """The record of a live run."""

    def __init__(self, path: Path, plan: Plan, origin: Origin, gpus: list[str] | None) -> None:
        configuration = plan.configuration
        self.plan, self.origin = plan, origin
        self.outputs = OutputFiles(path, configuration.task.outputs)
        self.sources = {*configuration.sources}
        """The files of the task's code and config. A task adds those that it learns of."""
        self.loaded_at = time.time()
        """When the task's code was first read."""
        self._config, settings, changed = configuration.stored()
        self._work_tree = WorkTree.holding(configuration.sources, configuration.secrets)
        self._diff = self.outputs.free_name("code.diff")
        ours = {"python": platform.python_version(), DISTRIBUTION: metadata.version(DISTRIBUTION)}
        self.record = Record(
            path=path,
            id=os.urandom(16).hex(),
            user=this_user(),
            task=configuration.name,
            status="running",
            units={"computed": 0, "reused": 0, "failed": 0},
            inputs=plan.inputs,
            settings=settings,
            changed=changed,
            declared_metrics=dict(configuration.task.metrics),
            device=plan.device,
            workers=plan.resources.workers,
            command=struck(origin.command, configuration.secrets),
            sweep=origin.sweep,
            started=now(),
            versions=ours | configuration.libraries,
            code=self._code(),
            program=struck(configuration.program, configuration.secrets),
            # A plugin may write a file of this name itself, so its curves get the name at the end.
            curves=f".{CURVES}" if configuration.in_process else CURVES,
            resumed_from=origin.resumes.name if origin.resumes else None,
            gpus=gpus,
            **this_process(),
        )

    @property
    def curves(self) -> Path:
        return self.record.path / (self.record.curves or CURVES)

    def start(self) -> None:
        path = self.record.path
        self.update()
        write_atomically(path / "config.yaml", OmegaConf.to_yaml(self._config))
        (path / "run.log").touch()
        with prune_lock(self.plan.outputs, shared=True):
            for run in self.plan.reads:
                if not Path(run["path"]).exists():
                    raise Refused(f"the run {run['run']} has just been deleted; name another")
        scratch_of(path).mkdir(parents=True, exist_ok=True)
        (scratch_of(path) / "reserve").write_bytes(bytes(_RESERVE_BYTES))
        self._write_diff()
        if self.origin.resumes:
            self._copy_from_resumed(self.origin.resumes)

    def update(self, **fields: Any) -> None:
        """Changes fields of the record, on disk too."""
        self.record = replace(self.record, **fields)
        write_record(self.record, self.record.path / "run.json")

    def close_files(self, whole: bool) -> None:
        """Puts the run's files in their final places and records their checksums."""
        path, is_published = self.record.path, False
        try:
            (scratch_of(path) / "reserve").unlink(missing_ok=True)
            if whole:
                self.outputs.publish()
                is_published = True
        finally:
            partial = None if is_published else self.outputs.keep_partial()
            self.record = replace(self.record, partial=partial)
            shutil.rmtree(scratch_of(path), ignore_errors=True)
        curves = self.curves if self.curves.is_file() else None
        if curves and curves.name != CURVES:
            curves = curves.rename(path / self.outputs.free_name(CURVES))
        self.record = replace(self.record, curves=curves.name if curves else None)
        if self._work_tree:
            here = imported_modules().values() if self.plan.configuration.in_process else ()
            self._work_tree.add_untracked([*self.sources, *here])
            self._write_diff()
        code = self._code()
        others = filter(None, [partial, self.record.curves, code["diff"] if code else None])
        self.record = replace(self.record, code=code, outputs=self.outputs.record(others))

    def _code(self) -> RecordedCode | None:
        return self._work_tree.state(self._diff) if self._work_tree else None

    def _write_diff(self) -> None:
        if self._work_tree and (diff := self._work_tree.diff()):
            with replacing(self.record.path / self._diff) as draft:
                draft.write_bytes(diff)

    def _copy_from_resumed(self, earlier: Record) -> None:
        """Copies the files and curves. Links would let this run change the earlier one."""
        if (files := earlier.path / self.outputs.files.name).is_dir():
            draft = scratch_of(self.record.path) / "files"
            shutil.copytree(files, draft, symlinks=True, copy_function=_copy_writable)
            for link in filter(Path.is_symlink, list(draft.rglob("*"))):
                if (target := link.readlink()).is_relative_to(files):
                    link.unlink()
                    link.symlink_to(self.outputs.files / target.relative_to(files))
            draft.rename(self.outputs.files)
        if earlier.curves and (earlier.path / earlier.curves).is_file():
            shutil.copyfile(earlier.path / earlier.curves, self.curves)
            with self.curves.open("ab+") as stream:
                stream.seek(max(0, stream.tell() - 1))
                stream.write(b"" if stream.read(1) in (b"", b"\n") else b"\n")


@dataclass(frozen=True, repr=False)
class LiveRun(Run):
    """The run, with its recorder, for the tasks that runner makes of scripts and pipelines."""

    recorder: Recorder


def _copy_writable(source: str, destination: str) -> None:
    if Path(source).is_file():  # and not a socket or a pipe
        shutil.copy2(source, destination)
        Path(destination).chmod(Path(destination).stat().st_mode | stat.S_IWUSR)
