"""Second passes over the resized shards: final labels, full shards, and a shuffled order."""

import hashlib
import json
import os
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, count, islice
from pathlib import Path
from typing import NamedTuple

from runner import Done, File, tick
from runner_tasks.datasets.labels import Tag, stamp
from runner_tasks.shards.samples import Sample, first_key_in, read_samples
from runner_tasks.shards.tar import BLOCK, Archive, open_archive
from runner_tasks.shards.writer import offsets_file, write_shards
from runner_tasks.wds_resize.units import Resized

_ROUNDS = 8


class Piece(NamedTuple):
    """Some consecutive samples of a resized shard."""

    shard: File
    offsets: File
    start: int
    stop: int


@dataclass(frozen=True)
class Relabel:
    """The shards of one unit, whose labels are known only now, or of which only some is kept."""

    shards: tuple[File, ...]
    tags: File
    resolved: dict[Tag, Tag]
    """A sample with another tag is left out."""
    dropped: tuple[int, ...] = ()
    """So are the samples at these places."""


@dataclass(frozen=True)
class Pack:
    """What goes into one full shard."""

    first_key: int
    pieces: tuple[Piece, ...]


def relabelling(unit: Relabel, folder: Path, max_samples: int) -> Resized:
    def relabelled(lines: Iterable[str]) -> Iterator[Sample]:
        samples = (sample for shard in unit.shards for sample in stored_samples(shard))
        dropped = set(unit.dropped)
        for place, (sample, line) in enumerate(zip(samples, lines, strict=True)):
            if place not in dropped and (tag := unit.resolved.get(Tag(*json.loads(line)))):
                stamp(sample, tag)
                tick(sample.progress)
                yield sample

    with Path(unit.tags.location).open() as lines:
        return Resized(write_shards(relabelled(lines), folder, max_samples))


def pieces_of(units: Iterable[Done[Resized]]) -> list[Piece]:
    """Returns each whole shard of these units."""
    return [
        Piece(done.file(s.name), done.file(offsets_file(Path(s.name)).name), 0, s.samples)
        for done in units
        for s in done.value.shards
    ]


def sample_at(shards: Iterable[Piece], place: int) -> Sample:
    return _one_sample(*_locate(shards, place))


def key_at(shards: Iterable[Piece], place: int) -> str:
    return first_key_in(_archive_of(*_locate(shards, place)))


def _locate(shards: Iterable[Piece], place: int) -> tuple[Piece, int]:
    for shard in shards:
        if place < shard.stop:
            return shard, place
        place -= shard.stop
    raise IndexError(place)


def packs(shards: Iterable[Piece], max_samples: int) -> Iterator[Pack]:
    """Cuts whole shards into packs of `max_samples`."""
    pieces: list[Piece] = []
    first_key = held = 0
    for shard in shards:
        start = 0
        while start < shard.stop:
            stop = min(shard.stop, start + max_samples - held)
            pieces.append(shard._replace(start=start, stop=stop))
            held, start = held + stop - start, stop
            if held == max_samples:
                yield Pack(first_key, tuple(pieces))
                pieces, first_key, held = [], first_key + held, 0
    if pieces:
        yield Pack(first_key, tuple(pieces))


def repacking(pack: Pack, folder: Path) -> Resized:
    total = sum(piece.stop - piece.start for piece in pack.pieces)
    samples = (s for p in pack.pieces for s in islice(stored_samples(p.shard), p.start, p.stop))
    renumbered = _renumbered(_counted(samples, total), pack.first_key)
    return Resized(write_shards(renumbered, folder, total))


def shuffling(
    places: range, folder: Path, shards: Sequence[Piece], seed: int, renumber: bool
) -> Resized:
    """Writes the shard that holds these places of the shuffled order."""
    starts, result = [0, *accumulate(shard.stop for shard in shards)], Resized()

    def shuffled_at(place: int) -> Sample:
        index = permuted(place, starts[-1], seed)
        number = bisect_right(starts, index) - 1
        return _one_sample(shards[number], index - starts[number])

    samples = _counted(map(shuffled_at, places), len(places))
    samples = _renumbered(samples, places.start) if renumber else _distinct(samples, result)
    result.shards = write_shards(samples, folder, len(places))
    return result


def permuted(place: int, total: int, seed: int) -> int:
    """Returns the index at one place of a seeded order of `total`, without making the order.

    A Feistel network permutes the next even power of two, and is repeated until it lands in range.
    """
    half = max(3, ((total - 1).bit_length() + 1) // 2)
    mask = (1 << half) - 1
    while True:
        left, right = place >> half, place & mask
        for step in range(_ROUNDS):
            digest = hashlib.blake2s(b"%d %d %d" % (seed, step, right), digest_size=8).digest()
            left, right = right, left ^ (int.from_bytes(digest) & mask)
        if (place := left << half | right) < total:
            return place


def stored_samples(shard: File) -> Iterator[Sample]:
    """Yields the samples of one of our shards, without first checking that they are sorted."""
    with open_archive(shard) as archive:
        yield from read_samples(replace(archive, seekable=False))


def _one_sample(shard: Piece, index: int) -> Sample:
    [sample] = read_samples(_archive_of(shard, index))
    return sample


def _archive_of(shard: Piece, index: int) -> Archive:
    """Returns one sample's members, as a tar of their own."""
    start, stop = struct.unpack("2Q", _read(shard.offsets, 8 * index, 16))
    data = _read(shard.shard, start, stop - start) + bytes(BLOCK)
    return Archive(lambda at, size: data[at : at + size], None, seekable=False)


def _read(file: File, offset: int, size: int) -> bytes:
    # Opened each time, since there may be more shards than a process can keep open.
    descriptor = os.open(file.location, os.O_RDONLY)
    try:
        return os.pread(descriptor, size, offset)
    finally:
        os.close(descriptor)


def _counted(samples: Iterable[Sample], total: int) -> Iterator[Sample]:
    for done, sample in enumerate(samples, 1):
        yield sample
        tick(done / total)


def _renumbered(samples: Iterable[Sample], first: int) -> Iterator[Sample]:
    return (replace(sample, key=f"{key:08}") for key, sample in enumerate(samples, first))


def _distinct(samples: Iterable[Sample], result: Resized) -> Iterator[Sample]:
    """Renames a key that is already in the shard, or a reader would join the two samples."""
    warning = "share their key with another in their shard, and got a suffix such as _2"
    given: dict[str, Iterator[int]] = {}
    for sample in samples:
        original = sample.key
        while sample.key in given:
            sample.key = f"{original}_{next(given[original])}"
        if sample.key != original:
            renamed, first = result.warnings.get(warning, (0, original))
            result.warnings[warning] = (renamed + 1, first)
        given[sample.key] = count(2)
        yield sample
