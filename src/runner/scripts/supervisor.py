"""The process between runner and the user's code. It sees to it that nothing outlives the run.

It forks, and the fork becomes the code. The supervisor runs none of that code, so it can always
pass on a signal, and notice that runner was killed. It adopts the code's orphans, so it finds even
those that left their session, as torchrun's workers do. It is run as a script without `site`, and
imports little, since every step and job waits for it.
"""

import _signal as signal  # type: ignore[import-not-found]
import ctypes
import marshal
import os
import resource
import sys
import time

KILL_ALL = signal.SIGQUIT
"""Tells the supervisor to kill all of the code's processes."""

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
USER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
"""Signals that stop nothing, such as Slurm's warning that the time is nearly up."""

HANDLED = (KILL_ALL, *STOPS, *USER_SIGNALS)
"""The signals that it must be started with blocked, so that none comes before it is ready."""

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_PARENT_POLL_S = 0.2
_RANKS_WAIT_S = 60


def supervise(descriptor: int, runner: int) -> None:
    """Takes a command from the socket, runs it once a byte follows, and says how it ended."""
    os.set_inheritable(descriptor, False)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    with open(descriptor, "rb", closefd=False) as stream:
        words, environment, passed, sys.path[:], temporary = marshal.load(stream)
        if not stream.read(1):
            __import__("shutil").rmtree(temporary, ignore_errors=True)
            return
    if (code := os.fork()) == 0:
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        _become(words, environment)
    for each in passed:
        os.close(each)
    stops: list[int] = []
    running = [code]

    def handle(number: int, _: object) -> None:
        if number == KILL_ALL or (number == signal.SIGALRM and os.getppid() != runner):
            signal.setitimer(signal.ITIMER_REAL, 0)
            stops.clear()
            _kill_all(running)
        elif number != signal.SIGALRM:
            stops.extend([number] * (number in STOPS))
            # As under `python`: Ctrl-C reaches the whole group, and `kill` the main process.
            _send(running, number, to_group=number == signal.SIGINT)

    for number in (*HANDLED, signal.SIGALRM):
        signal.signal(number, handle)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, HANDLED)
    signal.setitimer(signal.ITIMER_REAL, _PARENT_POLL_S, _PARENT_POLL_S)
    while (ended := os.wait())[0] != code:
        pass
    running.clear()
    killed = _end_orphans(code, ended[1], environment, stops) if _has_children() else []
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    totals = used.ru_utime + used.ru_stime, used.ru_maxrss
    try:
        os.write(descriptor, marshal.dumps((os.waitstatus_to_exitcode(ended[1]), killed, totals)))
    finally:
        if os.getppid() != runner:
            __import__("shutil").rmtree(temporary, ignore_errors=True)
        os._exit(0)


def _become(words: list[bytes], environment: dict[bytes, bytes]) -> None:
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # which Python has changed
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, HANDLED)
    try:
        os.execvpe(words[0], words, environment)
    except OSError as error:
        os.write(2, b"can't start %s: %s\n" % (words[0], str(error.strerror).encode()))
    os._exit(1)


def _end_orphans(
    code: int, status: int, environment: dict[bytes, bytes], stops: list[int]
) -> list[str]:
    """Gives what the code left behind the time that it is due, and returns what was then killed."""
    if status == 0:
        _let_ranks_end(os.fsdecode(environment.get(b"LOCAL_RANK", b"0")), stops)
    if stops and _has_children():
        _let_orphans_save(code, stops[0])
    return _kill_all([]) if _has_children() else []


def _kill_all(running: list[int]) -> list[str]:
    """Kills every descendant, and returns their command lines. Usually the code is the only one."""
    _send(running, signal.SIGKILL, to_group=False)
    if running:
        return []  # What it leaves is found once it has ended.
    import psutil

    from runner.processes import stop_tree

    lines = []
    for process in psutil.Process().children(recursive=True):
        try:  # noqa: SIM105
            lines.append(" ".join(process.cmdline()))
        except psutil.Error:
            pass
    stop_tree()
    return list(filter(None, lines))


def _send(pids: list[int], number: int, to_group: bool) -> None:
    for pid in pids:
        try:  # noqa: SIM105
            (os.killpg if to_group else os.kill)(pid, number)
        except ProcessLookupError:
            pass


def _let_ranks_end(own_rank: str, stops: list[int]) -> None:
    """Waits for the ranks that the code started: Lightning's rank 0 ends without doing so."""
    import psutil

    ranks = [
        child
        for child in psutil.Process().children()
        if _local_rank(child.pid) not in (None, own_rank)
    ]
    deadline = time.monotonic() + _RANKS_WAIT_S
    while _has_children() and any(each.is_running() for each in ranks):
        if stops or time.monotonic() > deadline:
            return
        time.sleep(0.02)


def _local_rank(pid: int) -> str | None:
    import psutil

    try:
        return psutil.Process(pid).environ().get("LOCAL_RANK")
    except psutil.Error:
        return None


def _let_orphans_save(group: int, number: int) -> None:
    """Waits for what a shell script left behind when the signal ended it at once."""
    _send([group] * (number != signal.SIGINT), number, to_group=True)
    try:
        while _has_children():
            os.killpg(group, 0)
            time.sleep(0.02)
    except ProcessLookupError:
        pass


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


if __name__ == "__main__":
    supervise(*map(int, sys.argv[1:]))
