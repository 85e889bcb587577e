"""What a push or a pull has done, and its progress meanwhile."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from runner.progress import progress
from runner.terminal import format_size

T = TypeVar("T")

_BATCH = 64
_SHOW_EVERY_S = 0.1
_FILE_WEIGHT = 64 << 10
"""Starting on a file takes about as long as moving so many bytes."""


@dataclass
class Tally:
    runs: dict[str, str] = field(default_factory=dict)
    """The name in this root of each run that travelled, by its address on the remote."""
    unchanged: int = 0
    """How many runs the other side had already."""
    files: int = 0
    size: int = 0
    """Of those files, in bytes."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The status of each run that is live."""
    tags: list[str] = field(default_factory=list)
    kept_tags: dict[str, str] = field(default_factory=dict)
    """The tags that would have moved, and the run that each stays on."""
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def moving(
        self, label: str, sizes: Sequence[int]
    ) -> Iterator[Callable[[Iterable[bytes]], Iterator[bytes]]]:
        """Shows progress, and yields the function through which each file's bytes are to pass."""
        lock, total, shown = threading.Lock(), sum(sizes), 0.0
        files_before, bytes_before = self.files, self.size

        def add(files: int, size: int) -> None:
            nonlocal shown
            with lock:
                self.files, self.size = self.files + files, self.size + size
                if time.monotonic() - shown > _SHOW_EVERY_S:
                    shown, done = time.monotonic(), self.size - bytes_before
                    note = f"{format_size(done)} of {format_size(total)}"
                    update(done + _FILE_WEIGHT * (self.files - files_before), note)

        def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
            size = 0
            try:
                for chunk in chunks:
                    size += len(chunk)
                    add(0, len(chunk))
                    yield chunk
            except BaseException:  # Another try starts from the first byte.
                add(0, -size)
                raise
            add(bool(size), 0)

        with progress(label, total + _FILE_WEIGHT * len(sizes)) as update:
            yield counted


def in_batches(runs: Sequence[T]) -> Iterator[Sequence[T]]:
    """The files of a batch go side by side, and only its lists of files are in memory."""
    return (runs[start : start + _BATCH] for start in range(0, len(runs), _BATCH))
