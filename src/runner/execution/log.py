"""A run's logger: everything to `run.log`, and what a person should see to the terminal."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.masking import mask
from runner.terminal import echo, printable, warn


class _Handler(logging.Handler):
    def __init__(self, file: Path, secrets: Collection[str]) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s"))
        self.stream = file.open("ab", buffering=0)
        self._secrets = secrets

    def emit(self, record: logging.LogRecord) -> None:
        # A full disk or a closed terminal mustn't hide the error that is being logged.
        with suppress(OSError, ValueError):
            self.stream.write(f"{printable(mask(self.format(record), self._secrets))}\n".encode())
        if record.levelno >= logging.INFO:
            message = mask(record.getMessage(), self._secrets)
            with suppress(OSError):
                if record.levelno >= logging.ERROR:
                    echo(message, "red")
                elif record.levelno >= logging.WARNING:
                    warn(f"{message}")
                else:
                    echo(message)


@contextmanager
def run_log(run: Path, secrets: Collection[str]) -> Iterator[logging.Logger]:
    # Not from getLogger: runs in one process must share nothing.
    logger = logging.Logger("runner")
    handler = _Handler(run / "run.log", secrets)
    logger.addHandler(handler)
    with handler.stream:
        yield logger
