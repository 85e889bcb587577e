"""Keeps standard output for run directories alone, so that `$(runner ...)` can chain tasks."""

import atexit
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from runner.errors import Failed

if TYPE_CHECKING:
    from runner.plugins.registry import Plugins


def load_plugins() -> "Plugins":
    """Loads the plugins, and only then the libraries that they need."""
    from runner.observer.watcher import load_current_code
    from runner.plugins.registry import Plugins

    load_current_code()
    return Plugins.load()


@contextmanager
def reserve_stdout() -> Iterator[Callable[[Path], None]]:
    """Sends all that is printed to standard error, and yields the way to print a directory."""
    from runner.processes import ForgivingStream, outliving_readers

    sys.stdout.flush()
    real = os.dup(1)
    os.dup2(2, 1)
    if sys.stderr is sys.__stderr__:
        sys.stderr = ForgivingStream.text(2)

    def announce(path: Path) -> None:
        try:
            with suppress(BrokenPipeError):
                os.write(real, os.fsencode(path) + b"\n")
        except OSError as error:
            raise Failed(f"can't print {path} to standard output: {error.strerror}") from None

    try:
        with redirect_stdout(sys.stderr), outliving_readers():
            yield announce
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(real, 1)
        os.close(real)
        # Ray and trackers print as the process exits. The last hook to be registered runs first.
        atexit.register(os.dup2, 2, 1)
