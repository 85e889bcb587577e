"""Finds the runs that wrote a file's content, and those that read it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.errors import Refused
from runner.storage.checksums import checksum_of, read_manifest
from runner.storage.record import Record
from runner.storage.store import Store
from runner.traces.trace import TRACE, Trace


@dataclass(frozen=True)
class Use:
    run: Record
    path: str
    """Where the run wrote or read it."""


@dataclass(frozen=True)
class Provenance:
    checksum: str
    writers: list[Use]
    """Oldest first. A later one made the same bytes again, or took them over."""
    readers: list[Use]


def provenance_of(file: Path, store: Store) -> Provenance:
    """Goes by content, so the file may have been copied or renamed since."""
    try:
        if not file.is_file():
            raise Refused(f"{file} is no file; name one, such as a checkpoint")
        checksum, status = checksum_of(file), file.stat()
    except OSError as error:
        raise Refused(f"can't read {file}: {error.strerror}") from None
    folders = [run for task in store.tasks() for run in store.versions(task)]
    # A file that counts by size and time is known by those, wherever it is known to have lain.
    times, writers = {status.st_mtime_ns}, []
    for run in _mentioning(folders, ["manifest.json", TRACE], [checksum]):
        for path, mtime_ns in _written(run, checksum):
            writers.append(Use(run, path))
            times.add(mtime_ns)
    stamps = {(status.st_size, mtime_ns) for mtime_ns in times}
    sought = [checksum, *(f"[{size},{mtime_ns}," for size, mtime_ns in stamps)]
    readers = [
        Use(run, name)
        for run in _mentioning(folders, [TRACE], sought)
        for name, content in (Trace.of(run) or Trace()).read
        if (content[3] == checksum if content[3] else tuple(content[:2]) in stamps)
    ]
    readers += _given_as_input(folders, writers)
    return Provenance(checksum, _in_order(writers), _in_order(readers))


def _mentioning(folders: list[Path], names: list[str], texts: list[str]) -> Iterator[Record]:
    """Yields the runs in one of whose files a text stands, without parsing any other's."""
    sought = [text.encode() for text in texts]
    for folder in folders:
        for name in names:
            with suppress(OSError, Refused), (folder / name).open("rb") as lines:
                if any(each in line for line in lines for each in sought):
                    yield Record.load(folder)
                    break


def _written(run: Record, checksum: str) -> Iterator[tuple[str, int]]:
    with suppress(Refused):
        for name, each in read_manifest(run.path).items():
            if each.checksum == checksum and name.partition("/")[0] != run.sources:
                yield f"{run.path}/{name}", each.mtime_ns
    trace = Trace.of(run) or Trace()
    for name, (_, mtime_ns, _, found) in trace.written:
        if found == checksum:
            yield os.path.normpath(Path(trace.root, name)), mtime_ns


def _given_as_input(folders: list[Path], writers: list[Use]) -> Iterator[Use]:
    """Yields the runs of plugins' tasks, which have no trace, whose input holds the file."""
    names = sorted({f'"run": "{each.run.name}"' for each in writers})
    for run in _mentioning(folders, ["run.json"], names) if names else ():
        specs = [spec for each in run.inputs.values() if each["files"] for spec in each["spec"]]
        for path in (Path(each.path) for each in writers if not run.trace):
            if any(path.is_relative_to(spec) or path.match(spec) for spec in specs):
                yield Use(run, str(path))


def _in_order(uses: list[Use]) -> list[Use]:
    first = {use.run.path: use for use in reversed(uses)}
    return sorted(first.values(), key=lambda use: use.run.started)
