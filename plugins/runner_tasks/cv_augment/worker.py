"""A process of the loader: it renders its part of each batch into that batch's shared memory."""

import hashlib
import os
import pickle
import random
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runner_tasks.cv_augment.annotations import Moved, move
from runner_tasks.cv_augment.cache import Cache, cached_size
from runner_tasks.cv_augment.transform import Transform, geometry_of, render_picture
from runner_tasks.datasets.refs import Annotations, Ref, read
from runner_tasks.imaging.formats import BadImage

if TYPE_CHECKING:
    from PIL.Image import Image

    from runner_tasks.imaging.decode import Picture


class Setup(NamedTuple):
    """A worker's first message."""

    transform: bytes
    """Pickled apart, so that a failure to load it can be reported."""
    seed: int
    cache: Cache | None


class Original(NamedTuple):
    """What a sample is made from."""

    image: Ref
    annotations: Annotations | None = None


class Job(NamedTuple):
    """One worker's part of a batch."""

    buffer: int
    """The descriptor of the batch's memory."""
    epoch: int
    images: list[tuple[int, int, Original]]
    """Each with its row in the batch and its index."""


class SampleType(NamedTuple):
    shape: tuple[int, ...]
    dtype: str

    def __str__(self) -> str:
        return f"{np.dtype(self.dtype)} of the shape {self.shape}"


class Rendered(NamedTuple):
    """A sample that lies in its batch's memory."""

    type: SampleType
    moved: Moved | None


class TransformError(Exception):
    """The caller's function failed. The text completes "the transform …"."""


Outcome = Rendered | BadImage | TransformError
"""What became of one image."""


def serve(connection: "Connection[Any, Any]") -> None:
    """Receives a `Setup`, and then answers each job with its outcomes by row, or an error."""
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_receive, args=(connection, inbox), daemon=True).start()
    setup, renderer = inbox.get(), None
    while True:
        job = inbox.get()
        try:
            renderer = renderer or _Renderer(setup)
            reply: dict[int, Outcome] | Exception = renderer.run(job)
        except Exception as error:
            reply = _with_traceback(error)
        connection.send(reply)


def _receive(connection: "Connection[Any, Any]", inbox: SimpleQueue[Any]) -> None:
    """Takes jobs as they come, so that the caller never waits to send one."""
    try:
        while True:
            inbox.put(connection.recv())
    finally:
        os._exit(1)


class _Renderer:
    def __init__(self, setup: Setup) -> None:
        from runner_tasks.cv_augment import steps  # the caller needn't load OpenCV

        steps.set_up_worker()
        self._steps, self._seed, self._cache = steps, setup.seed, setup.cache
        try:
            self._transform: Transform | Callable[[Image], Any] = pickle.loads(setup.transform)
        except Exception as error:
            raise TypeError(f"a worker can't load the transform: {_describe(error)}") from error

    def run(self, job: Job) -> dict[int, Outcome]:
        outcomes: dict[int, Outcome] = {}
        for row, index, (image, annotations) in job.images:
            try:
                picture, moved = self._open(image, index), None
                if isinstance(transform := self._transform, Transform):
                    sample, crop = render_picture(transform, picture, index, job.epoch)
                    if annotations:
                        moved = move(annotations, geometry_of(transform, picture, crop))
                else:
                    sample = self._call(transform, picture, index, job.epoch)
            except BadImage as fault:
                outcomes[row] = BadImage(fault.reason, fault.detail)  # its traceback holds pixels
                continue
            except TransformError as error:
                return outcomes | {row: error}
            if os.pwrite(job.buffer, sample.data, row * sample.nbytes) < sample.nbytes:
                raise MemoryError("no room for the batch; lower batch_size or prefetch")
            outcomes[row] = Rendered(SampleType(sample.shape, sample.dtype.str), moved)
        return outcomes

    def _open(self, image: Ref, index: int) -> "Picture":
        """With a cache, a sample is made from the reduced pixels the first time too."""
        if self._cache is None:
            return self._steps.as_picture(read(image))
        if not (found := self._cache.get(index)):
            picture = self._steps.as_picture(read(image))
            color, antialias = True, True
            if isinstance(transform := self._transform, Transform):
                color = transform.color
                antialias = transform.antialias or (transform.train and transform.scale is not None)
            size = cached_size(picture.size, self._cache.min_size)
            found = (
                self._steps.shrink(picture, color, size, antialias),
                picture.size,
                picture.orientation,
            )
            self._cache.add(index, *found)
        return self._steps.ArrayPicture(*found)

    def _call(
        self, function: "Callable[[Image], Any]", picture: "Picture", index: int, epoch: int
    ) -> NDArray[Any]:
        image, had_torch = self._steps.to_pillow(picture), "torch" in sys.modules
        _seed_generators(self._seed, epoch, index)
        try:
            result = function(image)
            sample = np.asarray(result, order="C")
        except Exception as error:
            raise _with_traceback(TransformError(f"raised {_describe(error)}")) from None
        if "torch" in sys.modules and not had_torch:  # the function imported it, so it had no seed
            return self._call(function, picture, index, epoch)
        if sample.dtype.kind not in "biufc" or not sample.size:
            raise TransformError(f"returned {result!r:.60}, not an array or tensor of numbers")
        return sample


def _seed_generators(seed: int, epoch: int, index: int) -> None:
    digest = hashlib.blake2b(b"%d %d %d" % (seed, epoch, index), digest_size=24).digest()
    # Each gets other bits: all three are Mersenne Twisters, and would give the same numbers.
    random.seed(int.from_bytes(digest[:8]))
    np.random.seed(np.frombuffer(digest[8:16], "<u4"))
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(int.from_bytes(digest[16:]))


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _with_traceback(error: Exception) -> Exception:
    error.add_note(f"In a worker of the loader:\n{traceback.format_exc()}")
    return error
