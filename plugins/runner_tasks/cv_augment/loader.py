"""The task's batches without its files, for a training loop."""

import dataclasses
import os
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike, NDArray

from runner.machine import usable_cpus
from runner_tasks.cv_augment.cache import check_room, create_cache
from runner_tasks.cv_augment.fields import OBJECTS, Fields
from runner_tasks.cv_augment.order import Sampler
from runner_tasks.cv_augment.pool import PendingBatch, Pool
from runner_tasks.cv_augment.sources import examples, open_source
from runner_tasks.cv_augment.transform import Transform
from runner_tasks.cv_augment.worker import Original, Rendered, SampleType, Setup, TransformError
from runner_tasks.datasets.download_rules import Limits
from runner_tasks.datasets.index import Wanted
from runner_tasks.imaging.boxes import BOX_FORMATS, BoxFormat
from runner_tasks.imaging.formats import BadImage

Location = str | os.PathLike[str]

# Training needs cores too.
_DEFAULT_WORKERS = 8


@dataclasses.dataclass
class _Cursor:
    """How far an epoch has got."""

    epoch: int
    position: int = 0
    started: bool = False


class Loader:
    """Yields `(images, labels)` in order, made by worker processes. Each loop is the next epoch.

    `source` is anything that the task's `data.in` takes, or a sequence of encoded images, paths or
    Hugging Face's rows. Only such a sequence takes `labels`, and it keeps its order. With `fields`
    or `masks`, each batch has a third item, which maps each of those names to a list.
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
        split: str | None = None,
        classes: Sequence[str] | Location | None = None,
        image: str | int | None = None,
        label: str | int | None = None,
        fields: Sequence[str] = (),
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        cache: bool | int = False,
        seed: int | None = None,
        masks: Sequence[str] = (),
        box_format: BoxFormat | None = None,
        download: bool = False,
        private: bool = False,
    ) -> None:
        if box_format not in (None, *BOX_FORMATS):
            raise ValueError(f"box_format={box_format!r} must be one of {', '.join(BOX_FORMATS)}")
        if min(batch_size, prefetch, world_size, 1 if workers is None else workers) < 1:
            raise ValueError("batch_size, workers, prefetch and world_size must be 1 or more")
        if rank not in range(world_size):
            raise ValueError(f"rank={rank!r} must be from 0 to {world_size - 1}: world_size - 1")
        if on_bad not in ("skip", "fail"):
            raise ValueError(f"on_bad={on_bad!r} must be 'skip' or 'fail'")
        self.epoch = 0
        """The epoch of the next loop. Set it to resume training."""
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
        fields, masks = ([each] if isinstance(each, str) else [*each] for each in (fields, masks))
        wanted = Wanted(fields, masks, OBJECTS in fields, box_format)
        keys = {"split": split, "classes": classes, "image": image, "label": label, "root": root}
        limits = Limits(private) if download else None
        self._source = open_source(source, labels, {**keys, "download": limits}, wanted)
        self._fields = Fields(self._source, wanted, not isinstance(transform, Transform))
        self.classes = self._source.classes
        """The label of each class that has a name."""
        self.summary = self._source.summary
        """A line that says how the source was understood."""
        count = len(self._source.labels)
        self._sampler = Sampler(count, batch_size, shuffle, seed, rank, world_size, drop_last)
        if count and not len(self):
            raise ValueError(
                f"drop_last leaves no batch: there are {count:,} images, and one batch on each "
                f"rank takes {self._sampler.step:,}; lower batch_size"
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
                f"are not these {self._sampler.samples:,}; set loader.epoch to start afresh"
            )
        for key in ("seed", "shuffle"):
            if state[key] != self._identity[key]:
                raise ValueError(
                    f"the state was taken with {key}={state[key]} and this loader has "
                    f"{key}={self._identity[key]}, so its batches would differ"
                )
        if state["epoch"] < 0 or not 0 <= state["position"] <= self._sampler.samples:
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
        images = ([(i, self._original(i)) for i in batch] for batch in indices)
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
                yield self._assemble(pool, batch, rows)

    def _assemble(self, pool: Pool, batch: PendingBatch, rows: list[int]) -> tuple[Any, ...]:
        assert self._first_sample is not None
        source, indices = self._source, [batch.indices[row] for row in rows]
        pair = pool.samples(batch, rows, self._first_sample[1]), source.labels[indices]
        outcomes = (batch.outcomes[row] for row in rows)
        moved = [each.moved for each in outcomes if isinstance(each, Rendered)]
        return (*pair, self._fields.of_batch(indices, moved)) if self._fields else pair

    def _original(self, index: int) -> Original:
        return Original(self._source.image(index), self._fields.annotations(index))

    def _substitute(
        self, pool: Pool, batch: PendingBatch, candidates: Mapping[int, Iterator[int]]
    ) -> list[int]:
        """Fills each unreadable row among `candidates` with its first readable candidate."""
        while bad := [row for row in candidates if isinstance(batch.outcomes[row], BadImage)]:
            self._check_any_readable()
            chosen = [next(i for i in candidates[row] if i not in self.rejected) for row in bad]
            images = [self._original(index) for index in chosen]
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
                raise RuntimeError(
                    f"on {self._source.name(index)}, the transform {outcome}"
                ) from outcome
            first, expected = self._first_sample = self._first_sample or (index, outcome.type)
            if outcome.type != expected:
                raise ValueError(
                    f"the transform returned {outcome.type} for {self._source.name(index)}, "
                    f"but {expected} for {self._source.name(first)}; give all one shape and type"
                )
            rows.append(row)
        return rows

    def _reject(self, index: int, fault: BadImage) -> None:
        reason = f"{self._source.name(index)}: {fault}"
        if self._on_bad == "fail":
            raise ValueError(f"{reason}; on_bad='skip' would leave it out")
        if index not in self.rejected:
            self.rejected[index] = reason
            warnings.warn(f"skipped {reason}", stacklevel=5)

    def _check_any_readable(self) -> None:
        if len(self.rejected) == self._sampler.samples:
            raise ValueError(f"none of the images could be read; {self.rejected[0]}")

    def _start(self) -> Pool:
        if self._cache_side and not self._setup.cache:
            cache, file = create_cache(self._sampler.samples, self._cache_side)
            self._close_cache = weakref.finalize(self, file.close)
            self._setup = self._setup._replace(cache=cache)
        cached = [self._setup.cache.descriptor] if self._setup.cache else []
        pool = Pool(
            self._setup, self._workers, self._prefetch, [*self._source.descriptors, *cached]
        )
        self._pools.add(pool)
        return pool

    def _plan_cache(self, cache: bool | int, transform: object) -> int:
        """Returns the short side of cached images, once it is clear that they will fit."""
        ours = transform if isinstance(transform, Transform) else Transform()
        side = ours.min_size if cache is True else cache
        if not isinstance(side, int) or side < 2:
            raise ValueError(f"cache={cache!r} must be True, False or a short side in pixels")
        sampler = self._sampler
        images = sampler.samples if sampler.shuffle else -(-sampler.samples // sampler.world_size)
        check_room(examples(self._source), images, side, 3 if ours.color else 1)
        return side

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return {
            "samples": self._sampler.samples,
            "dataset": self._source.identity(),
            "seed": int(self._sampler.seed),
            "shuffle": bool(self._sampler.shuffle),
        }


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
