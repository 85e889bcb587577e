"""The runs in one task's folder as columns, so that a search needn't read their records.

Runs are indexed in blocks of a hundred versions. A block is used only while each of its records has
the `Stat` that it was read with, and a run that hasn't ended is never in it.
"""

import json
import os
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import xxhash

from runner.errors import Refused
from runner.storage.directory import VERSION
from runner.storage.index import Index
from runner.storage.lineage import sources_of
from runner.storage.record import LIVE, Record, decode_json, read_record
from runner.storage.stats import fields_of, is_settled

STEP = ".step.json"
STEP_FIELDS = ("step", "program", "arguments", "settings")
"""The fields of a step's key by which its run can be looked up."""

BLOCK_SIZE = 100
RECENT_BLOCKS = 100
"""A quick look checks the records of this many blocks, and only the names of older runs."""

_QUIET_BLOCKS = 10

Cells = dict[str, Any]
"""A column's value for each run that has one, by its version."""


@dataclass(frozen=True)
class TaskFolder:
    """The entries of a task's folder."""

    blocks: dict[int, list[str]] = field(default_factory=dict)
    """The version directories by their block, all newest first."""
    links: list[str] = field(default_factory=list)

    def versions(self) -> Iterator[str]:
        return (name for names in self.blocks.values() for name in names)


@dataclass(frozen=True)
class Block:
    versions: list[str]
    unread: list[str]
    """The runs that were live, killed or damaged. Whoever needs them reads their directories."""
    columns: dict[bytes, bytes]
    stat: int

    def cells(self, column: str) -> Cells:
        packed = self.columns.get(_packed_name(column))
        return decode_json(zlib.decompress(packed)) if packed else {}

    def column_names(self) -> list[str]:
        return [name.decode(errors="surrogatepass") for name in self.columns]


class StepBlock:
    """A block's steps. A search mostly ends in the newest, so a column is unpacked on first use."""

    def __init__(self, block: Block) -> None:
        self.unread = block.unread
        ours = {name: each for name, each in block.columns.items() if name.startswith(b"step.")}
        self._block = replace(block, versions=[], columns=ours)
        self._by_value: dict[str, dict[str, list[str]]] = {}

    def having(self, wanted: Mapping[str, str]) -> set[str]:
        """Returns the versions that have each of these values of `step_columns`."""
        found: set[str] | None = None
        for column, value in wanted.items():
            if column not in self._by_value:
                versions = self._by_value.setdefault(column, {})
                for name, cell in self._block.cells(column).items():
                    versions.setdefault(cell, []).append(name)
            having = set(self._by_value[column].get(value, ()))
            if not (found := having if found is None else found & having):
                break
        return found or set()


def listing_of(folder: Path, index: Index) -> TaskFolder:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # which has NFS ask its server
    except (FileNotFoundError, NotADirectoryError):
        return TaskFolder()
    try:
        stat = fields_of(os.fstat(descriptor))
        if not (listing := index.get(key := str(folder), stat, TaskFolder)):
            is_lasting, listing = is_settled(stat[-1]), _list(descriptor)
            if is_lasting and listing.blocks:
                index.put(key, stat, listing)
        return listing
    finally:
        os.close(descriptor)


def blocks_of(folder: Path, listing: TaskFolder, index: Index, quick: bool) -> Iterator[Block]:
    """Yields a task's blocks, newest first, and reads again those that have changed."""
    rebuilt = 0
    with ExitStack() as stack:
        for place, (number, versions) in enumerate(listing.blocks.items()):
            block = index.get(key := f"{folder}/{number}", None, Block)
            if not (block and block.versions == versions):
                block = None
            elif quick and place >= RECENT_BLOCKS:
                yield block
                continue
            stats = _stats(folder, versions)
            if not block or block.stat != hash(stats):
                is_lasting = all(is_settled(stat[-1]) for stat in stats if stat)
                block = _read_block(folder, versions, hash(stats))
                if is_lasting:
                    index.put(key, None, block)
                if (rebuilt := rebuilt + 1) == _QUIET_BLOCKS:
                    update = _show_progress(folder, listing, stack)
            if rebuilt >= _QUIET_BLOCKS:
                update(place + 1)
            yield block


def columns_of(run: Record) -> dict[str, Any]:
    """Returns what a run can be searched by."""
    own = {"status": run.status, "started": run.started.timestamp(), "user": run.user}
    extremes = (run.extremes or {}).items()
    return {
        **{f"metrics.min({name})": low for name, (low, _) in extremes},
        **{f"metrics.max({name})": high for name, (_, high) in extremes},
        **{f"metrics.{name}": value for name, value in run.metrics.items()},
        **{f"settings.{name}": value for name, value in run.settings.items()},
        **own,
        "id": run.id,
        "commit": run.code and run.code["commit"],
        "sources": sources_of(run),
    }


def step_columns(key: Mapping[str, Any], fields: Collection[str] = STEP_FIELDS) -> dict[str, str]:
    texts = {name: json.dumps(key[name], sort_keys=True) for name in fields}
    return {f"step.{name}": xxhash.xxh3_64_hexdigest(t.encode()) for name, t in texts.items()}


def _list(descriptor: int) -> TaskFolder:
    numbered, links = [], []
    with os.scandir(descriptor) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                numbered.append(entry.name)
            elif entry.is_symlink():
                links.append(entry.name)
    blocks: dict[int, list[str]] = {}
    for name in filter(VERSION.fullmatch, numbered):
        blocks.setdefault(int(name[1:]) // BLOCK_SIZE, []).append(name)
    # The names in a block are all equally long.
    ordered = {n: sorted(blocks[n], reverse=True) for n in sorted(blocks, reverse=True)}
    return TaskFolder(ordered, sorted(links))


def _stats(folder: Path, versions: list[str]) -> tuple[tuple[int, ...], ...]:
    """Returns the fields of each record's stat; none for one that is missing."""
    stats: list[tuple[int, ...]] = [()] * len(versions)
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        for place, name in enumerate(versions):
            try:  # noqa: SIM105 (this is most of a search's time)
                stats[place] = fields_of(os.stat(f"{name}/run.json", dir_fd=descriptor))
            except OSError:
                pass
        os.close(descriptor)
    return tuple(stats)


def _read_block(folder: Path, versions: list[str], stat: int) -> Block:
    columns: dict[str, Cells] = {}
    unread = []
    for name in versions:
        try:
            run = read_record(Record, folder / name, "run.json")
        except Refused:
            run = None
        if run is None or run.status in LIVE:
            unread.append(name)
            continue
        values = columns_of(run)
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            values |= step_columns(decode_json((run.path / STEP).read_bytes()))
        for column, value in values.items():
            columns.setdefault(column, {})[name] = value
    packed = {
        _packed_name(column): zlib.compress(json.dumps(cells).encode(), 1)
        for column, cells in columns.items()
    }
    return Block(versions, unread, packed, stat)


def _packed_name(column: str) -> bytes:
    return column.encode(errors="surrogatepass")


def _show_progress(folder: Path, listing: TaskFolder, stack: ExitStack) -> Any:
    from runner.progress import progress
    from runner.terminal import echo

    count = sum(map(len, listing.blocks.values()))
    echo(f"Indexing the {count:,} runs of {folder.name}; later commands will be quick.")
    return stack.enter_context(progress("indexing", len(listing.blocks)))
