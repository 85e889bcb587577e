"""A process of the loader: it renders its part of each batch into that batch's shared memory."""

import os
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NamedTuple

from runner_tasks.cv_augment.stored import Stored
from runner_tasks.cv_augment.transform import Transform
from runner_tasks.imaging.formats import BadImage


class Order(NamedTuple):
    memory: int
    """The descriptor of the batch's memory."""
    epoch: int
    images: list[tuple[int, int, Stored]]
    """Each one's row in the batch, its index and its bytes."""


Faults = dict[int, BadImage]
"""By row."""


def serve(descriptor: int, parent: int) -> None:
    connection: Connection[Any, Any] = Connection(descriptor)
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(connection, inbox, parent), daemon=True).start()
    from runner_tasks.cv_augment.render import take_over_process  # the caller doesn't need OpenCV

    take_over_process()
    transform = inbox.get()
    with suppress(ConnectionError):
        while True:
            connection.send(_attempt(inbox.get(), transform))


def _listen(connection: "Connection[Any, Any]", inbox: SimpleQueue[Any], parent: int) -> None:
    """Takes orders at once, so that sending never waits, and ends the process with its parent."""
    try:
        # A process that the parent forked may keep the connection open.
        while os.getppid() == parent:
            if connection.poll(0.5):
                inbox.put(connection.recv())
    finally:
        os._exit(1)


def _attempt(order: Order, transform: Transform) -> Faults | Exception:
    from runner_tasks.cv_augment.render import render_stored

    faults = {}
    try:
        for row, index, image in order.images:
            result = render_stored(transform, image, index, order.epoch)
            if isinstance(result, BadImage):
                faults[row] = result
            elif os.pwrite(order.memory, result[0].data, row * result[0].nbytes) < result[0].nbytes:
                raise MemoryError("no room for the batch; lower batch_size or prefetch")
    except Exception as error:
        error.add_note(f"In a worker of the loader:\n{traceback.format_exc()}")
        return error
    return faults
