"""One thing that a task can read."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from runner.inputs.pipe import PIPE, open_pipe
from runner.masking import mask, unsigned

CHECKSUM = "xxh3:"
ETAG = "etag:"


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
        """The local file at `path`, as it is now."""
        from runner.inputs.local import Finder

        return Finder().file(str(Path(path).absolute()), name or Path(path).name)

    @property
    def path(self) -> Path | None:
        """None for a stream, which `open` can read only from start to end."""
        return Path(self.location) if self.location.startswith("/") else None

    def open(self) -> AbstractContextManager[IO[bytes]]:
        if self.location.startswith(PIPE):
            return open_pipe(self.location.removeprefix(PIPE))
        if self.location.startswith("/"):
            return open(self.location, "rb")  # noqa: PTH123 (a Path costs more than a small read)
        from runner.inputs.replies import Version
        from runner.inputs.transfer import open_url

        etag = self.stamp and self.stamp.removeprefix(ETAG)
        return open_url(self.location, Version(self.size, etag))

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def read_text(self) -> str:
        """The content as UTF-8, without a byte order mark."""
        return self.read_bytes().decode("utf-8-sig")

    def __str__(self) -> str:
        return self.location if self.location.startswith("/") else mask(self.location)

    def __repr__(self) -> str:
        return f"File({str(self)!r})"


def identity(file: File) -> tuple[object, ...] | None:
    """What a file counts as in a fingerprint. With a checksum, where it lies doesn't matter."""
    if file.stamp is None:
        return None
    place = None if file.stamp.startswith(CHECKSUM) else unsigned(file.location)
    return place, file.name, file.size, file.stamp, file.listed


def has_changed(file: File) -> bool:
    """Whether a local file's size or time is no longer what it was found with."""
    if not (file.stamp and file.stamp.lstrip("-").isdecimal()):
        return False
    try:
        status = os.stat(file.location)  # noqa: PTH116
    except OSError:
        return True
    return (status.st_size, str(status.st_mtime_ns)) != (file.size, file.stamp)
