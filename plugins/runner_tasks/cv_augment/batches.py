"""What runs in the task's workers: making one batch."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from runner import spread, tick
from runner_tasks.cv_augment.crops import Crop, ResizedCrop
from runner_tasks.cv_augment.transform import Transform, render
from runner_tasks.datasets.refs import Ref, Unusable, read
from runner_tasks.imaging.formats import BadImage

IMAGES, LABELS = "images.npy", "labels.npy"
_WRITEBACK_BYTES = 4 << 20


@dataclass(frozen=True)
class Batch:
    """Consecutive images of one epoch."""

    epoch: int
    start: int
    """The index of its first image."""
    images: tuple[Ref, ...]
    labels: tuple[int, ...]

    def __str__(self) -> str:
        return f"images {self.start:,} to {self.start + len(self.images) - 1:,}"


@dataclass(frozen=True)
class BatchResult:
    """What became of each image of a batch, by its index."""

    crops: dict[int, dict[str, int | bool]]
    faults: dict[int, Unusable]


def make_batch(batch: Batch, folder: Path, transform: Transform, decoders: object) -> BatchResult:
    """Writes the samples and labels of the batch's readable images.

    `decoders` is only for the fingerprint: installing one makes more images readable.
    """
    from runner_tasks.cv_augment.steps import set_up_worker  # the driver needn't load OpenCV

    def attempt(index: int) -> tuple[NDArray[Any], Crop | ResizedCrop] | Unusable:
        try:
            return render(transform, read(batch.images[index - batch.start]), index, batch.epoch)
        except BadImage as fault:
            return Unusable(fault.reason, fault.detail)

    set_up_worker()
    indices = range(batch.start, batch.start + len(batch.images))
    result = BatchResult({}, {})
    with (folder / IMAGES).open("wb") as stream:
        _write_header(stream, len(indices), transform)
        for index, outcome in zip(indices, spread(attempt, indices), strict=True):
            if isinstance(outcome, Unusable):
                result.faults[index] = outcome
            else:
                sample, crop = outcome
                result.crops[index] = crop._asdict()
                _write_through(stream, sample.data)
            tick((index - batch.start + 1) / len(indices))
        stream.seek(0)  # numpy leaves room in a header for any length of the first axis
        _write_header(stream, len(result.crops), transform)
    labels = [batch.labels[index - batch.start] for index in result.crops]
    np.save(folder / LABELS, np.array(labels, np.int64))
    return result


def _write_through(stream: IO[bytes], data: memoryview) -> None:
    """Writes `data` and starts it on its way to the disk, so that the final sync is short."""
    start = stream.tell()
    stream.write(data)
    if sys.platform == "linux" and start // _WRITEBACK_BYTES < stream.tell() // _WRITEBACK_BYTES:
        # Advice to drop pages that aren't on the disk yet only queues them for it.
        first, last = (at - at % _WRITEBACK_BYTES for at in (start, stream.tell()))
        os.posix_fadvise(stream.fileno(), first, last - first, os.POSIX_FADV_DONTNEED)


def _write_header(stream: IO[bytes], count: int, transform: Transform) -> None:
    shape, kind = (count, *transform.shape), np.dtype(transform.dtype).str
    header = {"descr": kind, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
