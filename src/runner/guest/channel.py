"""Answers runner's questions about code that has loaded, and waits until its run starts.

Each message is a line of JSON. Runner sends `[question, arguments]`, and last `["run", arguments]`.
The guest sends `["answer", value]`, `["refused", message]` or `["unloadable", message]`.
"""

from __future__ import annotations

import json
import os
import sys

from .. import variables
from ..errors import describe, is_expected
from ..observer.watcher import muted
from .events import emit, plain
from .imports import NeedsRunner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


class Channel:
    def __init__(self, label: str) -> None:
        """`label` is what messages call the code."""
        self._label, self._descriptor = label, int(os.environ.pop(variables.CHANNEL))
        os.set_inheritable(self._descriptor, False)
        if path := os.environ.pop(variables.PATH, None):
            sys.path[:] = json.loads(path)
        self._is_running = False
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        self._print_error, sys.excepthook = sys.excepthook, self._on_error

    def answer(self, questions: object) -> Any:
        """Answers with the methods of `questions` until the run starts; returns its arguments."""
        with open(self._descriptor, "rb", closefd=False) as lines:
            for line in lines:
                question, arguments = json.loads(line)
                if question == "run":
                    environment, *arguments = arguments
                    os.environ.update(environment)
                    self._is_running = True
                    return arguments
                try:
                    with muted():  # They may be about another run, which is only being checked.
                        self._send("answer", getattr(questions, question)(*arguments))
                except Exception as error:
                    self._send("refused", describe(error))
        os._exit(1)  # Runner is gone.

    def refuse(self, message: str) -> NoReturn:
        """Ends code that can't be run."""
        self._send("unloadable", message)
        os._exit(1)

    def _send(self, kind: str, value: object) -> None:
        data = (json.dumps([kind, value], default=plain) + "\n").encode()
        while data:
            data = data[os.write(self._descriptor, data) :]

    def _on_error(self, kind: type[BaseException], error: BaseException, trace: Any) -> None:
        if not self._is_running and isinstance(error, Exception):
            self.refuse(self._load_failure(error))
        report_error(error)
        if not is_expected(error):
            self._print_error(kind, error, trace)

    def _load_failure(self, error: Exception) -> str:
        import traceback

        if isinstance(error, NeedsRunner) or is_expected(error, "Refused"):
            return str(error)
        if isinstance(error, SyntaxError) and error.filename:
            return f"{os.path.relpath(error.filename)}, line {error.lineno}: {error.msg}"
        ours = os.path.dirname(os.path.dirname(__file__))
        others = (ours, "<", sys.prefix, sys.base_prefix)
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(others)]
        where = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
        fix = f"; {sys.executable} ran it, and python= names another interpreter"
        fix *= isinstance(error, ImportError)
        return f"{self._label} can't be loaded: {describe(error)}{where}{fix}"


def report_result(returned: object) -> None:
    from ..storage.curves import numbers_in

    metrics, others = numbers_in(returned)
    emit("returned", metrics={**metrics, **dict.fromkeys(others)})


def report_error(error: BaseException) -> None:
    if isinstance(error, Exception):
        emit("raised", error=describe(error))
    if is_expected(error, "Failed"):
        report_result(vars(error).get("metrics"))
