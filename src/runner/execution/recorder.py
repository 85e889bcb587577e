"""Writes a run's directory: its first record, changes while it runs, and its last."""

import os
import platform
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from runner.config.stored import as_yaml
from runner.errors import Refused
from runner.execution.context import Run
from runner.execution.git import WorkTree
from runner.execution.outputs import OutputFiles
from runner.execution.snapshot import code_of_snapshot
from runner.libraries.installed import DISTRIBUTION, own_version
from runner.modules import imported_modules
from runner.overlay import in_project
from runner.preflight.plan import Plan
from runner.secrets import Secrets
from runner.storage.columns import add_other_ranks
from runner.storage.directory import prune_lock, scratch_of
from runner.storage.files import replacing, write_atomically
from runner.storage.inheritance import drop_superseded
from runner.storage.liveness import this_process, this_user
from runner.storage.notes import set_note
from runner.storage.record import Record, RecordedCode, now, write_record
from runner.storage.working_folder import WorkingFolder, settle
from runner.terminal import warn
from runner.traces.trace import TRACE, Trace

if TYPE_CHECKING:
    from runner.traces.observation import Observation
    from runner.traces.tracer import Tracer

CURVES = "metrics.jsonl"
# Freed at the end, so that a run that filled the disk can still say so.
_RESERVE_BYTES = 128 * 1024


class TracedStep(Protocol):
    """A pipeline's part in the trace of one of its steps."""

    def start(self, tracer: "Tracer") -> None: ...

    def end(self, tracer: "Tracer", sees_all: bool) -> None: ...

    def settle(self, recorder: "Recorder") -> None:
        """Is called when the task has succeeded, before its record says so."""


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
    may_join: bool = False
    """Whether a launcher may have started this same run in other processes, one for each rank."""
    started: datetime = field(default_factory=now)
    """When it was asked for, which may be long before its code has loaded."""
    on_start: Callable[[Record], None] | None = None
    on_masked: Callable[[Secrets], None] | None = None
    """Is called when `command` proves to hold a further credential."""
    step: TracedStep | None = None
    observation: "Observation | None" = None
    """Of this process, where it was started to run a plugin's task as a step."""
    judge: Callable[[Path], str | None] | None = None
    """Takes the live run's directory, and returns the reason to stop it early, if there is one."""
    queued: Record | None = None
    """What the run was while it waited. This process has the lock of its directory."""
    gpus: list[str] | None = None
    """The GPUs that it has waited for, and holds."""
    reason: str | None = None
    """Why a pipeline runs this step."""


class Recorder:
    """The record of a live run."""

    def __init__(self, path: Path, plan: Plan, origin: Origin, gpus: list[str] | None) -> None:
        configuration = plan.configuration
        self.outputs = OutputFiles(path, configuration.task.outputs)
        self.sources = {*configuration.sources}
        """The files of the task's code and config. A task adds those that it learns of."""
        self.trace: Trace | None = None
        """What the run read and wrote, once its observed processes have ended."""
        self.secrets = configuration.secrets
        """The credentials to keep out of all that is stored. The code's settings may add some."""
        self.plan, self.origin = plan, replace(origin, command=self.secrets.words(origin.command))
        self._masked: tuple[int, object] = (-1, None)
        """How many secrets were known when the settings were last masked, and those settings."""
        self.folder: WorkingFolder | None = None
        self.outputs.make_files = self.open_files
        self._config, settings, changed = configuration.stored()
        self._work_tree = WorkTree.holding([*map(in_project, configuration.sources)], self.secrets)
        self._snapshot = code_of_snapshot()
        self._diff = self.outputs.free_name("code.diff")
        ours = {} if configuration.own_code else {"python": platform.python_version()}
        ours[DISTRIBUTION] = own_version()
        self.record = Record(
            path=path,
            id=origin.queued.id if origin.queued else os.urandom(16).hex(),
            user=this_user(),
            task=origin.queued.task if origin.queued else configuration.name,
            status="running",
            units={"computed": 0, "reused": 0, "failed": 0},
            inputs=plan.inputs,
            settings=settings,
            changed=changed,
            declared_metrics=dict(configuration.task.metrics),
            device=plan.device,
            workers=plan.resources.workers,
            command=origin.command,
            sweep=origin.sweep,
            reason=origin.reason,
            started=origin.started,
            versions=ours | configuration.libraries,
            code=self._code(),
            program=configuration.program,
            # A plugin may write a file of this name itself, so its curves get the name at the end.
            curves=f".{CURVES}" if configuration.in_process else CURVES,
            resumed_from=origin.resumes.name if origin.resumes else None,
            trace=TRACE if configuration.own_code else None,
            gpus=gpus,
            **this_process(),
        )

    @property
    def curves(self) -> Path:
        return self.record.path / (self.record.curves or CURVES)

    def start(self) -> None:
        path = self.record.path
        self.update()
        scratch_of(path).mkdir(parents=True, exist_ok=True)  # by which a killed run is found
        (path / "run.log").touch()
        self.check_reads()
        (scratch_of(path) / "reserve").write_bytes(bytes(_RESERVE_BYTES))
        self._write_diff()
        if note := self.plan.configuration.run_settings.note:
            set_note(path, self.secrets.text(note))
        if self.record.code and (reason := self.record.code.get("unknown")):
            self.warn(f"git failed, so the state of the code is unknown: {reason}")
        if self.origin.resumes or self.plan.configuration.own_code:
            self.open_files()

    def check_reads(self) -> None:
        """Call it once the record is on disk, from when `prune` spares the runs that it names."""
        with prune_lock(self.plan.outputs, shared=True):
            for run in self.plan.reads:
                if not Path(run["path"]).exists():
                    raise Refused(f"the run {run['run']} has just been deleted; name another")

    def open_files(self) -> WorkingFolder:
        """Gives the run its `files/`, which is a link to its working folder until it ends."""
        if not self.folder:
            code = self.plan.configuration.own_code
            make = code.working_folder if code else WorkingFolder
            self.folder = folder = make(self.plan.outputs, self.origin.resumes)
            folder.attach(self.outputs.files, self.curves)
            inherited_bytes = folder.inherited.curves_bytes if folder.inherited else 0
            self.update(working_folder=folder.path.name, inherited_bytes=inherited_bytes)
        return self.folder

    def change(self, **fields: Any) -> None:
        """Changes fields of the record, which has them on disk after the next `update`."""
        self.record = replace(self.record, **fields)

    def update(self, **fields: Any) -> None:
        """Changes fields of the record, on disk too. This is where its credentials are masked."""
        record, count = replace(self.record, **fields), len(self.secrets)
        if count != self._masked[0]:  # A script's parser may tell of a secret once it runs.
            config = as_yaml(self.secrets.settings(self._config))
            write_atomically(record.path / "config.yaml", config)
        if count != self._masked[0] or record.settings is not self._masked[1]:
            record = replace(record, settings=self.secrets.settings(record.settings))
            self._masked = count, record.settings
        self.record = _masked(record, self.secrets)
        write_record(self.record, record.path / "run.json")
        if self.origin.on_masked and self.record.command != record.command:
            self.origin.on_masked(self.secrets)

    def warn(self, text: str) -> None:
        """Tells the user something that the record should keep."""
        if text not in self.record.warnings:
            self.change(warnings=[*self.record.warnings, text])
            warn(text)

    def without_ignored(self, files: list[str]) -> list[str]:
        """Takes in further files of the code, and returns those that git doesn't ignore."""
        if not (tree := self._work_tree):
            return files
        tree.add_untracked(files)
        return [file for file in files if not tree.may_ignore(file)]

    def close_files(self, whole: bool) -> None:
        """Puts the run's files in their final places and records their checksums."""
        path, is_published = self.record.path, False
        try:
            (scratch_of(path) / "reserve").unlink(missing_ok=True)
            self._close_working_folder()
            if whole:
                self.outputs.publish()
                is_published = True
        finally:
            partial = None if is_published else self.outputs.keep_partial()
            self.record = replace(self.record, partial=partial)
            shutil.rmtree(scratch_of(path), ignore_errors=True)
        add_other_ranks(self.curves)
        curves = self.curves if self.curves.is_file() else None
        if curves and self.record.inherited_bytes:
            drop_superseded(curves, self.record.inherited_bytes)
        if curves and curves.name != CURVES:
            curves = curves.rename(path / self.outputs.free_name(CURVES))
        self.record = replace(self.record, curves=curves.name if curves else None)
        if self._work_tree:
            here = imported_modules().values() if self.plan.configuration.in_process else ()
            self._work_tree.add_untracked([*self.sources, *here])
            self._write_diff()
        code = self._code()
        kept = self.record.curves, self.record.environment, self.record.sources, self.record.trace
        names = (partial, *kept, code and code["diff"])
        others = (name for name in names if isinstance(name, str))
        self.record = replace(self.record, code=code, outputs=self.outputs.record(others))

    def _code(self) -> RecordedCode | None:
        if self._snapshot:
            code, patch = self._snapshot
            return code and code | {"diff": self._diff if patch else None}
        return self._work_tree.state(self._diff) if self._work_tree else None

    def _write_diff(self) -> None:
        diff = self._snapshot[1] if self._snapshot else self._work_tree and self._work_tree.diff()
        if diff:
            with replacing(self.record.path / self._diff) as draft:
                draft.write_bytes(diff)

    def _close_working_folder(self) -> None:
        if folder := self.folder:
            settle(self.record.path)
            folder.close()
            if folder.inherited:
                folder.inherited.share_unchanged(self.outputs.files)


def _masked(record: Record, secrets: Secrets) -> Record:
    """Masks all that a record holds of the user's text, other than its settings."""
    program: Any = record.program and dict(record.program)
    for name in {"words", "added", "overrides"}.intersection(program or ()):
        program[name] = secrets.words(program[name])
    return replace(
        record,
        error=record.error and secrets.text(record.error),
        warnings=list(map(secrets.text, record.warnings)),
        command=secrets.words(record.command),
        program=program,
        inputs={k: v | {"spec": secrets.settings(v["spec"])} for k, v in record.inputs.items()},
    )


@dataclass(frozen=True, repr=False)
class LiveRun(Run):
    """The run, with its recorder, for the tasks that runner makes of scripts and pipelines."""

    recorder: Recorder
