"""What a remote holds, as data. All of it may be hostile, so each piece is checked when read.

    runner-remote.json                 the format
    files/AB/CHECKSUM                  each content, once
    runs/TASK/v0007.MARK.json          an `Entry`, written last: the run is whole if this is
    steps/DIGESTS/TIME.MARK.json       a `Step`, by what it was asked to do
    tags/TASK/NAME, notes/MARK.json    the mark of the tag's run, and a `Note`

A run's mark is the start of its id.
"""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from runner.errors import Failed, Refused
from runner.storage.record import LIVE, Record, record_from
from runner.storage.sweep import Sweep

T = TypeVar("T")
Stored = Record | Sweep

FORMAT = 1
SWEEPS = "sweeps"
MARK_LENGTH = 16
_TASK = r"(?!reports/)[^./\x00][^/\x00]{0,99}"
_VERSION = r"v[0-9]{4,9}"
_MARK = rf"[0-9a-f]{{{MARK_LENGTH}}}"
ADDRESS = re.compile(rf"({_TASK})/({_VERSION})\.({_MARK})")
REFERENCE = re.compile(rf"({_TASK})/({_VERSION})(?:\.(?:({_MARK})|gone))?")
"""A run's name in a record. One that isn't in the record's root has its mark, or is gone."""
_MOST_NESTING = 200

Mark = Annotated[str, msgspec.Meta(pattern=rf"\A{_MARK}\Z")]
Digest = Annotated[str, msgspec.Meta(pattern=r"\Axxh3:[0-9a-f]{32}\Z")]
Size = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


class Damaged(Failed):
    """Something is wrong with one run. The others can still travel."""


class RunAddress(NamedTuple):
    """What a remote calls a run. Two users may each have pushed a `train/v0007`."""

    task: str
    version: str
    mark: str

    @classmethod
    def of(cls, stored: Stored) -> "RunAddress":
        return cls(stored.name.partition("/")[0], stored.path.name, stored.id[:MARK_LENGTH])

    @property
    def name(self) -> str:
        return f"{self.task}/{self.version}"

    def __str__(self) -> str:
        return f"{self.name}.{self.mark}"


class Content(NamedTuple):
    checksum: Digest
    size: Size


class ListedFile(NamedTuple):
    checksum: Digest
    size: Size
    mtime_ns: Annotated[int, msgspec.Meta(gt=-(1 << 62), lt=1 << 62)]
    is_executable: bool
    is_recorded: bool
    """Whether the manifest has it."""

    @property
    def content(self) -> Content:
        return Content(self.checksum, self.size)


@dataclass(frozen=True)
class Listing:
    """All that is in a run's directory but its record, its manifest and the links to its steps."""

    files: dict[str, ListedFile] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    also_recorded: dict[str, Content] | None = None
    """The manifest's links and dropped files. None if the run has no manifest."""

    def check(self) -> None:
        """Refuses whatever could lead out of the run's directory."""
        folders = set(self.folders)
        names = [*self.files, *self.links, *folders]
        for name in [*names, *(self.also_recorded or ())]:
            _check_inside(name)
        if len(set(names)) < len(names):
            raise Damaged("its list of files has one name twice")
        for name in names:
            if (parent := name.rpartition("/")[0]) and parent not in folders:
                raise Damaged(f"it would write {name!r} through a link or a file")
        for name, target in self.links.items():
            # With `..` only at the start of each, and no link above it, no chain of links escapes.
            is_plain = "\0" not in target and os.path.normpath(target) == target
            if not is_plain or target[0] == "/" or target.split("/").count("..") > name.count("/"):
                raise Damaged(f"its link {name!r} would lead outside the run")


@dataclass(frozen=True)
class Reference:
    """A run or a sweep that a record names."""

    name: str
    mark: Mark | None
    """None if it was gone when this was pushed."""
    paths: list[str]
    """The ways in which the record, the config and the trace may spell its directory."""


@dataclass(frozen=True)
class Entry:
    record: dict[str, Any]
    """`run.json` or `sweep.json`."""
    references: list[Reference]
    needs: list[Mark]
    """The runs that it came from, which were pushed before it."""
    baselines: list[Mark]
    listing: Content

    def stored(self, address: RunAddress) -> Stored:
        """Returns its record, which must be this run's and name no path outside it."""
        kind: Any = Sweep if address.task == SWEEPS else Record
        try:
            stored: Stored = record_from(kind, self.record, Path(address.name), "its record")
        except Refused as refusal:
            raise Damaged(str(refusal).partition("; restore")[0]) from None
        if RunAddress.of(stored) != address or stored.status in LIVE or not stored.started.tzinfo:
            raise Damaged("its record is not that of this ended run")
        for path in filter(None, _paths_in(stored)):
            _check_inside(path.removesuffix("/"))
        declared = {each.name for each in self.references}
        for name in (names := names_in(stored)):
            _check_inside(name)
        # An input may be a run that was copied out of its root, under any name.
        in_a_root = filter(REFERENCE.fullmatch, names)
        for name in {*in_a_root, *names_in(stored, with_inputs=False), *declared}:
            if not (name in declared and REFERENCE.fullmatch(name)):
                raise Damaged(f"its record refers to {name!r}, which is no run's name")
        return stored


@dataclass(frozen=True)
class PushedStep:
    """What it takes to tell whether a run can stand for a step, without fetching the run."""

    address: RunAddress
    key: dict[str, Any]
    """`.step.json`."""
    trace: Content


@dataclass(frozen=True)
class Note:
    text: str
    mtime_ns: Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


def encoded(value: object) -> bytes:
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode() + b"\n"


def decoded(data: bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(json.loads(data), kind)
    except (ValueError, RecursionError) as error:
        raise Damaged(f"{what} is damaged ({error})") from None


def record_file(task: str) -> str:
    return "sweep.json" if task == SWEEPS else "run.json"


def names_in(stored: Stored, with_inputs: bool = True) -> list[str]:
    """Returns every name of a run or a sweep that a record has."""
    if isinstance(stored, Sweep):
        in_points = [name for point in stored.points for name in point.runs]
        names = [*stored.reads, *(job.run for job in stored.jobs), *in_points]
    else:
        inputs = stored.inputs.values() if with_inputs else ()
        names = [each["run"] for given in inputs for each in given["runs"]]
        names += [stored.sweep, *(step["run"] for step in stored.steps.values())]
    return list(dict.fromkeys(filter(None, [*names, stored.resumed_from])))


def _paths_in(stored: Stored) -> Iterator[str | None]:
    yield stored.code["diff"] if stored.code else None
    if isinstance(stored, Record):
        yield from (stored.curves, stored.partial, stored.environment, stored.trace, stored.sources)
        yield from (output["path"] for output in stored.outputs.values())
        yield from (f"steps/{step.replace('/', '//')}" for step in stored.steps)


def _check_inside(path: str) -> None:
    parts = path.split("/")
    if "\0" in path or {"", ".", ".."} & {*parts} or len(parts) > _MOST_NESTING:
        raise Damaged(f"it names {path!r}, which isn't a path inside the run")
