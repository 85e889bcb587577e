"""The server's life: started in a session of its own, watched, and stopped whatever happens."""

import secrets
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from runner import Failed, Run
from runner_tasks.serving.server import process_tree
from runner_tasks.serving.server.launch import Launch, launch_of
from runner_tasks.serving.server.logs import Log, LogFolder, log_tail
from runner_tasks.serving.settings import ServerSettings


class Server:
    """A server's processes, and a guard process that stops them if the runner is killed."""

    def __init__(self, launch: Launch, stdout: Path, stderr: Path) -> None:
        self._streams = (stdout, stderr)
        self.overwrote: set[str] = set()
        """The files that it had open for writing from their start, when it was stopped."""
        marker = f"RUNNER_SERVER_{secrets.token_hex(8).upper()}"
        self._guard = subprocess.Popen(
            [sys.executable, "-P", process_tree.__file__, marker],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self.started = time.monotonic()
        try:
            with stdout.open("ab") as out, stderr.open("ab") as err:
                self._first = subprocess.Popen(
                    launch.words,
                    cwd=launch.folder,
                    env={**launch.env, marker: "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,
                )
        except OSError as error:
            self._guard.communicate()
            raise Failed(f"can't start {launch.words[0]}: {error.strerror}") from None
        assert self._guard.stdin
        self._guard.stdin.write(b"%d\n" % self._first.pid)
        self._tree = process_tree.ProcessTree(marker, self._first.pid)

    def pids(self) -> set[int]:
        return {process.pid for process in self._tree.members()}

    def death(self) -> str | None:
        """Returns how the server ended, if so. A launcher may exit with 0 and leave it running."""
        status = self._first.poll()
        if status is None or (status == 0 and self.pids()):
            return None
        return f"the server {describe_status(status)}; {self.log_tail()}"

    def watch(self) -> None:
        """Raises Failed if the server has ended."""
        if death := self.death():
            raise Failed(death)

    def log_tail(self) -> str:
        words = "\n".join(filter(None, map(log_tail, self._streams)))
        return f"its output ends:\n{words}" if words else "it printed nothing"

    def stop(self) -> tuple[list[int], list[int]]:
        """Returns the pids that needed SIGKILL, and those that outlived it."""
        assert self._guard.stdin
        if self._guard.stdin.closed:
            return [], []
        try:
            self.overwrote = self._tree.overwriting()
            outcome = self._tree.stop()
            self._guard.kill()
            self._guard.wait()
        finally:
            self._guard.stdin.close()  # After a second Ctrl-C, the guard finishes the job.
        self._first.poll()
        return outcome


@dataclass(frozen=True)
class StartedServer:
    server: Server
    streams: list[Log]
    folder: LogFolder

    def logs(self) -> list[Log]:
        return self.streams + self.folder.written(self.server.overwrote)


@contextmanager
def start_server(settings: ServerSettings, run: Run) -> Iterator[StartedServer]:
    """Runs the server for the length of a `with`, then adds its logs to the run's outputs."""
    # The streams go straight into the run's directory, where they can be followed live.
    streams = {
        f"server_{name}": Log(f"server.{name}.log", run.path / f"server.{name}.log")
        for name in ("stdout", "stderr")
    }
    with launch_of(settings, run.device) as launch:
        folder = LogFolder(launch.folder, outputs=run.path.parent)
        run.log.debug("starting %s in %s", shlex.join(launch.words), launch.folder)
        server = Server(launch, *(log.path for log in streams.values()))
        try:
            yield StartedServer(server, list(streams.values()), folder)
        finally:
            server.stop()
            for output, log in streams.items():
                log.copy(masked := run.output(output), run.mask)
                masked.replace(log.path)
            for log in folder.written(server.overwrote):
                log.copy(run.output("server_logs") / log.name, run.mask)


def describe_status(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
