"""The units of work: one data file into two arrays, and a test split out of those."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from runner import Failed, File

from .leaf import read_writers
from .sources import DataFile
from .store import PIXELS, SPLITS, DataError, Part, in_one_type, write_header

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Converted:
    """What `x.npy` and `y.npy` hold."""

    writers: list[str]
    samples: list[int]
    """For each writer."""
    in_range: bool = True
    """Whether every pixel lies in 0..1."""


def convert(source: DataFile, folder: Path) -> Converted:
    """Writes a file's pixels and labels, one writer's after another's."""
    read = _from_parquet if source.format() == "parquet" else _from_json
    try:
        with source.open() as stream, (folder / "x.npy").open("wb") as pixels:
            converted, labels = read(stream, pixels)
    except DataError as error:
        raise Failed(f"{source}: {error}") from None
    np.save(folder / "y.npy", labels)
    return converted


def _from_json(stream: IO[bytes], pixels: IO[bytes]) -> tuple[Converted, NDArray[np.int64]]:
    writers = read_writers(stream)
    images = in_one_type([np.empty((0, PIXELS), np.uint8), *(writer.x for writer in writers)])
    labels = np.concatenate([np.empty(0, np.int64), *(writer.y for writer in writers)])
    write_header(pixels, len(labels), images[0].dtype)
    pixels.writelines(block.data for block in images)
    in_range = all(x.dtype == np.uint8 or ((x >= 0) & (x <= 1)).all() for x in images)
    names, samples = [writer.name for writer in writers], [len(writer.y) for writer in writers]
    return Converted(names, samples, in_range), labels


def _from_parquet(stream: IO[bytes], pixels: IO[bytes]) -> tuple[Converted, NDArray[np.int64]]:
    from .parquet import FemnistTable  # pyarrow is an extra

    table = FemnistTable(stream)
    order = np.argsort(table.writer_of_row, kind="stable")
    places = np.argsort(order)
    write_header(pixels, len(order), np.dtype(np.uint8))
    start = pixels.tell()
    for first, images in table.images():
        own = places[first : first + len(images)]
        breaks = np.flatnonzero(np.diff(own) != 1) + 1
        for place, run in zip(own[[0, *breaks]].tolist(), np.split(images, breaks), strict=True):
            pixels.seek(start + place * PIXELS)
            pixels.write(run.data)
    return Converted(table.writers, np.bincount(table.writer_of_row).tolist()), table.labels[order]


@dataclass(frozen=True)
class Unsplit:
    """A converted file that has no test split yet."""

    part: Part
    x: File
    y: File

    def __str__(self) -> str:
        return f"the test split of trainer {self.part.trainer}"


def hold_out(source: Unsplit, folder: Path, fraction: float, seed: int) -> list[Part]:
    """Writes a train and a test part. Each writer keeps at least one sample for training."""
    part, labels = source.part, np.load(source.y.location)
    is_test, held = np.zeros(len(labels), bool), []
    for name, count, end in zip(part.writers, part.samples, accumulate(part.samples), strict=True):
        # Seeded by the writer, so that the file which holds them makes no difference.
        random = np.random.default_rng([seed, zlib.crc32(ascii(name).encode())])
        held.append(min(round(fraction * count), max(count - 1, 0)))
        is_test[end - count + random.permutation(count)[: held[-1]]] = True
    kept = [count - test for count, test in zip(part.samples, held, strict=True)]
    parts = []
    for split, samples, chosen in zip(SPLITS, (kept, held), (~is_test, is_test), strict=True):
        parts.append(Part(split, part.trainer, part.writers, samples))
        np.save(folder / parts[-1].file("y"), labels[chosen])
        with (folder / parts[-1].file("x")).open("wb") as pixels:
            write_header(pixels, sum(samples), np.load(source.x.location, mmap_mode="r").dtype)
            pixels.writelines(block.data for block in _chosen_rows(source.x, chosen))
    return parts


def _chosen_rows(x: File, chosen: NDArray[np.bool_]) -> Iterator[NDArray[Any]]:
    for start in range(0, len(chosen), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        # Mapped afresh, so that the pages read so far don't stay in this process.
        yield np.load(x.location, mmap_mode="r")[rows][chosen[rows]]
