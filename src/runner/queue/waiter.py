"""The process of a queued command, until it is first in line. It then becomes runner.

It is run as a script without `site` and imports little, so that hundreds can wait. It sleeps on
the locks of those before it, and has the command's own, and its environment, only to pass them on.
"""

import _signal as signal  # type: ignore[import-not-found]
import fcntl
import os
import sys

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
"""The signals that it is started with blocked, and that it starts runner with blocked."""


def wait(folder: str, number: int, alive: int, heartbeat_s: int, go: int, words: list[str]) -> None:
    def become_runner(stop: int = 0, _: object = None) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
        if stop:
            os.kill(os.getpid(), stop)  # It stays pending, so runner gets it and records it.
        os.execv(words[0], words)

    def beat(*_: object) -> None:
        try:  # noqa: SIM105
            os.utime(alive)
        except OSError:
            pass

    if not os.read(go, 1):
        return  # The command that queued it was killed before it had written the record.
    os.close(go)
    for stop in STOPS:
        signal.signal(stop, become_runner)
    signal.signal(signal.SIGALRM, beat)
    signal.setitimer(signal.ITIMER_REAL, heartbeat_s, heartbeat_s)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
    names = (name.partition(".") for name in os.listdir(folder))  # noqa: PTH208
    numbers = (int(stem) for stem, _, suffix in names if suffix == "waiting" and stem.isdecimal())
    # The nearest first, so that each turn wakes one process.
    for earlier in sorted((each for each in numbers if each < number), reverse=True):
        try:
            with open(f"{folder}/{earlier}.waiting", "rb") as file:  # noqa: PTH123
                fcntl.flock(file, fcntl.LOCK_SH)
        except FileNotFoundError:
            pass
    become_runner()


if __name__ == "__main__":
    number, alive, heartbeat_s, go = map(int, sys.argv[2:6])
    wait(sys.argv[1], number, alive, heartbeat_s, go, sys.argv[6:])
