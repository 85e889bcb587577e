"""Keeps standard output for run directories alone, so that `$(runner ...)` can chain tasks."""

import atexit
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from runner.plugins.registry import Plugins


def load_plugins() -> Plugins:
    """Some print as they are imported."""
    with redirect_stdout(sys.stderr):
        return Plugins.load()


@contextmanager
def reserve_stdout() -> Iterator[Callable[[Path], object]]:
    """Sends whatever a task, a library or a child process prints to standard error instead."""
    sys.stdout.flush()
    real = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield lambda path: os.write(real, os.fsencode(path) + b"\n")
    finally:
        sys.stdout.flush()
        os.dup2(real, 1)
        os.close(real)
        # Ray and trackers print as the process exits. The last hook to be registered runs first.
        atexit.register(os.dup2, 2, 1)
