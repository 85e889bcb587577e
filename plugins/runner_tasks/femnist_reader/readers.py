"""Reads the arrays that a run stored: by client, and through PaddleFL's two readers."""

import os
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .partition import by_writer
from .store import PIXELS, SPLITS, Part, Partition, Scheme, Split, as_floats, read_index

Sample = tuple[NDArray[np.float32], int]
Reader = Callable[[], Iterator[Sample]]

# Each mapped part keeps two files open.
_MAPPED_PARTS = 80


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
    def partition(self) -> Scheme:
        """How the samples were dealt to the clients: "writer", "iid" or "dirichlet"."""
        return self._clients.partition.scheme

    @property
    def clients(self) -> list[str]:
        """The clients' names."""
        return list(self._clients.partition.clients)

    def client(
        self, i: int | str, split: Split = "train"
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Returns the pixels and labels of a client, given its place in `clients` or its name."""
        names = self._clients.partition.clients
        if split not in SPLITS:
            raise ValueError(f"split={split!r} must be 'train' or 'test'")
        if isinstance(i, str):
            if i not in names:
                raise ValueError(f"there is no client named {i!r}; see Femnist.clients")
            i = names.index(i)
        if not 0 <= i < len(names):
            raise IndexError(f"there is no client {i}; the {len(names):,} clients count from 0")
        return self._clients.read(i, split)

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

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_clients"}

    @cached_property
    def _clients(self) -> "_ClientReader":
        parts, folder = list(self._parts.values()), self._arrays.with_name("clients")
        partition = Partition.load(folder) if folder.exists() else by_writer(parts)
        return _ClientReader(self._arrays, parts, partition)

    def _part(self, trainer_id: int, split: Split) -> Part:
        check_trainer(trainer_id, split, self._parts)
        return self._parts[split, trainer_id]


class _ClientReader:
    """Gathers a client's rows from the parts that they lie in."""

    def __init__(self, folder: Path, parts: list[Part], partition: Partition) -> None:
        self.partition = partition
        own = {split: [part for part in parts if part.split == split] for split in SPLITS}
        self._part_starts = {s: np.cumsum([0, *(sum(p.samples) for p in own[s])]) for s in SPLITS}
        self._client_starts = {s: np.cumsum([0, *partition.samples[s]]) for s in SPLITS}

        @lru_cache(_MAPPED_PARTS)
        def arrays(split: Split, number: int) -> list[NDArray[Any]]:
            return [np.asarray(each) for each in _mapped(folder, own[split][number])]

        self._arrays = arrays

    def read(self, client: int, split: Split) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        start, stop = self._client_starts[split][client : client + 2]
        rows, starts = np.asarray(self.partition.rows[split][start:stop]), self._part_starts[split]
        x, y = np.empty((len(rows), PIXELS), np.float32), np.empty(len(rows), np.int64)
        cuts = np.searchsorted(rows, starts)
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            here = slice(cuts[number], cuts[number + 1])
            (pixels, labels), own = self._arrays(split, number), rows[here] - starts[number]
            x[here], y[here] = as_floats(pixels[own]), labels[own]
        return x, y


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
