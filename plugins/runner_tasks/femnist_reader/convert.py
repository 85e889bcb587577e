"""The unit of work: one LEAF file into two arrays."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from runner import Failed

from .leaf import LeafError, read_writers
from .sources import DataFile
from .store import CLASSES, PIXELS, in_one_type, write_rows


@dataclass(frozen=True)
class Converted:
    writers: list[str]
    samples: list[int]
    """For each writer."""
    classes: list[int]
    """Samples for each label."""
    in_range: bool
    """Whether every pixel lies in 0..1."""


def convert(source: DataFile, folder: Path) -> Converted:
    try:
        with source.open() as stream:
            writers = read_writers(stream)
    except LeafError as error:
        raise Failed(f"{source}: {error}") from None
    images = in_one_type([np.empty((0, PIXELS), np.uint8), *(writer.x for writer in writers)])
    labels = np.concatenate([np.empty(0, np.int64), *(writer.y for writer in writers)])
    write_rows(folder / "x.npy", images)
    np.save(folder / "y.npy", labels)
    return Converted(
        writers=[writer.name for writer in writers],
        samples=[len(writer.y) for writer in writers],
        classes=np.bincount(labels, minlength=len(CLASSES)).tolist(),
        in_range=all(x.dtype == np.uint8 or ((x >= 0) & (x <= 1)).all() for x in images),
    )
