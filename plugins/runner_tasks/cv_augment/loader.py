"""The task's batches without its files, for a training loop."""

import dataclasses
import hashlib
import os
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike, NDArray

from runner import File, Input, Refused
from runner.machine import usable_cpus
from runner_tasks.cv_augment.cache import check_room, create_cache
from runner_tasks.cv_augment.order import Sampler
from runner_tasks.cv_augment.pool import PendingBatch, Pool
from runner_tasks.cv_augment.transform import Transform
from runner_tasks.cv_augment.worker import SampleType, Setup, TransformError
from runner_tasks.datasets.index import UNLABELLED, Indexer
from runner_tasks.datasets.layouts import open_dataset
from runner_tasks.datasets.refs import Ref, ref_to
from runner_tasks.imaging.formats import EXTENSIONS, BadImage

Location = str | os.PathLike[str]

# Training needs cores too.
_DEFAULT_WORKERS = 8
_EXAMPLES = 64


@dataclasses.dataclass
class _Cursor:
    """How far an epoch has got."""

    epoch: int
    position: int = 0
    started: bool = False


class Loader:
    """Yields `(images, labels)` in order, made by worker processes. Each loop is the next epoch.

    `source` is anything that the task's `data.in` takes, or a sequence of encoded images or of
    their paths. Only such a sequence takes `labels`, and it keeps its order.
    """

    def __init__(
        self,
        source: Location | Sequence[Any],
        labels: ArrayLike | None = None,
        *,
        transform: Transform | Callable[[Any], ArrayLike] | None = None,
        batch_size: int = 256,
        shuffle: bool = False,
        workers: int | None = None,
        prefetch: int = 2,
        on_bad: Literal["skip", "fail"] = "skip",
        root: Location | None = None,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        cache: bool | int = False,
        seed: int | None = None,
    ) -> None:
        if min(batch_size, prefetch, world_size, 1 if workers is None else workers) < 1:
            raise ValueError("batch_size, workers, prefetch and world_size must be 1 or more")
        if rank not in range(world_size):
            raise ValueError(f"rank={rank!r} must be from 0 to {world_size - 1}: world_size - 1")
        if on_bad not in ("skip", "fail"):
            raise ValueError(f"on_bad={on_bad!r} must be 'skip' or 'fail'")
        self.epoch = 0
        """The epoch of the next loop. Set it to resume training."""
        self.classes: dict[str, int] = {}
        """The label of each class that has a name."""
        self.rejected: dict[int, str] = {}
        """Why each image that has been skipped so far was, by its index."""
        transform, seed = _seeded(Transform() if transform is None else transform, seed)
        self._setup = Setup(_pickled(transform), seed, None)
        self._on_bad, self._prefetch = on_bad, prefetch
        self._workers = workers or min(usable_cpus(), _DEFAULT_WORKERS)
        self._pools = weakref.WeakSet[Pool]()
        self._idle: list[Pool] = []
        self._cursor: _Cursor | None = None
        self._first_sample: tuple[int, SampleType] | None = None
        self._files: list[int] = []
        self._names: Sequence[tuple[File, str]] = ()
        self._images: Sequence[Any]
        if isinstance(source, str | os.PathLike) and labels is not None:
            raise ValueError("labels go with a sequence of images; an input has its own")
        if hasattr(source, "iloc"):  # A pandas column is indexed by row name, not by position.
            source = list(source)  # type: ignore[arg-type]
        if isinstance(source, str | os.PathLike) or (labels is None and _is_input(source)):
            labels = self._read(Input(source), root)
        else:
            self._images = source
        given = np.full(len(self._images), UNLABELLED) if labels is None else np.asarray(labels)
        if given.shape != (len(self._images),) or (given.size and given.dtype.kind not in "iub"):
            raise ValueError(f"labels must be {len(self._images):,} integers, one for each image")
        self._labels = given.astype(np.int64)
        self._sampler = Sampler(len(given), batch_size, shuffle, seed, rank, world_size, drop_last)
        if len(given) and not len(self):
            raise ValueError(
                f"drop_last leaves no batch: there are {len(given):,} images, and one batch on "
                f"each rank takes {self._sampler.step:,}; lower batch_size"
            )
        self._cache_side = self._plan_cache(cache, transform) if cache else None
        self._close_cache: Callable[[], object] = lambda: None

    def __len__(self) -> int:
        """Returns the number of batches in a whole epoch."""
        return self._sampler.count()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        cursor = self._cursor
        if cursor is None or cursor.started or cursor.epoch != self.epoch:
            cursor = self._cursor = _Cursor(self.epoch)
        cursor.started = True
        self.epoch += 1
        return self._batches(cursor)

    def state_dict(self) -> dict[str, Any]:
        """Returns plain values that say which batch comes next. They are the same on every rank."""
        cursor = self._cursor
        if cursor is None or cursor.epoch + cursor.started != self.epoch:
            cursor = _Cursor(self.epoch)
        return {"epoch": cursor.epoch, "position": cursor.position, **self._identity}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop yield the rest of the epoch that `state` was taken in."""
        if missing := {"epoch", "position", *self._identity} - set(state):
            raise ValueError(f"this is no Loader's state: it lacks {', '.join(sorted(missing))}")
        if any(state[key] != self._identity[key] for key in ("samples", "dataset")):
            raise ValueError(
                f"the state is from another dataset: its {state['samples']:,} images and labels "
                f"are not these {len(self._labels):,}; set loader.epoch to start an epoch afresh"
            )
        for key in ("seed", "shuffle"):
            if state[key] != self._identity[key]:
                raise ValueError(
                    f"the state was taken with {key}={state[key]} and this loader has "
                    f"{key}={self._identity[key]}, so its batches would differ"
                )
        if state["epoch"] < 0 or not 0 <= state["position"] <= len(self._labels):
            raise ValueError("the state is damaged: its epoch or position is out of range")
        self.epoch = int(state["epoch"])
        self._cursor = _Cursor(self.epoch, int(state["position"]))

    def close(self) -> None:
        """Ends the workers and frees their memory and cache. Batches in use stay valid."""
        self._idle.clear()
        for pool in list(self._pools):
            pool.close()
        self._close_cache()
        self._setup = self._setup._replace(cache=None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _batches(self, cursor: _Cursor) -> Iterator[tuple[Any, ...]]:
        start, order = cursor.position, self._sampler.order(cursor.epoch)
        if self._sampler.count(start):
            pool = self._idle.pop() if self._idle else self._start()
            try:
                yield from self._rendered(pool, cursor, order)
            except BaseException:  # leaving the loop early too
                pool.close()
                raise
            self._idle.append(pool)
            self._check_any_readable()
        if self._cursor is cursor:
            self._cursor = None

    def _rendered(
        self, pool: Pool, cursor: _Cursor, order: NDArray[np.int64]
    ) -> Iterator[tuple[Any, ...]]:
        sampler, start = self._sampler, cursor.position
        indices = (order.take(each, mode="wrap").tolist() for each in sampler.batches(start))
        images = ([(i, ref_to(self._images[i])) for i in batch] for batch in indices)
        batches = pool.render(images, cursor.epoch)
        for positions, batch in zip(sampler.batches(start), batches, strict=True):
            rows = self._readable_rows(batch)
            # A rank that skipped a batch would leave the others waiting for it.
            needed = len(positions) if sampler.drop_last else int(sampler.world_size > 1)
            if len(rows) < needed:
                candidates = {
                    row: (
                        int(order[at % len(order)]) for at in sampler.substitutes(position, start)
                    )
                    for row, position in enumerate(positions[:needed])
                }
                rows = self._substitute(pool, batch, candidates)
            cursor.position = min(cursor.position + sampler.step, len(order))
            if rows:
                assert self._first_sample is not None
                labels = self._labels[[batch.indices[row] for row in rows]]
                yield pool.samples(batch, rows, self._first_sample[1]), labels

    def _substitute(
        self, pool: Pool, batch: PendingBatch, candidates: Mapping[int, Iterator[int]]
    ) -> list[int]:
        """Fills each unreadable row among `candidates` with its first readable candidate."""
        while bad := [row for row in candidates if isinstance(batch.outcomes[row], BadImage)]:
            self._check_any_readable()
            chosen = [next(i for i in candidates[row] if i not in self.rejected) for row in bad]
            images = [ref_to(self._images[index]) for index in chosen]
            pool.replace(batch, list(zip(bad, chosen, images, strict=True)))
            rows = self._readable_rows(batch)
        return rows

    def _readable_rows(self, batch: PendingBatch) -> list[int]:
        """Returns the rows that hold a sample, and warns of the others or raises their error."""
        rows = []
        for row, outcome in sorted(batch.outcomes.items()):
            index = batch.indices[row]
            if isinstance(outcome, BadImage):
                self._reject(index, outcome)
                continue
            if isinstance(outcome, TransformError):
                raise RuntimeError(f"on {self._name(index)}, the transform {outcome}") from outcome
            first, expected = self._first_sample = self._first_sample or (index, outcome)
            if outcome != expected:
                raise ValueError(
                    f"the transform returned {outcome} for {self._name(index)}, but {expected} for "
                    f"{self._name(first)}; resize or crop every image to one shape"
                )
            rows.append(row)
        return rows

    def _reject(self, index: int, fault: BadImage) -> None:
        reason = f"{self._name(index)}: {fault}"
        if self._on_bad == "fail":
            raise ValueError(f"{reason}; on_bad='skip' would leave it out")
        if index not in self.rejected:
            self.rejected[index] = reason
            warnings.warn(f"skipped {reason}", stacklevel=5)

    def _check_any_readable(self) -> None:
        if len(self.rejected) == len(self._labels):
            raise ValueError(f"none of the images could be read; {self.rejected[0]}")

    def _name(self, index: int) -> str:
        return "{1} in {0}".format(*self._names[index]) if self._names else f"image {index}"

    def _start(self) -> Pool:
        if self._cache_side and not self._setup.cache:
            cache, file = create_cache(len(self._labels), self._cache_side)
            self._close_cache = weakref.finalize(self, file.close)
            self._setup = self._setup._replace(cache=cache)
        cached = [self._setup.cache.descriptor] if self._setup.cache else []
        pool = Pool(self._setup, self._workers, self._prefetch, [*self._files, *cached])
        self._pools.add(pool)
        return pool

    def _plan_cache(self, cache: bool | int, transform: object) -> int:
        """Returns the short side of cached images, once it is clear that they will fit."""
        ours = transform if isinstance(transform, Transform) else Transform()
        side = ours.min_size if cache is True else cache
        if not isinstance(side, int) or side < 2:
            raise ValueError(f"cache={cache!r} must be True, False or a short side in pixels")
        total, sampler = len(self._labels), self._sampler
        images = total if sampler.shuffle else -(-total // sampler.world_size)
        check_room(self._examples(), images, side, 3 if ours.color else 1)
        return side

    def _examples(self) -> list[Ref]:
        step = max(1, len(self._labels) // _EXAMPLES)
        return [ref_to(self._images[index]) for index in range(0, len(self._labels), step)]

    @cached_property
    def _identity(self) -> dict[str, Any]:
        digest = hashlib.blake2b(self._labels.tobytes(), digest_size=16)
        for image in self._examples():
            digest.update(image if isinstance(image, bytes) else b"")
        return {
            "samples": len(self._labels),
            "dataset": digest.hexdigest(),
            "seed": int(self._sampler.seed),
            "shuffle": bool(self._sampler.shuffle),
        }

    def _read(self, given: Input, root: Location | None) -> list[int]:
        for run in given.runs:
            if run.status != "succeeded":
                raise Refused(f"the run {run.name} has the status {run.status}; run it again")
        if given.damage:
            raise Refused(f"{given.damage[0]}; run its command again")
        self._index = Indexer(open_dataset(given, root=root)).build()
        items, self._files = list(self._index), self._index.descriptors
        self.classes, self._images = self._index.classes, [item.image for item in items]
        self._names = [(item.source, item.key) for item in items]
        return [item.label for item in items]


def _seeded(transform: Any, seed: int | None) -> tuple[Any, int]:
    """Returns the transform and the seed, which by default is the transform's own."""
    if not callable(transform):
        raise TypeError(f"transform must be a Transform or a function, not {transform!r:.60}")
    if not isinstance(transform, Transform):
        return transform, seed or 0
    if seed is None:
        return transform, transform.seed
    return dataclasses.replace(transform, seed=seed), seed


def _pickled(transform: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(transform))
    except Exception as error:  # an object's own pickling may raise anything
        raise TypeError(
            f"the transform can't be sent to a worker: {error}; create that inside the function"
        ) from error


def _is_input(source: Sequence[Any]) -> bool:
    """Says whether the sequence names inputs, which get sorted, rather than single images."""
    if len(source) == 0 or not isinstance(source[0], str | os.PathLike):
        return False
    paths = map(Path, source)
    return not all(path.suffix[1:].lower() in EXTENSIONS and path.is_file() for path in paths)
