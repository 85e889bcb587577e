"""PaddleFL's two readers, over the arrays that a run stored."""

import os
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .store import Part, Split, as_floats, read_index

Sample = tuple[NDArray[np.float32], int]
Reader = Callable[[], Iterator[Sample]]


class Femnist:
    """The FEMNIST data in a finished femnist_reader run. It and its readers can be pickled."""

    def __init__(self, run_directory: str | os.PathLike[str]) -> None:
        # Resolved, so that a later run moving `latest` doesn't change the data under a training.
        directory = Path(run_directory).resolve()
        try:
            parts = read_index(directory / "index.json")
        except (FileNotFoundError, NotADirectoryError):
            raise FileNotFoundError(
                f"{run_directory} is not a finished femnist_reader run: it has no index.json"
            ) from None
        self._arrays = directory / "arrays"
        self._parts = {(part.split, part.trainer): part for part in parts}

    @property
    def trainers(self) -> list[int]:
        """The trainers that have a train or a test file, in rising order."""
        return sorted({trainer for _, trainer in self._parts})

    def writers(self, trainer_id: int, split: Split = "train") -> list[str]:
        """Returns a trainer's writers in file order, with those who have no samples."""
        return list(self._part(trainer_id, split).writers)

    def arrays(
        self, trainer_id: int, writer: str, split: Split = "train"
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Returns read-only views of a writer's stored pixels (uint8 or float32) and labels."""
        part = self._part(trainer_id, split)
        if writer not in part.writers:
            raise ValueError(f"trainer {trainer_id} has no writer {writer!r} in its {split} file")
        return writer_arrays(self._arrays, part, writer)

    def train(
        self,
        trainer_id: int,
        inner_step: int,
        batch_size: int,
        count_by_step: bool,
        seed: int | None = None,
    ) -> Reader:
        """Returns a reader that yields the samples of a writer drawn afresh on each call.

        With `count_by_step` it yields exactly `inner_step * batch_size`, wrapping round.
        """
        if count_by_step and min(inner_step, batch_size) < 1:
            raise ValueError("inner_step and batch_size must be at least 1")
        part = self._part(trainer_id, "train")
        count = inner_step * batch_size if count_by_step else None
        return partial(_round, self._arrays, part, WriterSampler.of(part, seed), count)

    def test(
        self,
        trainer_id: int,
        inner_step: int | None = None,
        batch_size: int | None = None,
        count_by_step: bool | None = None,
        seed: int | None = None,
    ) -> Reader:
        """Returns a reader of all the trainer's test samples. Other arguments are ignored."""
        return partial(_all_samples, self._arrays, self._part(trainer_id, "test"))

    def _part(self, trainer_id: int, split: Split) -> Part:
        check_trainer(trainer_id, split, self._parts)
        return self._parts[split, trainer_id]


def check_trainer(trainer_id: int, split: Split, files: Iterable[tuple[Split, int]]) -> None:
    known = sorted(trainer for its_split, trainer in files if its_split == split)
    if trainer_id not in known:
        raise ValueError(
            f"trainer_id {trainer_id!r} has no {split} file; "
            f"known trainers: {', '.join(map(str, known)) or 'none'}"
        )


@dataclass(frozen=True)
class WriterSampler:
    """Picks each round's writer from those who have samples."""

    writers: list[str]
    source: random.Random | None

    @classmethod
    def of(cls, part: Part, seed: int | None) -> "WriterSampler":
        writers = [name for name, count in zip(part.writers, part.samples, strict=True) if count]
        if not writers:
            raise ValueError(f"no writer of trainer {part.trainer} has any training samples")
        return cls(writers, None if seed is None else random.Random(f"{seed}/{part.trainer}"))

    def __call__(self) -> str:
        # Unseeded copies in worker processes must not draw in step, so they keep no state.
        source = self.source or random.SystemRandom()
        # Of Random's methods, only random() keeps its sequence from one Python to the next.
        return self.writers[int(source.random() * len(self.writers))]


def writer_arrays(folder: Path, part: Part, writer: str) -> tuple[NDArray[Any], NDArray[np.int64]]:
    x, y = _mapped(folder, part)
    rows = part.rows(writer)
    return x[rows], y[rows]


def _mapped(folder: Path, part: Part) -> tuple[NDArray[Any], NDArray[np.int64]]:
    x, y = (np.load(folder / part.file(array), mmap_mode="r") for array in "xy")
    return x, y


def _round(folder: Path, part: Part, draw: WriterSampler, count: int | None) -> Iterator[Sample]:
    x, y = writer_arrays(folder, part, draw())
    rows = range(len(y))
    return _samples(x, y, rows if count is None else islice(cycle(rows), count))


def _all_samples(folder: Path, part: Part) -> Iterator[Sample]:
    x, y = _mapped(folder, part)
    return _samples(x, y, range(len(y)))


def _samples(x: NDArray[Any], y: NDArray[np.int64], rows: Iterable[int]) -> Iterator[Sample]:
    # Plain views index several times faster than memmap's.
    x, y = np.asarray(x), np.asarray(y)
    return ((as_floats(x[row]), int(y[row])) for row in rows)
