"""One process of the user's code under its supervisor, as runner sees it."""

import json
import marshal
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner import variables
from runner.errors import Refused, describe_exit
from runner.scripts import supervisor
from runner.scripts.observed import Observed
from runner.signals import signal_of

if TYPE_CHECKING:
    from runner.secrets import Secrets

_GUEST = str(Path(variables.__file__).parent / "guest" / "site")
_KILL_WAIT_S = 10
_FIRST_POLLS_S, _POLL_S = (0.1, 0.15, 0.25), 0.5


class CodeProcess:
    def __init__(
        self,
        label: str,
        words: Sequence[str],
        environment: Mapping[str, str],
        waits: bool,
        observed: Observed,
        secrets: "Secrets | None" = None,
    ) -> None:
        """Readies a command with the guest. One that `waits` starts now, and answers questions."""
        self.label, self.started = label, time.time()
        self.loading_s = 0.0
        self.observe = observed.observe
        observed.read_ahead(words)
        self.environment = {**os.environ, **environment}
        self.status: int | None = None
        self.failure = ""
        """Why the code couldn't be loaded."""
        self.killed: list[str] = []
        """The command line of each process that was left when the code ended."""
        self.totals: tuple[float, int] = (0, 0)
        """The CPU seconds and the `ru_maxrss` of the code's processes, once they have ended."""
        self._temporary = Path(tempfile.mkdtemp(prefix="runner-"))
        (events := self._temporary / "events").touch()
        ours = guest_variables(self.environment, events) | observed.environment
        reader, writer = _terminal() if os.isatty(2) else os.pipe()
        (self._control, theirs), (self._channel, guests) = socket.socketpair(), socket.socketpair()
        with theirs, guests:
            passed = [guests.fileno()] * waits
            ours |= dict.fromkeys([variables.CHANNEL] * waits, str(guests.fileno()))
            self._supervisor = _start_supervisor(theirs.fileno(), passed, writer)
        os.close(writer)
        pairs = {os.fsencode(k): os.fsencode(v) for k, v in (self.environment | ours).items()}
        orders = [*map(os.fsencode, words)], pairs, passed, [*map(str, sys.path)]
        self._control.sendall(marshal.dumps((*orders, str(self._temporary))))
        self._answers = self._channel.makefile("rb")
        self._release: Callable[[], None] = self._start
        if waits:
            self._start()

        # These load while the code does.
        from runner.execution.log import OutputRelay
        from runner.scripts.events import Events
        from runner.secrets import Secrets
        from runner.terminal import write_raw

        self.events = Events(events)
        secrets = Secrets() if secrets is None else secrets
        self.events.tell_of_settings(secrets.learn)
        self.relay = OutputRelay(reader, write_raw, secrets, before=self.events.read)
        self.observation = observed.follow(words[0], self.events)

    @property
    def supervisor_pid(self) -> int:
        return self._supervisor.pid

    def conceal(self, secrets: "Secrets") -> None:
        """Masks these in what the code prints, and adds those that its settings prove to have."""
        self.relay.secrets = secrets
        self.events.tell_of_settings(secrets.learn)

    def ask(self, question: str, *arguments: object) -> Any:
        """Returns the guest's answer, or raises `Refused`."""
        if not self.failure:
            self.send(question, *arguments)
            kind, value = self._answer()
            self.loading_s = self.loading_s or time.time() - self.started
            if kind == "answer":
                return value
            if kind == "refused":
                raise Refused(value)
            self.wait()
            if kind == "unloadable":
                self.failure = value
            elif self.status:
                self.failure = (
                    f"{self.label} {describe_exit(self.status)} while it was being loaded"
                )
            else:
                self.failure = f"{self.label} ended before its main function was called"
        raise Refused(self.failure)

    def send(self, question: str, *arguments: object) -> None:
        with suppress(OSError):  # If the code has ended, the next answer says why.
            self._channel.sendall(f"{json.dumps([question, arguments], default=str)}\n".encode())

    def send_when_followed(self, question: str, *arguments: object) -> None:
        self._release = partial(self.send, question, *arguments)

    def follow(self, grace: float, on_poll: Callable[[], None]) -> None:
        """Lets the code run to its end. A signal is passed on, and raised again once it has."""
        from runner.terminal import console, echo

        try:
            self._release()
            console()  # It takes a moment to load, which is free now.
            for seconds in chain(_FIRST_POLLS_S, repeat(_POLL_S)):
                if self.wait(seconds):
                    break
                on_poll()
        except KeyboardInterrupt as stop:
            with suppress(KeyboardInterrupt):
                self._cancel_start()
                self.send_signal(signal_of(stop))
                if not self.wait(min(grace, 1)) and grace > 1:
                    echo(f"{self.label} has {grace:g} s to save; press Ctrl-C to kill it now")
                    self.wait(grace - 1)
            raise
        kind, value = self._answer()
        self.failure = value if kind == "unloadable" else ""

    def send_signal(self, number: int) -> None:
        if self.status is None:
            self._supervisor.send_signal(number)

    def wait(self, seconds: float | None = None) -> bool:
        """Waits for the code to end, and says whether it has."""
        if self.status is None and _ready([self._control], seconds):
            ending = b"".join(iter(lambda: self._control.recv(1 << 16), b""))
            killed = -signal.SIGKILL, self.killed, self.totals
            self.status, self.killed, self.totals = marshal.loads(ending) if ending else killed
        return self.status is not None

    def close(self) -> list[str]:
        """Kills what is left of the code, and returns the last lines that it printed."""
        self._cancel_start()
        self.send_signal(supervisor.KILL_ALL)
        if not self.wait(_KILL_WAIT_S):
            self._supervisor.kill()
        self._supervisor.wait()
        lines = self.relay.finish()
        self.observation.stop()
        self.events.read()
        for each in (self._answers, self._channel, self._control):
            each.close()
        shutil.rmtree(self._temporary, ignore_errors=True)
        return lines

    def _start(self) -> None:
        with suppress(OSError):  # If the supervisor has ended, `wait` says so.
            self._control.sendall(b"!")

    def _cancel_start(self) -> None:
        """Ends a supervisor that hasn't been told to start the code."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def _answer(self) -> list[Any]:
        # A fork of the code may keep the channel open after the code has ended.
        waited = [self._channel, *[self._control] * (self.status is None)]
        with suppress(OSError, ValueError):
            if self._channel.fileno() in _ready(waited, None if self.status is None else 0):
                return list(json.loads(self._answers.readline()))
        return ["ended", None]


def guest_variables(environment: Mapping[str, str], events: Path) -> dict[str, str]:
    """Returns what to add to an environment so that each Python in it starts the guest."""
    path = os.pathsep.join(filter(None, [_GUEST, environment.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, variables.EVENTS: str(events)}


def _start_supervisor(control: int, passed: list[int], output: int) -> "subprocess.Popen[bytes]":
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, supervisor.HANDLED)
    try:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", supervisor.__file__, str(control), str(os.getpid())],
            pass_fds=[control, *passed],
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _ready(sockets: Sequence[socket.socket], seconds: float | None) -> list[int]:
    poll = select.poll()
    for each in sockets:
        poll.register(each, select.POLLIN)
    return [descriptor for descriptor, _ in poll.poll(seconds and seconds * 1000)]


def _terminal() -> tuple[int, int]:
    """Returns both ends of a terminal of our own size, so that the code draws its bars as usual."""
    reader, writer = os.openpty()
    modes = termios.tcgetattr(writer)
    modes[1] &= ~termios.OPOST
    termios.tcsetattr(writer, termios.TCSANOW, modes)
    termios.tcsetwinsize(writer, termios.tcgetwinsize(2))
    return reader, writer
