"""What a server wrote during this run: its two streams, and its own log files."""

import mmap
import os
import re
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner_tasks.serving.fault import without_controls

MAX_DEPTH = 3
_LOG_PATH = re.compile(r"\.log(\.[^/]*)?$|(^|/)(logs?|PipelineServingLogs)/")
_TAIL_BYTES = 4096


@dataclass(frozen=True)
class Log:
    """The part of a file from `start` on."""

    name: str
    path: Path
    start: int = 0

    def line_with(self, words: str) -> str | None:
        if self.path.stat().st_size <= self.start:
            return None
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
            if (at := text.find(needle := words.encode(), self.start)) < 0:
                return None
            before = text[max(self.start, at - 200) : at].rpartition(b"\n")[2]
            after = text[at + len(needle) : at + len(needle) + 200].partition(b"\n")[0]
        return without_controls((before + needle + after).decode(errors="replace").strip())

    def copy(self, destination: Path, mask: Callable[[str], str]) -> None:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("rb") as source, destination.open("wb") as copy:
            source.seek(self.start)
            while lines := source.readlines(2**20):
                text = b"".join(lines).decode(errors="surrogateescape")
                copy.write(mask(text).encode(errors="surrogateescape"))


class LogFolder:
    """The log files in a server's folder. Make it first, so that earlier lines don't count."""

    def __init__(self, folder: Path, outputs: Path) -> None:
        self._folder, self._outputs = folder.resolve(), outputs.resolve()
        self._before = {
            _identity(now): (now, _tail(path, now.st_size)) for path, now in self._files()
        }

    def written(self, overwritten: Collection[str]) -> list[Log]:
        """Returns what was logged since. Files named in `overwritten` count from their start."""
        logs = []
        for path, now in self._files():
            start = 0
            if earlier := self._before.get(_identity(now)):
                then, tail = earlier
                if (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns):
                    continue
                grew = now.st_size > then.st_size and _tail(path, then.st_size) == tail
                if grew and str(path.resolve()) not in overwritten:
                    start = then.st_size
            logs.append(Log(path.relative_to(self._folder).as_posix(), path, start))
        return logs

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        seen = set()  # `runner ... 2> check.log` quotes the very words that are looked for.
        for descriptor in (1, 2):
            with suppress(OSError):
                seen.add(_identity(os.fstat(descriptor)))
        for folder, folders, names in os.walk(self._folder, followlinks=True):
            inside = Path(folder).relative_to(self._folder)
            deep = len(inside.parts) >= MAX_DEPTH
            folders[:] = [name for name in folders if not deep and self._enters(Path(folder, name))]
            # glog links a short name to each of its files; the file's own name goes first.
            for name in sorted(names, key=lambda name: (os.path.islink(f"{folder}/{name}"), name)):  # noqa: PTH114
                if _LOG_PATH.search((inside / name).as_posix()):
                    with suppress(OSError):
                        now = (path := Path(folder, name)).stat()
                        readable = stat.S_ISREG(now.st_mode) and os.access(path, os.R_OK)
                        if readable and _identity(now) not in seen:
                            seen.add(_identity(now))
                            yield path, now

    def _enters(self, folder: Path) -> bool:
        if os.path.islink(folder) and not _LOG_PATH.search(f"{folder.name}/"):  # noqa: PTH114
            return False
        is_run = os.path.exists(folder / "run.json")  # noqa: PTH110 (Path raises without access)
        return not (folder.name.startswith(".") or folder == self._outputs or is_run)


def log_tail(path: Path, lines: int = 8) -> str:
    tail = _tail(path, path.stat().st_size).decode(errors="replace")
    return without_controls(
        "\n".join([line for line in tail.splitlines() if line.strip()][-lines:])
    )


def _tail(path: Path, end: int) -> bytes:
    with path.open("rb") as file:
        return file.read(end - file.seek(max(0, end - _TAIL_BYTES)))


def _identity(status: os.stat_result) -> tuple[int, int]:
    """Returns what follows a file through rotation, as its name doesn't."""
    return status.st_dev, status.st_ino
