"""What runs in the task's workers: unpacking a shard, and making one batch."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from runner import File, spread, tick
from runner_tasks.cv_augment.catalog import Entry, entries_of
from runner_tasks.cv_augment.geometry import Crop
from runner_tasks.cv_augment.stored import Stored, Unusable
from runner_tasks.cv_augment.transform import Transform
from runner_tasks.imaging.formats import BadImage

SPOOL, IMAGES, LABELS = "images", "images.npy", "labels.npy"
_STRETCH = 4 << 20


@dataclass(frozen=True)
class Batch:
    epoch: int
    start: int
    """The index of its first image."""
    images: tuple[Stored, ...]
    labels: tuple[int, ...]

    def __str__(self) -> str:
        return f"images {self.start:,} to {self.start + len(self.images) - 1:,}"


@dataclass(frozen=True)
class Made:
    """What became of each image of a batch, by its index."""

    crops: dict[int, Crop]
    faults: dict[int, Unusable]


def unpacking(shard: File, folder: Path) -> list[Entry]:
    with (folder / SPOOL).open("wb") as spool:
        return list(entries_of(shard, spool, scratch=folder))


def augmenting(batch: Batch, folder: Path, transform: Transform) -> Made:
    # The driver imports this module too, and has no use for OpenCV.
    from runner_tasks.cv_augment.render import render_stored, take_over_process

    take_over_process()
    results = spread(
        lambda each: render_stored(transform, each[1], each[0], batch.epoch),
        enumerate(batch.images, batch.start),
    )
    made = Made({}, {})
    with (folder / IMAGES).open("wb") as stream:
        _write_header(stream, len(batch.images), transform)
        for index, result in enumerate(results, batch.start):
            if isinstance(result, BadImage):
                made.faults[index] = Unusable(result.reason, result.detail)
            else:
                sample, made.crops[index] = result
                _write_through(stream, sample.data)
            tick((index - batch.start + 1) / len(batch.images))
        stream.seek(0)  # numpy leaves room in a header for any length of the first axis
        _write_header(stream, len(made.crops), transform)
    labels = [batch.labels[index - batch.start] for index in made.crops]
    np.save(folder / LABELS, np.array(labels, np.int64))
    return made


def _write_through(stream: IO[bytes], data: memoryview) -> None:
    """The disk starts on it now. Otherwise this core would idle while the whole batch is synced."""
    start = stream.tell()
    stream.write(data)
    if sys.platform == "linux" and start // _STRETCH < stream.tell() // _STRETCH:
        # Advice to drop pages that aren't on the disk yet only queues them for it.
        first, last = (at - at % _STRETCH for at in (start, stream.tell()))
        os.posix_fadvise(stream.fileno(), first, last - first, os.POSIX_FADV_DONTNEED)


def _write_header(stream: IO[bytes], count: int, transform: Transform) -> None:
    shape, kind = (count, *transform.shape), np.dtype(transform.dtype).str
    header = {"descr": kind, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
