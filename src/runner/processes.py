"""Starts worker processes, which talk over a socket and end with their parent.

The standard library's pools break as a whole when one worker dies, can't say which job it held, run
the caller's script again and outlive a killed parent.
"""

import io
import os
import select
import signal
import stat
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NoReturn

from runner.errors import describe_exit

if TYPE_CHECKING:
    import psutil

_KILL_WAIT_S = 5
_PARENT_POLL_S = 0.2
_EXIT_WAIT_S = 1


class WorkerDied(Exception):
    """A worker process is gone. The text completes "the worker …", as in "died of SIGKILL"."""


class WorkerProcess:
    """A process that calls `function`, given as "module:name", with its end of the connection.

    It has a session of its own, so Ctrl-C reaches only the parent, and `stop` ends all that the
    worker started. Its standard output goes to standard error, or both to `output`. `environment`
    adds variables, and `descriptors` stay open in the worker under the same numbers.

    Given a callable, it is a fork of this process, which saves the imports; see `can_fork`.
    """

    def __init__(
        self,
        function: "str | Callable[[Connection[Any, Any]], None]",
        environment: Mapping[str, str] | None = None,
        descriptors: Sequence[int] = (),
        stdin: int | None = subprocess.DEVNULL,
        output: int | None = None,
    ) -> None:
        self.connection, theirs = Pipe()
        self._sending = threading.Lock()
        self._process: subprocess.Popen[bytes] | _Fork
        with theirs:
            if isinstance(function, str):
                arguments = [function, str(theirs.fileno()), str(os.getpid())]
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, *arguments],
                    pass_fds=[theirs.fileno(), *descriptors],
                    stdin=stdin,
                    stdout=output or 2,
                    stderr=output,
                    env={**os.environ, **(environment or {})},
                    start_new_session=True,
                )
            else:
                self._process = _Fork(function, theirs, environment or {}, output or 2)
        self.pid = self._process.pid
        self.send(sys.path)

    def send(self, message: object) -> None:
        """Sends a value from any thread, or raises `WorkerDied`."""
        try:
            with self._sending:
                self.connection.send(message)
        except OSError:
            raise self._death() from None

    def receive(self) -> Any:
        """Waits for the worker's next value, or raises `WorkerDied`."""
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            raise self._death() from None

    def send_signal(self, number: int) -> None:
        """Sends a signal to the worker alone."""
        if self._process.returncode is None:
            os.kill(self.pid, number)

    def kill(self) -> None:
        """Kills the worker and its process group without waiting. Any thread may call this."""
        # Until the process has been waited for, its number can't be anyone else's.
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def stop(self) -> int:
        """Kills the worker and its process group, and returns its exit status."""
        self.kill()
        status = self._process.wait()
        with self._sending:
            self.connection.close()
        return status

    def _death(self) -> WorkerDied:
        # A worker that is exiting closes its socket first. Killing it now would hide its status.
        deadline = time.monotonic() + _EXIT_WAIT_S
        with suppress(ChildProcessError):
            while time.monotonic() < deadline and not has_exited(self.pid):
                time.sleep(0.005)
        return WorkerDied(describe_exit(self.stop()))


class _Fork:
    """A forked worker, with the members of `subprocess.Popen` that are used here."""

    def __init__(
        self,
        function: "Callable[[Connection[Any, Any]], None]",
        connection: "Connection[Any, Any]",
        environment: Mapping[str, str],
        output: int,
    ) -> None:
        self.returncode: int | None = None
        parent = os.getpid()
        with warnings.catch_warnings(action="ignore"):  # of threads, which `can_fork` has judged
            self.pid = os.fork()
        if self.pid == 0:
            try:
                os.setsid()
                os.environ.update(environment)
                for descriptor, new in enumerate(
                    [os.open(os.devnull, os.O_RDONLY), output, output]
                ):
                    os.dup2(new, descriptor)
                _serve(lambda: function, connection, parent)
            finally:
                os._exit(1)

    def wait(self) -> int:
        if self.returncode is None:
            self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode


def can_fork() -> bool:
    """Says whether no library has threads of its own here, as CUDA, gRPC and Ray do once in use."""
    threads = Path("/proc/self/task")
    return threads.exists() and len(list(threads.iterdir())) <= threading.active_count()


def has_exited(pid: int) -> bool:
    """Says whether a child process has ended, and leaves its status to be collected."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def worker_environment(threads: int) -> dict[str, str]:
    """Returns the variables for a worker that computes with this many threads."""
    pools = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    # glibc otherwise returns each large buffer to the system, and faults it in again.
    malloc = {"MALLOC_TRIM_THRESHOLD_": 128 << 20, "MALLOC_MMAP_THRESHOLD_": 32 << 20}
    return dict.fromkeys(pools, str(threads)) | {
        name: os.environ.get(name, str(size)) for name, size in malloc.items()
    }


def stop_tree(
    members: "Callable[[], Iterable[psutil.Process]] | None" = None, grace: float = 0
) -> tuple[list[int], list[int]]:
    """Stops processes until none is left: with SIGTERM, and with SIGKILL after `grace` seconds.

    They are by default all that this one started, in whatever session. Returns the pids that were
    killed, and those of any that even that didn't end.
    """
    import psutil

    def is_alive(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    members = members or partial(psutil.Process().children, recursive=True)
    asked: set[psutil.Process] = set()
    killed: set[int] = set()
    deadline = time.monotonic() + grace
    while left := set(filter(is_alive, {*members(), *asked})):
        if (overdue := time.monotonic() - deadline) > _KILL_WAIT_S:
            break
        for process in left if overdue >= 0 else left - asked:
            with suppress(psutil.Error):  # psutil won't signal a pid that has been reused.
                process.send_signal(signal.SIGKILL if overdue >= 0 else signal.SIGTERM)
        asked |= left
        killed |= {process.pid for process in left if overdue >= 0}
        time.sleep(0.01)
    return sorted(killed), sorted(process.pid for process in left)


class ForgivingStream(io.FileIO):
    """Standard output or error that goes nowhere once its reader has left, as after `| head`."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            _point_nowhere(self.fileno())
            return len(data)

    @classmethod
    def text(cls, descriptor: int) -> io.TextIOWrapper:
        raw = io.BufferedWriter(cls(descriptor, "w", closefd=False))
        return io.TextIOWrapper(
            raw, sys.stderr.encoding, errors="backslashreplace", line_buffering=True
        )


@contextmanager
def outliving_readers() -> Iterator[None]:
    """Points standard output and error nowhere as soon as their reader leaves, as `head` does.

    So code that writes to the descriptors, or starts a program, carries on too.
    """
    pipes = [each for each in (1, 2) if stat.S_ISFIFO(os.fstat(each).st_mode)]
    stop, stopping = os.pipe()

    def watch() -> None:
        poll = select.poll()
        poll.register(stop, select.POLLIN)
        for descriptor in pipes:
            poll.register(descriptor, 0)  # only for being closed
        while stop not in (closed := dict(poll.poll())):
            for descriptor in closed:
                _point_nowhere(descriptor)
                poll.unregister(descriptor)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        os.write(stopping, b".")
        watcher.join()
        os.close(stop)
        os.close(stopping)


def _point_nowhere(descriptor: int) -> None:
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), descriptor)


def _end_with(parent: int) -> NoReturn:
    # The socket's closing isn't enough: a process that the parent forked may keep it open.
    while os.getppid() == parent:
        time.sleep(_PARENT_POLL_S)
    _kill_own_group()


def _kill_own_group() -> NoReturn:
    stop_tree()
    os.killpg(0, signal.SIGKILL)
    raise SystemExit


def _serve(load: Callable[[], Any], connection: "Connection[Any, Any]", parent: int) -> None:
    os.set_inheritable(connection.fileno(), False)
    sys.stdout, sys.stderr = ForgivingStream.text(1), ForgivingStream.text(2)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    try:
        sys.path[:] = connection.recv()
        load()(connection)
    except (EOFError, ConnectionError):
        _kill_own_group()


if __name__ == "__main__":
    _serve(lambda: resolve_name(sys.argv[1]), Connection(int(sys.argv[2])), int(sys.argv[3]))
