"""Turns the signals that ask a process to stop into one exception, so that it stops in order."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

# `timeout`, Slurm and `uv run` can deliver one request to stop twice.
_DUPLICATE_S = 1.0
_WAKE = signal.SIGURG  # which means nothing to a program that doesn't ask for it


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def signal_of(stop: KeyboardInterrupt) -> int:
    """Returns the signal that an interruption stands for."""
    return stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT


class Signals:
    """While entered in the main thread, a signal raises `Interrupted` unless it is being held."""

    def __init__(self, held: bool = False) -> None:
        self.held = held
        self.received: int | None = None
        self._raised_at = -_DUPLICATE_S
        self._previous: dict[int, Any] = {}
        self._exit: BaseException | None = None
        self._is_own = False
        self._waking = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._waking.enter_context(_waking_main_thread())
            # submitit lets SIGTERM pass, and ends the job at a user signal, having requeued it.
            requeuing = list(filter(_is_submitits, (signal.SIGUSR1, signal.SIGUSR2)))
            numbers = [signal.SIGINT, *[signal.SIGTERM] * (not _is_submitits(signal.SIGTERM))]
            if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
                numbers.append(signal.SIGHUP)
            self._previous = {number: signal.signal(number, self._handle) for number in numbers}
            self._previous |= {each: signal.signal(each, self._requeue) for each in requeuing}
        return self

    def __exit__(self, *_: object) -> None:
        with self._waking:
            for number, handler in self._previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self._exit:
            raise self._exit

    def release(self) -> None:
        """Stops holding, and raises for a signal that came meanwhile."""
        self.held = False
        if self.received:
            raise Interrupted(self.received)

    def interrupt(self) -> None:
        """Interrupts the main thread from another, as Ctrl-C does, but asks no process to stop."""
        self._is_own = True
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def _requeue(self, number: int, frame: object) -> None:
        """Lets the run stop in order before the process ends as submitit has it."""
        try:
            self._previous[number](number, frame)
        except (Exception, SystemExit) as ending:
            self._exit = ending
            self._handle(number, frame)

    def _handle(self, number: int, _frame: object) -> None:
        if self._is_own and number == signal.SIGINT:
            self._is_own = False
        else:
            self.received = self.received or number
        if not self.held and time.monotonic() - self._raised_at >= _DUPLICATE_S:
            self._raised_at = time.monotonic()
            raise Interrupted(self.received or number)


@contextmanager
def _waking_main_thread() -> Iterator[None]:
    """Breaks the main thread's wait at each signal, since only that thread runs Python's handlers.

    Any thread may get a signal that comes with a SIGCONT, as Slurm's does, and `kill` after Ctrl-Z.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    handler = signal.signal(_WAKE, lambda *_: None)
    listener = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    main = threading.get_ident()

    def wake() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while (number := os.read(reader, 1)) != b"\0":
            if number[0] != _WAKE:
                signal.pthread_kill(main, _WAKE)
                with suppress(OSError):  # An event loop of the caller's may be waiting for it too.
                    os.write(listener, number)

    (waker := threading.Thread(target=wake, daemon=True)).start()
    try:
        yield
    finally:
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [_WAKE])  # The caller mustn't hear one.
        signal.set_wakeup_fd(listener)
        os.write(writer, b"\0")
        waker.join()
        signal.signal(_WAKE, handler or signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        os.close(reader)
        os.close(writer)


def _is_submitits(number: int) -> bool:
    return str(getattr(signal.getsignal(number), "__module__", "")).startswith("submitit.")


@contextmanager
def ending_with_parent() -> Iterator[None]:
    """Stops a launcher's process, such as joblib's, when the process that started it is killed."""
    parent, left = os.getppid(), threading.Event()

    def watch() -> None:
        while not left.wait(0.2) and os.getppid() == parent:
            pass
        if not left.is_set():
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        left.set()
        if os.getppid() != parent:
            os._exit(128 + signal.SIGTERM)  # rather than take the next job
