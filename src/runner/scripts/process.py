"""The process of the user's code, as runner sees it.

It starts before the run has a directory, so that slow imports happen once, while runner loads.
"""

import os
import shutil
import signal
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from runner.errors import Refused
from runner.execution.log import OutputRelay
from runner.processes import WorkerDied, WorkerProcess, describe_exit
from runner.scripts.program import Program
from runner.scripts.supervisor import KILL_ALL, USER_SIGNALS
from runner.signals import signal_of
from runner.storage.curves import VARIABLE as METRICS
from runner.terminal import console, echo, write_raw

FILES = "RUNNER_FILES"
GPUS = "CUDA_VISIBLE_DEVICES"

_KILL_WAIT_S = 10


class CodeProcess:
    def __init__(self, label: str, host: str, *arguments: object) -> None:
        """Starts `host`, one of this package's, which loads the code that messages call `label`."""
        self.label = label
        self.started = time.time()
        self.gpus = os.environ.get(GPUS)
        self.reported: dict[str, Any] = {}
        """What the host has reported."""
        self.status: int | None = None
        self._failure = ""
        # Code may read these variables as it is imported. They become links when the run starts.
        self._placeholders = Path(tempfile.mkdtemp(prefix="runner-"))
        (self._placeholders / FILES).mkdir()
        variables = {name: str(self._placeholders / name) for name in (FILES, METRICS)}
        reader, writer = _terminal() if os.isatty(2) else os.pipe()
        self._worker = WorkerProcess(
            f"{__package__}.supervisor:supervise",
            variables,
            stdin=None,
            output=writer,
        )
        os.close(writer)
        self._relay = OutputRelay(reader, write_raw)
        self._worker.send((f"{__package__}.{host}", arguments))

    @classmethod
    def of(cls, program: Program, overrides: Sequence[str] = ()) -> Self:
        """Starts loading a program. An app finds `overrides` in `sys.argv` meanwhile."""
        if program.kind == "app":
            # The script's folder takes the place of the one that Python put first for runner.
            is_asked_for = sys.path[0] in os.environ.get("PYTHONPATH", "").split(os.pathsep)
            path = sys.path if sys.flags.safe_path or is_asked_for else sys.path[1:]
            given = [each for each in overrides if not each.startswith("runner.")]
            argv = [*program.words, *program.flags]
            return cls(str(program), "app_host:host_app", argv, given, path)
        if program.kind == "function":
            return cls(str(program), "function_host:host_function", *program.words, sys.path)
        return cls(program.name, "host:host_command")

    def ask(self, question: str, *arguments: object) -> Any:
        """Returns the host's answer, or raises `Refused`."""
        if self._failure:
            raise Refused(self._failure)
        self._send((question, arguments))
        kind, value = self._receive()
        if kind == "answer":
            return value
        if kind == "refused":
            raise Refused(value)
        if kind == "unloadable":
            self._failure = value
        elif self.status:
            self._failure = f"{self.label} {describe_exit(self.status)} while it was being loaded"
        else:
            self._failure = f"{self.label} ended before its main function was called"
        raise Refused(self._failure)

    def run(
        self,
        run: Path,
        links: Mapping[str, Path],
        secrets: Collection[str],
        grace: float,
        arguments: Sequence[object],
        variables: Mapping[str, str],
    ) -> list[str]:
        """Runs the code to its end, and returns its last lines. `links` gives each variable's path.

        A signal is passed on, and raised again once the code has ended or been killed.
        """
        self._relay.attach(run, secrets)
        for name, path in links.items():
            self._replace_placeholder(self._placeholders / name, path)
        try:
            with self._passing_on_user_signals():
                variables = {**variables, **{name: str(path) for name, path in links.items()}}
                self._send(("run", [variables, *arguments]))
                console()  # It takes a moment to load, which is free now.
                self._wait()
        except KeyboardInterrupt as stop:
            number = signal_of(stop)
            with suppress(KeyboardInterrupt):
                self._worker.send_signal(number)
                if not self._wait(min(grace, 1)) and grace > 1:
                    echo(f"{self.label} has {grace:g} s to save; press Ctrl-C to kill it now")
                    self._wait(grace - 1)
            raise
        finally:
            lines = self.close()
        return lines

    def close(self) -> list[str]:
        """Kills what is left of the code, and returns the last lines that it printed."""
        if self.status is None:
            self._worker.send_signal(KILL_ALL)
            self._wait(_KILL_WAIT_S)
        self._worker.stop()
        shutil.rmtree(self._placeholders, ignore_errors=True)
        return self._relay.finish()

    def _send(self, message: object) -> None:
        with suppress(OSError):  # If the code has ended, the next message says why.
            self._worker.connection.send(message)

    def _receive(self) -> tuple[str, Any]:
        if self.status is not None:
            return "exit", self.status
        try:
            kind, value = self._worker.receive()
        except WorkerDied:
            kind, value = "exit", self._worker.stop()
        if kind == "exit":
            self.status = value
        elif kind == "report":
            self.reported |= {name: fact for name, fact in value.items() if fact is not None}
        return kind, value

    def _wait(self, seconds: float | None = None) -> bool:
        """Takes reports until the code has ended, and says whether it has."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while self.status is None:
            if not self._worker.connection.poll(deadline and max(0, deadline - time.monotonic())):
                return False
            self._receive()
        return True

    @contextmanager
    def _passing_on_user_signals(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        unused = [
            each for each in USER_SIGNALS if is_main and signal.getsignal(each) is signal.SIG_DFL
        ]
        for number in unused:
            signal.signal(number, lambda number, _: self._worker.send_signal(number))
        try:
            yield
        finally:
            for number in unused:
                signal.signal(number, signal.SIG_DFL)

    @staticmethod
    def _replace_placeholder(placeholder: Path, real: Path) -> None:
        if placeholder.is_dir():
            shutil.copytree(placeholder, real, symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(placeholder)
        elif placeholder.exists():
            with real.open("ab") as file:
                file.write(placeholder.read_bytes())
            placeholder.unlink()
        placeholder.symlink_to(real)


def _terminal() -> tuple[int, int]:
    """Returns both ends of a terminal of our own size, so that the code draws its bars as usual."""
    reader, writer = os.openpty()
    modes = termios.tcgetattr(writer)
    modes[1] &= ~termios.OPOST
    termios.tcsetattr(writer, termios.TCSANOW, modes)
    termios.tcsetwinsize(writer, termios.tcgetwinsize(2))
    return reader, writer
