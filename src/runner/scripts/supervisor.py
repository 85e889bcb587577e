"""The process between runner and the user's code. It sees to it that nothing outlives the run.

It forks, and the fork becomes the code. The supervisor runs none of that code, so it can always
pass on a signal, and notice that runner was killed. It adopts the code's orphans, so it finds even
those that left their session, as torchrun's workers do.
"""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any

from runner.processes import stop_tree

KILL_ALL = signal.SIGQUIT
"""Tells the supervisor to kill all of the code's processes."""
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
USER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
"""Signals that stop nothing, such as Slurm's warning that the time is nearly up."""

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def supervise(connection: "Connection[Any, Any]") -> None:
    host, arguments = connection.recv()
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    handled = [KILL_ALL, *STOPS, *USER_SIGNALS]
    signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    if (code := os.fork()) == 0:
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handled)
        resolve_name(host)(connection, *arguments)
        return
    stops: list[int] = []
    running = [code]

    def pass_on(number: int, _: object) -> None:
        if number == KILL_ALL:
            stop_tree()
            return
        stops.extend([number] * (number in STOPS))
        for pid in running:
            # As under `python`: Ctrl-C reaches the whole group, and `kill` the main process.
            with suppress(ProcessLookupError):
                (os.killpg if number == signal.SIGINT else os.kill)(pid, number)

    for number in handled:
        signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, handled)
    while (ended := os.wait())[0] != code:
        pass
    running.clear()
    if _has_children():
        if stops:
            _let_orphans_save(code, stops[0])
        stop_tree()
    connection.send(("exit", os.waitstatus_to_exitcode(ended[1])))
    os._exit(0)


def _let_orphans_save(group: int, number: int) -> None:
    """Waits for what a shell script left behind when the signal ended it at once."""
    if number != signal.SIGINT:
        with suppress(ProcessLookupError):
            os.killpg(group, number)
    with suppress(ProcessLookupError):
        while _has_children():
            os.killpg(group, 0)
            time.sleep(0.02)


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
