"""One thing that a task can read."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from runner.inputs.runs import RunLookup
from runner.inputs.stamps import Basis, Stamp, note_unsure_read
from runner.masking import mask, unsigned
from runner.observer.watcher import muted
from runner.storage.stats import Stat

PIPE = "pipe:"


@dataclass(frozen=True, slots=True, repr=False)
class File:
    """A local file, a URL or a command's output. As text it is its location, masked."""

    location: str
    name: str
    """Its path below the folder, or the fixed part of the pattern, that led to it."""
    size: int | None = None
    stamp: str | None = None
    """What changes when the content does. Work on a file that has none is never reused."""
    listed: bool = False
    """Whether it was found in a folder, rather than named or matched."""

    @classmethod
    def of(cls, path: str | os.PathLike[str], name: str | None = None) -> "File":
        """Returns the local file at `path`, as it is now."""
        location, size, stamp = RunLookup().describe(str(Path(path).absolute()))
        return cls(location, name or Path(path).name, size, stamp)

    @property
    def path(self) -> Path | None:
        """None for a stream, which `open` can read only from start to end."""
        return Path(self.location) if self.location.startswith("/") else None

    def open(self) -> AbstractContextManager[IO[bytes]]:
        if not self.location.startswith("/"):
            kind = kind_of(self.location)
            with muted():  # It counts by its stamp, and not by the archive that holds it.
                return kind.open_file(self)
        with _noting_errors():
            return open(self.location, "rb")  # noqa: PTH123 (Path costs more than a small read)

    def read_bytes(self) -> bytes:
        with self.open() as stream, _noting_errors():
            return stream.read()

    def read_text(self) -> str:
        """Returns the content as UTF-8, without a byte order mark."""
        return self.read_bytes().decode("utf-8-sig")

    def __str__(self) -> str:
        return self.location if self.location.startswith("/") else mask(self.location)

    def __repr__(self) -> str:
        return f"File({str(self)!r})"


class InputKind(Protocol):
    """A kind of input: what `runner_inputs` gives for the scheme of a URL."""

    def find_files(self, specs: Sequence[str]) -> Iterable[File]:
        """Returns the files that these URLs name, or raises `Refused`."""

    def open_file(self, file: File) -> AbstractContextManager[IO[bytes]]: ...


def kind_of(url: str) -> InputKind:
    from runner.hooks.parts import load_part  # which a worker that reads local files never needs

    advice = ". Read it with 'pipe:COMMAND', or install a plugin"
    kind: InputKind = load_part("runner_inputs", url.partition(":")[0], advice)
    return kind


def identity(file: File) -> tuple[object, ...] | None:
    """Returns what a file counts as in a fingerprint. With a checksum, its place doesn't matter."""
    if file.stamp is None:
        return None
    place = None if Stamp.parse(file.stamp).basis is Basis.CHECKSUM else unsigned(file.location)
    return place, file.name, file.size, file.stamp, file.listed


def stat_when_found(file: File) -> Stat | None:
    """Returns the size and time that a local file counts by, if it counts by those."""
    basis, value = Stamp.parse(file.stamp or "")
    if file.location[:1] != "/" or basis is not Basis.MODIFIED or not value.lstrip("-").isdecimal():
        return None
    return Stat(file.size, int(value))


@contextmanager
def _noting_errors() -> Iterator[None]:
    """Notes a failure of the machine, such as a bad disk or too many open files."""
    try:
        yield
    except (OSError, MemoryError) as error:
        if not isinstance(error, FileNotFoundError):
            note_unsure_read(type(error).__name__)
        raise
