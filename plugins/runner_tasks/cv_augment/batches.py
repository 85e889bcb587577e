"""What runs in the task's workers: making one batch."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from runner import Failed, spread, tick
from runner_tasks.cv_augment.annotations import NO_MASK, Moved, move
from runner_tasks.cv_augment.crops import Crop, ResizedCrop
from runner_tasks.cv_augment.transform import Transform, geometry_of, render_picture
from runner_tasks.datasets.refs import Annotations, Ref, Unusable, read
from runner_tasks.imaging.formats import BadImage

IMAGES, LABELS, OBJECTS = "images.npy", "labels.npy", "objects.jsonl"
_WRITEBACK_BYTES = 4 << 20


@dataclass(frozen=True)
class Batch:
    """Consecutive images of one epoch."""

    epoch: int
    start: int
    """The index of its first image."""
    images: tuple[Ref, ...]
    labels: tuple[int, ...]
    annotations: tuple[Annotations | None, ...]

    def __str__(self) -> str:
        return f"images {self.start:,} to {self.start + len(self.images) - 1:,}"


@dataclass(frozen=True)
class BatchResult:
    """What became of each image of a batch, by its index."""

    crops: dict[int, dict[str, int | bool]]
    faults: dict[int, Unusable]
    doubts: dict[str, int]
    """The first image that each warning is about."""


def mask_file(number: int) -> str:
    return f"mask-{number}.npy"


def make_batch(batch: Batch, folder: Path, transform: Transform, decoders: object) -> BatchResult:
    """Writes the samples, labels, objects and masks of the batch's readable images.

    `decoders` is only for the fingerprint: installing one makes more images readable.
    """
    from runner_tasks.cv_augment.steps import (  # the driver needn't load OpenCV
        as_picture,
        set_up_worker,
    )

    def attempt(index: int) -> tuple[NDArray[Any], Crop | ResizedCrop, Moved | None] | Unusable:
        try:
            picture = as_picture(read(batch.images[index - batch.start]))
            sample, crop = render_picture(transform, picture, index, batch.epoch)
            own = batch.annotations[index - batch.start]
            return sample, crop, move(own, geometry_of(transform, picture, crop)) if own else None
        except BadImage as fault:
            return Unusable(fault.reason, fault.detail)

    set_up_worker()
    indices = range(batch.start, batch.start + len(batch.images))
    result, moved = BatchResult({}, {}, {}), dict[int, Moved | None]()
    with (folder / IMAGES).open("wb") as stream:
        _write_header(stream, len(indices), transform)
        for index, outcome in zip(indices, spread(attempt, indices), strict=True):
            if isinstance(outcome, Unusable):
                result.faults[index] = outcome
            else:
                sample, crop, moved[index] = outcome
                result.crops[index] = crop._asdict()
                _write_through(stream, sample.data)
            tick((index - batch.start + 1) / len(indices))
        stream.seek(0)  # numpy leaves room in a header for any length of the first axis
        _write_header(stream, len(result.crops), transform)
    labels = [batch.labels[index - batch.start] for index in result.crops]
    np.save(folder / LABELS, np.array(labels, np.int64))
    _write_annotations(moved, folder, transform.crop_size, result)
    return result


def _write_annotations(
    moved: dict[int, Moved | None], folder: Path, side: int, result: BatchResult
) -> None:
    with (folder / OBJECTS).open("w") as lines:
        lines.writelines(json.dumps(each and each.objects) + "\n" for each in moved.values())
    for index, each in reversed(moved.items()):
        result.doubts.update(dict.fromkeys(each.doubts if each else (), index))
    for number, masks in enumerate(zip(*(m.masks for m in moved.values() if m), strict=True)):
        shapes = {mask.shape for mask in masks if mask is not None} or {(side, side)}
        if len(shapes) > 1:
            raise Failed("some masks are in colour and some hold ids; store them all alike")
        blank = np.full(shapes.pop(), NO_MASK, np.uint8)
        np.save(folder / mask_file(number), np.stack([blank if m is None else m for m in masks]))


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
