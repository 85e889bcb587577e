"""What runs in the user's process: it answers runner's questions, and reports how the code did.

Messages are plain values. Runner sends `(question, arguments)`, and last `("run", arguments)`. The
host sends `("answer", value)`, `("refused", message)` or `("unloadable", message)` and, while the
code runs, `("report", facts)`.
"""

import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from runner.errors import Failed, Refused, describe
from runner.modules import imported_modules, watch_imports
from runner.storage.curves import numbers_in


class Host:
    def __init__(self, connection: "Connection[Any, Any]", label: str) -> None:
        self._connection, self._label, self._pid = connection, label, os.getpid()
        self._started = False

    def answer(self, questions: object) -> Any:
        """Answers with the methods of `questions` until the run starts; returns its arguments."""
        while True:
            question, arguments = self._connection.recv()
            if question == "run":
                variables, *arguments = arguments
                os.environ.update(variables)
                self._started = True
                return arguments
            try:
                self._connection.send(("answer", getattr(questions, question)(*arguments)))
            except Exception as error:
                self._connection.send(("refused", describe(error)))

    def report(self, **reported: object) -> None:
        if os.getpid() == self._pid:  # and not a fork of the code, on its way out
            with suppress(OSError):
                self._connection.send(("report", reported))

    def report_result(self, returned: object) -> None:
        metrics, others = numbers_in(returned)
        self.report(returned=metrics | dict.fromkeys(others))

    def report_error(self, error: Exception) -> None:
        self.report(
            error=describe(error),
            returned=numbers_in(error.metrics)[0] or None if isinstance(error, Failed) else None,
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        """Ends the process as Python would if the code raises. Before the run, that refuses it."""
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        watch_imports()
        try:
            yield
        except Exception as error:
            if not self._started:
                self._connection.send(("unloadable", self._load_failure(error)))
            else:
                self.report_error(error)
                if not isinstance(error, Failed | Refused):
                    traceback.print_exception(error)
            raise SystemExit(1) from None
        finally:
            if self._started:
                self.report(modules=imported_modules())

    def _load_failure(self, error: Exception) -> str:
        if isinstance(error, Refused):
            return str(error)
        frames = traceback.extract_tb(error.__traceback__)
        ours = os.path.dirname(os.path.dirname(__file__))  # noqa: PTH120
        theirs = [
            f for f in frames if not f.filename.startswith((ours, "<", sys.prefix, sys.base_prefix))
        ]
        where = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
        return f"{self._label} can't be loaded: {describe(error)}{where}"


def host_command(connection: "Connection[Any, Any]") -> None:
    """Becomes the command, when the run starts."""
    (words,) = Host(connection, "").answer(None)
    os.environ.setdefault("PYTHONUNBUFFERED", "1")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(words[0], words)
    except OSError as error:
        sys.exit(f"can't start {words[0]}: {error.strerror}")
