"""A process of the loader: it renders its part of each batch into that batch's shared memory."""

import os
import threading
import traceback
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NamedTuple

from runner_tasks.cv_augment.stored import Stored, read
from runner_tasks.cv_augment.transform import Transform, render
from runner_tasks.imaging.formats import BadImage


class Job(NamedTuple):
    """One worker's part of a batch."""

    buffer: int
    """The descriptor of the batch's memory."""
    epoch: int
    images: list[tuple[int, int, Stored]]
    """Each one's row in the batch, its index and its bytes."""


Faults = dict[int, BadImage]
"""Why images were unreadable, by row."""


def serve(connection: "Connection[Any, Any]") -> None:
    """Receives the transform, and then answers each job with its faults or an error."""
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_receive, args=(connection, inbox), daemon=True).start()
    from runner_tasks.cv_augment.steps import set_up_worker  # the caller needn't load OpenCV

    set_up_worker()
    transform = inbox.get()
    while True:
        connection.send(_attempt(inbox.get(), transform))


def _receive(connection: "Connection[Any, Any]", inbox: SimpleQueue[Any]) -> None:
    """Takes jobs as they come, so that the caller never waits to send one."""
    try:
        while True:
            inbox.put(connection.recv())
    finally:
        os._exit(1)


def _attempt(job: Job, transform: Transform) -> Faults | Exception:
    faults = {}
    try:
        for row, index, image in job.images:
            try:
                sample, _ = render(transform, read(image), index, job.epoch)
            except BadImage as fault:
                faults[row] = BadImage(fault.reason, fault.detail)  # without its traceback's pixels
                continue
            if os.pwrite(job.buffer, sample.data, row * sample.nbytes) < sample.nbytes:
                raise MemoryError("no room for the batch; lower batch_size or prefetch")
    except Exception as error:
        error.add_note(f"In a worker of the loader:\n{traceback.format_exc()}")
        return error
    return faults
