"""`run.json`: what a run was and how it ended. Reading one needs no plugin."""

import json
import os
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, TypeVar, cast

import msgspec
import xxhash

from runner.errors import Refused
from runner.storage.columns import read_columns, without_superseded
from runner.storage.extremes import Extremes, extremes_of, split_extreme
from runner.storage.files import write_atomically
from runner.storage.liveness import is_live
from runner.storage.notes import note_of
from runner.task.outputs import Metric

FORMAT = 1
USAGE_CURVES = ".usage.jsonl"
REACHED = "reached."
"""In a sample of usage, `reached.NAME` is the step that a curve had come to, which dates it."""
HEARD = ".heard"
"""The folder in a live or killed run in which the guest writes down what trainers log."""

Status = Literal["queued", "running", "succeeded", "failed", "interrupted", "stopped"]
LIVE = ("queued", "running")
_STORED_AS = {"queued": "running", "stopped": "interrupted"}
"""Format 1 has four statuses. A file has the nearest of them, and these two as its `substatus`."""
T = TypeVar("T")


class RecordedRun(TypedDict):
    """A run that an input came from."""

    run: str
    path: str
    status: str


class RecordedInput(TypedDict):
    spec: list[str]
    files: int
    size: int
    fingerprint: str | None
    runs: list[RecordedRun]


class RecordedOutput(TypedDict):
    path: str
    description: str
    files: int
    size: int
    checksum: str
    show: list[dict[str, Any]]


class RecordedCode(TypedDict):
    """The state of the git work tree that holds the task's code."""

    commit: str | None
    """None before the first commit."""
    branch: str | None
    dirty: bool
    diff: str | None
    """The file in the run that holds the uncommitted changes."""
    checksum: str | None
    """The checksum of those changes."""
    unknown: NotRequired[str]
    """Why git couldn't tell. The code then counts as `dirty`."""
    ignored: NotRequired[list[str]]
    """The files that the run used and git ignores, which neither the commit nor the patch has."""


class RecordedProgram(TypedDict):
    """How to start a script, function, command or pipeline again."""

    kind: str
    words: list[str]
    """The file, the module and the function's name, or the command."""
    flags: list[str]
    """Hydra's `--config-...` flags."""
    overrides: list[str]
    """The arguments of an app or a pipeline, masked, or the keys of a command."""
    cwd: str
    added: NotRequired[list[str]]
    """The words that `resume` put after them."""
    options: NotRequired[dict[str, dict[str, dict[str, Any]]]]
    """For each setting of a script, its flags, and what each `sets` or `takes`."""


class RecordedStep(TypedDict):
    """One step of a pipeline."""

    run: str | None
    status: str
    """Its run's, or `skipped`."""
    reused: bool
    needs: list[str]
    seconds: float | None


class RecordedRequirement(TypedDict):
    text: str
    value: int | float | None
    bound: int | float
    met: bool


class RecordedUsage(TypedDict):
    """What all of a run's processes used. Memory is in bytes."""

    cpu_seconds: float
    peak_memory: int
    gpu_peak_memory: NotRequired[int]
    gpu_utilisation: NotRequired[float]
    """The mean, in percent."""


@dataclass(frozen=True, kw_only=True)
class Record:
    """One run, as its directory tells it."""

    path: Path
    id: str = ""
    """Unique anywhere, and the same in every copy. `name` is unique only in one outputs root."""
    task: str
    status: Status
    error: str | None = None
    signal: int | None = None
    """The signal that interrupted it."""
    metrics: dict[str, int | float] = field(default_factory=dict)
    extremes: Extremes | None = None
    """The lowest and highest value of each curve that has more than its metric; set at the end."""
    units: dict[str, int] = field(default_factory=dict)
    """How many were `computed`, `reused` and `failed`."""
    inputs: dict[str, RecordedInput] = field(default_factory=dict)
    outputs: dict[str, RecordedOutput] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """Every key's value, as `config.yaml` has it."""
    changed: list[str] = field(default_factory=list)
    """The keys that differ from their defaults."""
    declared_metrics: dict[str, Metric] = field(default_factory=dict)
    device: str = "cpu"
    workers: int = 1
    command: list[str] = field(default_factory=list)
    sweep: str | None = None
    reason: str | None = None
    """For a pipeline's step, why no earlier run could stand for it."""
    started: datetime
    ended: datetime | None = None
    versions: dict[str, str] = field(default_factory=dict)
    user: str | None = None
    host: str = ""
    pid: int = 0
    pid_started: float = 0.0
    code: RecordedCode | None = None
    program: RecordedProgram | None = None
    curves: str | None = None
    """The file in the run that holds what `log_metrics` was given, and what was found."""
    found: list[str] = field(default_factory=list)
    """The curves that were found in the code's own logs."""
    usage: RecordedUsage | None = None
    partial: str | None = None
    """The folder in the run that holds outputs which the task didn't finish."""
    resumed_from: str | None = None
    working_folder: str | None = None
    """The name under `.work` that its `files/` had while it was live."""
    inherited_bytes: int = 0
    """How much of its curves the run that it resumed had logged."""
    environment: str | None = None
    """The file in the run that lists the libraries of the interpreter that ran the code."""
    trace: str | None = None
    """The file in the run that says what its code read and wrote."""
    sources: str | None = None
    """The folder in the run that has the project's code and config, as those were read."""
    warnings: list[str] = field(default_factory=list)
    """What its user should know, though it didn't fail the run."""
    steps: dict[str, RecordedStep] = field(default_factory=dict)
    gpus: list[str] | None = None
    requirements: list[RecordedRequirement] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.id:
            object.__setattr__(self, "id", derived_id(self.task, self.started, self.host, self.pid))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Record":
        """Reads the run in this directory. One whose process is gone reads as interrupted."""
        folder = Path(os.path.realpath(path))
        record = read_record(cls, folder, "run.json")
        process = (record.host, record.pid, record.pid_started)
        if record.status in LIVE and not is_live(folder, *process, folder / "run.json"):
            # It may have ended between the read and the look at its process.
            record = read_record(cls, folder, "run.json")
            if record.status in LIVE:
                return replace(record, status="interrupted", error="its process is gone")
        return record

    @property
    def name(self) -> str:
        """The task and the version, such as `wds_resize/v0007`."""
        return f"{self.task}/{self.path.name}"

    @property
    def headlines(self) -> dict[str, int | float]:
        """The headline metrics, or all of them for a task that declares none."""
        names = [name for name, metric in self.declared_metrics.items() if metric.headline]
        return {name: self.metrics[name] for name in names or self.metrics if name in self.metrics}

    @property
    def note(self) -> str:
        """What the run was for, if its user has said."""
        return note_of(self.path)

    @property
    def seconds(self) -> float | None:
        return (self.ended - self.started).total_seconds() if self.ended else None

    def metric(self, name: str) -> int | float | None:
        """Returns a metric, or for `max(NAME)` and `min(NAME)` that value of its curve."""
        way, curve = split_extreme(name)
        if name in self.metrics or not way:
            return self.metrics.get(self._spelt(name))
        step, _, inner = curve.partition(".")
        if step in self.steps and (run := self.path / "steps" / step).exists():
            return Record.load(run).metric(f"{way}({inner})")
        curve = self._spelt(curve)
        if (extremes := self.extremes) is None:
            extremes = extremes_of(read_columns(self.path / self.curves) if self.curves else ())
        return extremes[curve][way == "max"] if curve in extremes else self.metrics.get(curve)

    def curve(self, name: str) -> list[tuple[int | float, int | float]]:
        """Returns each `(step, value)` logged under a name. A pipeline has `STEP.NAME`."""
        step, _, inner = name.partition(".")
        if step in self.steps and (run := self.path / "steps" / step).exists():
            return Record.load(run).curve(inner)
        name = self._spelt(name)
        blocks = read_columns(self.path / self.curves) if self.curves else ()
        points = [p for block in blocks if name in block for p in zip(*block[name], strict=True)]
        return without_superseded(points, itemgetter(0)) if self.resumed_from else points

    def _spelt(self, name: str) -> str:
        """Returns a found curve's own name, given TensorBoard's: `eval_loss` for `eval/loss`."""
        spellings = name, name.removeprefix("train/"), name.replace("/", "_", 1)
        return (
            name if name in self.metrics else next(filter(self.found.__contains__, spellings), name)
        )


def derived_id(task: str, started: datetime, host: str, pid: int) -> str:
    """Returns an id from what is fixed at the start, for a record that has none."""
    return xxhash.xxh3_128_hexdigest(ascii([task, started.isoformat(), host, pid]).encode())


def is_run(folder: Path) -> bool:
    """Says whether a folder is a run. Other tools write a `run.json` too, but not the rest."""
    return all((folder / name).is_file() for name in ("run.json", "config.yaml", "run.log"))


def now() -> datetime:
    return datetime.now(UTC)


def as_json(stored: object) -> dict[str, Any]:
    """Returns the record of a run or a sweep as plain values."""
    return {"format": FORMAT, **msgspec.to_builtins(stored, enc_hook=str)}


def stored_fields(stored: object) -> dict[str, Any]:
    """Returns what the file of a run or a sweep holds."""
    fields = as_json(stored)
    del fields["path"]  # so that the directory can be moved
    if (status := fields.get("status")) in _STORED_AS:
        fields |= {"status": _STORED_AS[status], "substatus": status}
    return fields


def write_record(stored: object, file: Path) -> None:
    write_atomically(file, json.dumps(stored_fields(stored), indent=2) + "\n")


def decode_json(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:  # It refuses NaN and lone surrogates, which a setting can hold.
        return json.loads(data)


def read_record(kind: type[T], folder: Path, name: str) -> T:
    file = f"{folder}/{name}"
    try:
        with open(file, "rb") as stream:  # noqa: PTH123
            fields = decode_json(stream.read())
    except OSError as error:
        raise Refused(f"can't read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(file, error) from None
    return record_from(kind, fields, folder, file)


def record_from(kind: type[T], fields: Any, folder: Path, file: str) -> T:
    """Returns the run or sweep in `folder`, given what its `file` holds."""
    try:
        if fields["format"] > FORMAT:
            raise Refused(
                f"{file} has format {fields['format']} and this runner reads up to {FORMAT}; "
                "upgrade runner"
            )
        status = {"status": fields["substatus"]} if fields.get("substatus") in _STORED_AS else {}
        stored: Any = msgspec.convert({**fields, **status, "path": folder}, kind)
        for time in filter(None, (stored.started, stored.ended)):
            if not (time.tzinfo and 1 < time.year < 9999):
                raise ValueError(f"{time} is no time with a zone")
        return cast(T, stored)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise _damaged(file, error) from None


def _damaged(file: str, error: Exception) -> Refused:
    return Refused(f"{file} is damaged ({error}); restore it, or delete its folder")
