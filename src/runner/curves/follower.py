"""Follows all of a run's logs, and keeps the run's curves up to date with them."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from runner.curves.claims import Claim
from runner.curves.copies import Copies
from runner.curves.discovery import Candidate
from runner.curves.log_file import LogFile, Spool
from runner.curves.reader import CurveReader, Point
from runner.curves.sources import fullest, sources_of
from runner.errors import Refused, describe
from runner.storage.directory import scratch_of
from runner.storage.record import Record

MAX_FILES = 500

_SHARE_OF_TIME = 0.01
_HEAD_START_S = 0.5
"""A live run may spend that share of its time on reading, and this much more."""
_BLOCKS_AT_ONCE = 4
_MOST_WARNINGS = 5


class Follower:
    def __init__(self, run: Record, folder: Path, started_ns: int, scrape: Sequence[str]) -> None:
        """`folder` is the run's working folder, and its code began at `started_ns`."""
        self.names: set[str] = set()
        """The curves that have been copied into the run."""
        self._outputs, self._folder, self._started_ns = run.path.parents[1], folder, started_ns
        self._copies = Copies(run.path / str(run.curves), run.inherited_bytes)
        self._spool = Spool(scratch_of(run.path))
        self._files: list[LogFile] = []
        self._waiting: list[Candidate] = []
        self._claims: dict[LogFile, Claim] = {}
        self._copied_from: dict[str, tuple[type, Path]] = {}
        self._copied: dict[object, Counter[str]] = {}
        self._warnings: list[str] = []
        self._began, self._spent_s = time.monotonic(), 0.0
        self._printed: LogFile | None = None
        if scrape:
            from runner.curves.readers.printed import Printed

            log = run.path / "run.log"
            self._printed = LogFile(log, partial(Printed, scrape, log), self._spool)
            self._files.append(self._printed)

    def update(self, found: Iterable[Candidate]) -> None:
        """Copies what is new, as far as the time allows."""
        self._add(found)
        if self._spent_s > _HEAD_START_S + _SHARE_OF_TIME * (time.monotonic() - self._began):
            return
        started, new = time.thread_time(), []
        for file in self._files:
            points = [point for block in file.read_on(_BLOCKS_AT_ONCE) for point in block]
            new += [(file, points)] if points else []
        self._discard_shared()
        if new:
            self._copies.append(list(self._not_yet_copied(new)))
        self._spent_s += time.thread_time() - started

    def finish(self, found: Iterable[Candidate], has_succeeded: bool) -> list[str]:
        """Reads the rest, settles the curves, and returns what to warn of."""
        self._add(found)
        for file in self._files:
            for _ in file.read_on(math.inf, has_succeeded):
                pass
        self._discard_shared()
        sources = sources_of(self._files, self._folder)
        if sources or self.names:
            logged = self._copies.logged_names(has_ended=True)
            # What `scrape` asks for wins over what was merely found.
            asked = [each for each in sources if self._printed in each.files]
            chosen = {
                n: c for n, c in (fullest(sources) | fullest(asked)).items() if n not in logged
            }
            self._copies.replace(
                block
                for source in sources
                for block in source.points({own for each, own in chosen.values() if each is source})
            )
            self.names = set(chosen)
        return self._all_warnings()

    def close(self) -> None:
        self._spool.close()
        for claim in self._claims.values():
            claim.release()

    def _add(self, found: Iterable[Candidate]) -> None:
        waiting, self._waiting, ready = [*self._waiting, *found], [], []
        for each in waiting:
            with suppress(OSError):
                status = each.path.stat()
                # A copy that kept its time, as of a checkpoint, is another run's until it changes.
                is_old = status.st_ctime_ns != status.st_mtime_ns < self._started_ns
                if is_old and not each.stands_for:
                    self._waiting += [each][: MAX_FILES - len(self._waiting)]
                else:
                    ready.append((status.st_mtime_ns, status.st_ino, each))
        for _, inode, each in sorted(ready, key=lambda entry: (entry[0], entry[2].path)):
            self._follow(each, inode)

    def _discard_shared(self) -> None:
        for file, claim in self._claims.items():
            if file.counts and claim.is_contested:
                file.discard("another run wrote to it too; give each run a file of its own")

    def _follow(self, found: Candidate, inode: int) -> None:
        try:
            reader = partial(self._reader, found.reader.load(), found.stands_for or found.path)
            file = LogFile(found.path, reader, self._spool, found.start)
        except Exception as error:
            reason = error if isinstance(error, Refused) else describe(error)
            self._warnings.append(f"the reader of {found.reader.name} failed: {reason}")
            return
        self._drop(lambda old: _is_replaced(old, file, inode))
        if len(self._files) >= MAX_FILES:
            self._drop(lambda old: _is_data(old) and old is not self._printed)
        if len(self._files) >= MAX_FILES:
            self._warnings.append(f"only {MAX_FILES} logs are read for curves")
            return
        self._files.append(file)
        if found.is_outside:
            self._claims[file] = Claim(self._outputs, found.path)

    def _reader(self, kind: Callable[[Path], CurveReader], path: Path) -> CurveReader:
        (reader := kind(path)).began_ns = self._started_ns
        return reader

    def _drop(self, is_unwanted: Callable[[LogFile], bool]) -> None:
        for file in list(filter(is_unwanted, self._files)):
            self._files.remove(file)
            if claim := self._claims.pop(file, None):
                claim.release()

    def _not_yet_copied(self, new: list[tuple[LogFile, list[Point]]]) -> Iterator[Point]:
        """While the run is live, a curve comes from the source that had it first."""
        logged = self._copies.logged_names()
        sources = {f: each for each in sources_of(self._files, self._folder) for f in each.files}
        for file, points in new:
            if not (source := sources.get(file)):
                continue
            key = source.kind, source.series
            copied = self._copied.setdefault(key if file.reader.is_snapshot else file, Counter())
            # A rewritten file gives its earlier points again.
            place = file.counts - Counter(name for name, _, _ in points)
            for own, step, value in points:
                place[own] += 1
                name = source.names[own]
                if place[own] > copied[own] and name not in logged:
                    copied[own] = place[own]
                    if self._copied_from.setdefault(name, key) == key:
                        self.names.add(name)
                        yield name, step, value

    def _all_warnings(self) -> list[str]:
        unmatched = getattr(self._printed and self._printed.reader, "unmatched", ())
        warnings = [f"scrape: no line matched {pattern!r}" for pattern in unmatched]
        warnings += dict.fromkeys(self._warnings)
        for file in self._files:
            if file.problem:
                name = str(file.path).replace(str(self._folder), "files", 1)
                warnings.append(f"the curves in {name}: {file.problem}")
        more = len(warnings) - _MOST_WARNINGS
        return warnings[:_MOST_WARNINGS] + [f"{more} more logs have problems"] * (more > 0)


def _is_replaced(old: LogFile, new: LogFile, inode: int) -> bool:
    """Says whether a new file is the old one after a move, or makes an older snapshot useless."""
    if old.path.name != new.path.name:
        return False
    is_gone = not old.path.exists()
    if new.reader.is_snapshot and old.reader.series == new.reader.series:
        return is_gone
    return bool(is_gone and old.status and old.status.st_ino == inode)


def _is_data(file: LogFile) -> bool:
    """Says whether a file's beginning has no points. One that is still empty may get some."""
    for _ in () if file.counts else file.read_on(1):
        pass
    return not file.counts and (file.is_closed or bool(file.status and file.status.st_size))
