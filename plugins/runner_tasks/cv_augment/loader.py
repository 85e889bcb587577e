"""The task's batches without its files."""

import os
import tempfile
import warnings
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runner import File, Input, Refused
from runner.machine import usable_cpus
from runner_tasks.cv_augment.catalog import catalog_of, entries_of
from runner_tasks.cv_augment.lists import UNLABELLED
from runner_tasks.cv_augment.pool import Pool
from runner_tasks.cv_augment.stored import Stored
from runner_tasks.cv_augment.transform import Transform
from runner_tasks.imaging.formats import EXTENSIONS, BadImage

Location = str | os.PathLike[str]

# Training needs cores too.
_DEFAULT_WORKERS = 8


class Loader:
    """Yields `(images, labels)` in order, made by worker processes. Each loop is the next epoch.

    `source` is anything that the task's `data.in` takes, or a sequence of encoded images or of
    their paths. Only such a sequence takes `labels`, and it keeps its order.
    """

    def __init__(
        self,
        source: Location | Sequence[Location] | Sequence[bytes],
        labels: ArrayLike | None = None,
        *,
        transform: Transform | None = None,
        batch_size: int = 256,
        shuffle: bool = False,
        workers: int | None = None,
        prefetch: int = 2,
        on_bad: Literal["skip", "fail"] = "skip",
        root: Location | None = None,
    ) -> None:
        if min(batch_size, prefetch, 1 if workers is None else workers) < 1:
            raise ValueError("batch_size, workers and prefetch must be 1 or more")
        if on_bad not in ("skip", "fail"):
            raise ValueError(f"on_bad={on_bad!r} must be 'skip' or 'fail'")
        self.epoch = 0
        """The epoch of the next loop. Set it to resume training."""
        self.classes: dict[str, int] = {}
        """The label of each class that has a name."""
        self.rejected: dict[int, str] = {}
        """Why each image that has been skipped so far was, by its index."""
        self._transform, self._batch_size = transform or Transform(), batch_size
        self._shuffle, self._on_bad = shuffle, on_bad
        self._workers, self._prefetch = workers or min(usable_cpus(), _DEFAULT_WORKERS), prefetch
        self._pools = weakref.WeakSet[Pool]()
        self._idle: list[Pool] = []
        self._files: list[int] = []
        self._names: Sequence[tuple[File, str]] = ()
        self._images: Sequence[Any]
        if isinstance(source, str | os.PathLike) and labels is not None:
            raise ValueError("labels go with a sequence of images; an input has its own")
        if hasattr(source, "iloc"):  # A pandas column is indexed by row name, not by position.
            source = list(source)  # type: ignore[arg-type, assignment]
        if isinstance(source, str | os.PathLike) or (labels is None and _is_input(source)):
            labels = self._read(Input(source), root)  # type: ignore[arg-type]
        else:
            self._images = source
        given = np.full(len(self._images), UNLABELLED) if labels is None else np.asarray(labels)
        if given.shape != (len(self._images),) or (given.size and given.dtype.kind not in "iub"):
            raise ValueError(f"labels must be {len(self._images):,} integers, one for each image")
        self._labels = given.astype(np.int64)

    def __len__(self) -> int:
        """Returns the number of batches in an epoch."""
        return -(-len(self._images) // self._batch_size)

    def __iter__(self) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        self.epoch += 1
        return self._batches(self.epoch - 1)

    def close(self) -> None:
        """Ends the workers and frees their memory. Batches that the caller holds stay valid."""
        self._idle.clear()
        for pool in list(self._pools):
            pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _batches(self, epoch: int) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        order = np.arange(len(self._images))
        if self._shuffle:
            np.random.default_rng([self._transform.seed, epoch]).shuffle(order)
        size = self._batch_size
        batches = [order[start : start + size] for start in range(0, len(order), size)]
        if not batches:
            return
        stored = ([(i, _stored(self._images[i])) for i in batch.tolist()] for batch in batches)
        pool = self._idle.pop() if self._idle else self._start(len(batches[0]))
        try:
            for batch, (images, faults) in zip(batches, pool.render(stored, epoch), strict=True):
                for row in sorted(faults):
                    self._reject(int(batch[row]), faults[row])
                if len(images):
                    yield images, np.delete(self._labels[batch], list(faults))
        except BaseException:  # leaving the loop early too
            pool.close()
            raise
        self._idle.append(pool)
        if len(self.rejected) == len(order):
            raise ValueError(f"none of the images could be read; {self.rejected[0]}")

    def _start(self, rows: int) -> Pool:
        pool = Pool(self._transform, rows, self._workers, self._prefetch, self._files)
        self._pools.add(pool)
        return pool

    def _reject(self, index: int, fault: BadImage) -> None:
        name = f"image {index}"
        if self._names:
            name = "{1} in {0}".format(*self._names[index])
        if self._on_bad == "fail":
            raise ValueError(f"{name}: {fault}; on_bad='skip' would leave it out")
        if index not in self.rejected:
            self.rejected[index] = f"{name}: {fault}"
            warnings.warn(f"skipped {name}: {fault}", stacklevel=3)

    def _read(self, given: Input, root: Location | None) -> list[int]:
        for run in given.runs:
            if run.status != "succeeded":
                raise Refused(f"the run {run.name} has the status {run.status}; run it again")
        if given.damage:
            raise Refused(f"{given.damage[0]}; run its command again")
        catalog = catalog_of(given, None if root is None else Path(root).expanduser().absolute())
        unpacked = {}
        if catalog.packed:
            spool = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, spool.close)
            self._files.append(spool.fileno())
            holder = File(f"/dev/fd/{spool.fileno()}", "unpacked shards")
            for shard in catalog.packed:
                unpacked[shard] = [each.item(shard, holder) for each in entries_of(shard, spool)]
            spool.flush()
        items = catalog.items(unpacked)
        self.classes, self._images = catalog.classes, [item.image for item in items]
        self._names = [(item.source, item.key) for item in items]
        return [item.label for item in items]


def _is_input(source: Sequence[Any]) -> bool:
    """Says whether the sequence names inputs, which get sorted, rather than single images."""
    if len(source) == 0 or not isinstance(source[0], str | os.PathLike):
        return False
    paths = map(Path, source)
    return not all(path.suffix[1:].lower() in EXTENSIONS and path.is_file() for path in paths)


def _stored(image: Any) -> Stored:
    if isinstance(image, str | os.PathLike):
        return File(str(Path(image).absolute()), Path(image).name)
    if isinstance(image, Stored):
        return image
    if (buffer := memoryview(image)).ndim != 1:
        raise TypeError("the loader takes encoded images; give a decoded one to a Transform")
    return bytes(buffer)
