"""Cut the resized shards afresh into full ones, with keys numbered across the whole set."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from runner import File, tick
from runner_tasks.shards.samples import Sample, read_samples
from runner_tasks.shards.tar import open_archive
from runner_tasks.shards.writer import Shard, write_shards


class Piece(NamedTuple):
    shard: File
    start: int
    stop: int


@dataclass(frozen=True)
class Pack:
    """What goes into one full shard."""

    first_key: int
    pieces: tuple[Piece, ...]


def packs(shards: Iterable[tuple[File, int]], max_samples: int) -> Iterator[Pack]:
    """Given each shard with its count of samples."""
    pieces: list[Piece] = []
    first_key = held = 0
    for shard, count in shards:
        start = 0
        while start < count:
            stop = min(count, start + max_samples - held)
            pieces.append(Piece(shard, start, stop))
            held, start = held + stop - start, stop
            if held == max_samples:
                yield Pack(first_key, tuple(pieces))
                pieces, first_key, held = [], first_key + held, 0
    if pieces:
        yield Pack(first_key, tuple(pieces))


def repacking(pack: Pack, folder: Path) -> list[Shard]:
    total = sum(piece.stop - piece.start for piece in pack.pieces)
    return write_shards(_renumbered(pack, total), folder, total)


def _renumbered(pack: Pack, total: int) -> Iterator[Sample]:
    done = 0
    for shard, start, stop in pack.pieces:
        with open_archive(shard) as archive:
            for sample in islice(read_samples(archive), start, stop):
                yield replace(sample, key=f"{pack.first_key + done:08}")
                tick((done := done + 1) / total)
