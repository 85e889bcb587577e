"""A trace as data, and as JSON lines: its facts first, and then its files in blocks.

A name in a trace is relative to the project's folder where it lies inside that, or else absolute.
A folder's name ends in a slash, but for the project's own, which is empty.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Generic, Self, TypeVar

import msgspec
import xxhash

from runner.secrets import Secrets
from runner.storage.files import replacing
from runner.storage.record import Record, decode_json

TRACE = ".trace.jsonl"

T = TypeVar("T")
Content = tuple[int, int, int, str | None]
"""A file's size, its modification and change times, and its checksum if it counts by that."""

ELSEWHERE = -1
"""In place of a time that was another machine's."""

ABSENT, IS_FOLDER = -1, -2
"""What a look-up found, where that is not a file's size."""

_BLOCK = 20_000
_PARTS = ("read", "written", "looked_up")


class Files(Generic[T]):
    """A value for each of any number of files. All but the newest are held as text, to be small."""

    def __init__(self) -> None:
        self.blocks: list[bytes] = []
        self._newest: dict[str, dict[str, T]] = {}
        self._count = 0

    @classmethod
    def of(cls, values: Mapping[str, T]) -> Self:
        files = cls()
        for name, value in values.items():
            files.add(*split(name), value)
        return files

    def add(self, folder: str, name: str, value: T) -> None:
        if self._count == _BLOCK:
            self.blocks, self._newest, self._count = self.lines(), {}, 0
        self._newest.setdefault(folder, {})[name] = value
        self._count += 1

    def drop_recent(self, folder: str, name: str) -> None:
        self._newest.get(folder, {}).pop(name, None)

    def take(self, names: Collection[str]) -> dict[str, T]:
        """Removes and returns those of these files that it has."""
        taken: dict[str, T] = {}
        places = [split(name) for name in names]

        def take_from(block: dict[str, dict[str, T]]) -> bool:
            found = [(folder, name) for folder, name in places if name in block.get(folder, ())]
            taken.update({folder + name: block[folder].pop(name) for folder, name in found})
            return bool(found)

        take_from(self._newest)
        for number, text in enumerate(self.blocks if places else ()):
            if take_from(block := decode_json(text)):
                self.blocks[number] = _encoded(block)
        return taken

    def folders(self) -> Iterator[tuple[str, dict[str, T]]]:
        """Yields the files by their folder, which may come more than once."""
        for text in self.blocks:
            yield from decode_json(text).items()
        yield from self._newest.items()

    def lines(self) -> list[bytes]:
        newest = {folder: files for folder, files in self._newest.items() if files}
        return [*self.blocks, *([_encoded(newest)] if newest else [])]

    def __iter__(self) -> Iterator[tuple[str, T]]:
        return (
            (folder + n, value) for folder, files in self.folders() for n, value in files.items()
        )


@dataclass
class Environment:
    """The one Python that a run used."""

    python: str
    """Its version."""
    started_by: str | None
    """In a command, a name on PATH or a path in the project. None where runner chose it."""
    programs: str
    """Its `bin/`; empty for the system's."""
    sites: list[str]
    installed: dict[str, str] = field(default_factory=dict)
    """The files that were read in those folders, each with its `placeless_checksum`."""


@dataclass
class SourceMachine:
    """What a trace that was pushed keeps of the machine that it was made on."""

    home: str
    environment: Environment | None
    spelt: dict[str, str] = field(default_factory=dict)
    """For the path that a run has now, the name under which the code read it."""


@dataclass
class Facts:
    """All of a trace but its files."""

    root: str = ""
    """Where the project's folder was."""
    cwd: str | None = None
    """The current folder, if what was read may depend on it."""
    listings: dict[str, str] = field(default_factory=dict)
    """A digest of the names in each folder that was listed."""
    patterns: dict[str, str] = field(default_factory=dict)
    """A digest of what each pattern matched."""
    links: dict[str, str] = field(default_factory=dict)
    """Where each link that was looked up led."""
    unread: dict[str, Content] = field(default_factory=dict)
    """Those of the files that were looked up, and never opened, that count by more than size."""
    no_modules: dict[str, list[str]] = field(default_factory=dict)
    """The modules that were searched for in vain, by the folder."""
    modules: dict[str, str] = field(default_factory=dict)
    """The file of each of the user's own top-level modules, in a unit's trace."""
    libraries: dict[str, dict[str, str]] = field(default_factory=dict)
    """The versions of those loaded, by their folder; under "" those beside runner, and Python."""
    variables: dict[str, str] = field(default_factory=dict)
    """A digest of each one's value."""
    programs: dict[str, str] = field(default_factory=dict)
    """Where PATH led to for each program that was started."""
    transient: list[str] = field(default_factory=list)
    """The written files that needn't stay as they were left: logs and temporary files."""
    unobserved: list[str] = field(default_factory=list)
    """The programs whose accesses couldn't be seen."""
    doubt: str | None = None
    """Why it may not tell all that its run rests on."""
    anchor: str = ""
    """In a unit's trace, the module whose project its names start from."""
    previous: str | None = None
    """In a unit's trace, the trace that has what its worker had read before."""
    source: SourceMachine | None = None
    """Set once it has been pushed."""


@dataclass
class Trace(Facts):
    read: Files[Content] = field(default_factory=Files)
    written: Files[Content] = field(default_factory=Files)
    """Those outside the run's own folder, as it left them."""
    looked_up: Files[int] = field(default_factory=Files)

    @classmethod
    def load(cls, file: Path) -> Self | None:
        """Returns the trace in a file, or None if that is missing or damaged."""
        with suppress(OSError), file.open("rb") as stream:
            return cls.parse(stream)
        return None

    @classmethod
    def parse(cls, stream: BinaryIO) -> Self | None:
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            header = decode_json(stream.readline())
            trace = cls(**vars(msgspec.convert(header, Facts)))
            for part in _PARTS:
                getattr(trace, part).blocks = list(islice(stream, header[part]))
            return trace if stream.readline() == _seal(trace._lines()) else None
        return None

    @classmethod
    def of(cls, run: Record) -> Self | None:
        return cls.load(run.path / run.trace) if run.trace else None

    def without_files(self) -> "Trace":
        return Trace(**{each.name: getattr(self, each.name) for each in fields(Facts)})

    def text(self, secrets: Secrets | None = None) -> list[bytes]:
        """Returns its lines. A name that holds a secret is masked, and so never holds again."""
        lines = self._lines()
        for number, line in enumerate(lines if secrets else ()):
            if secrets and secrets.are_in(line.decode()):
                lines[number] = _encoded(_masked(decode_json(line), secrets))
        return [*lines, _seal(lines)]

    def write(self, file: Path, secrets: Secrets | None = None) -> None:
        with replacing(file) as draft, draft.open("wb") as stream:
            stream.writelines(self.text(secrets))

    @property
    def versions(self) -> dict[str, str]:
        """Each library's version, in whichever environment it was first loaded."""
        pairs = (pair for each in reversed(self.libraries.values()) for pair in each.items())
        return dict(sorted(dict(pairs).items()))

    def _lines(self) -> list[bytes]:
        parts: dict[str, list[bytes]] = {part: getattr(self, part).lines() for part in _PARTS}
        header = {name: len(parts[name]) if name in parts else v for name, v in vars(self).items()}
        # Left out where it is None, so that the seal of a trace from before this field holds.
        if source := header.pop("source"):
            header["source"] = msgspec.to_builtins(source)
        return [_encoded(header), *(line for lines in parts.values() for line in lines)]


def is_same(one: Content, other: Content) -> bool:
    return one[3] == other[3] if one[3] and other[3] else tuple(one[:2]) == tuple(other[:2])


def split(name: str) -> tuple[str, str]:
    """Returns the name of a file's folder, and its own."""
    folder, slash, last = name.rpartition("/")
    return folder + slash, last


def _masked(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, dict):
        return {_masked(name, secrets): _masked(each, secrets) for name, each in value.items()}
    if isinstance(value, list):
        return [_masked(each, secrets) for each in value]
    return secrets.settings(value) if isinstance(value, str) and secrets.are_in(value) else value


def _encoded(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def _seal(lines: list[bytes]) -> bytes:
    """Returns the last line, by which a trace that was cut or changed is the same as none."""
    hasher = xxhash.xxh3_128()
    for line in lines:
        hasher.update(line)
    return _encoded({"checksum": f"xxh3:{hasher.hexdigest()}"})
