"""SIGUSR1 and SIGUSR2, which are meant for the user's code and would kill runner."""

import signal
import threading
from collections.abc import Callable

from runner.scripts.supervisor import USER_SIGNALS


class UserSignals:
    """Passes them on, and holds those that come before there is a process to take them."""

    def __init__(self) -> None:
        self._held: list[int] = []
        self._send: Callable[[int], None] = self._held.append
        is_main = threading.current_thread() is threading.main_thread()
        self._unused = [
            n for n in USER_SIGNALS if is_main and signal.getsignal(n) is signal.SIG_DFL
        ]

    def __enter__(self) -> "UserSignals":
        for number in self._unused:
            signal.signal(number, lambda number, _: self._send(number))
        return self

    def pass_to(self, send: Callable[[int], None]) -> None:
        self._send = send
        for number in self._held:
            send(number)

    def __exit__(self, *_: object) -> None:
        for number in self._unused:
            signal.signal(number, signal.SIG_DFL)
