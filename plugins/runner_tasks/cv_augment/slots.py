"""Shared memory for one batch. It has no name, so it can't outlive the processes that hold it."""

import mmap
import os
import sys
import tempfile
import weakref
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from runner_tasks.cv_augment.transform import Transform


class Slot:
    def __init__(self, rows: int, transform: Transform) -> None:
        self._transform = transform
        self._lent: weakref.ref[NDArray[Any]] | None = None
        self.file = _nameless_file()
        self.file.truncate(rows * transform.nbytes)
        self._memory = mmap.mmap(self.file.fileno(), 0)

    @property
    def lent(self) -> bool:
        """Whether the caller still holds the last batch, or any view or tensor made from it."""
        return self._lent is not None and self._lent() is not None

    def lend(self, rows: int) -> NDArray[Any]:
        whole = np.frombuffer(self._memory, self._transform.dtype)
        self._lent = weakref.ref(whole)  # numpy makes it the base of every view
        return whole.reshape(-1, *self._transform.shape)[:rows]


def _nameless_file() -> IO[bytes]:
    if sys.platform == "linux":  # unlike /dev/shm, which a container limits to 64 MB
        return os.fdopen(os.memfd_create("cv_augment"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)
