"""The server's life: started in a session of its own, watched, and stopped whatever happens."""

import secrets
import subprocess
import sys
import time
from pathlib import Path

from runner import Failed
from runner_tasks.serving.server import family
from runner_tasks.serving.server.launch import Launch
from runner_tasks.serving.server.logs import last_words


class Server:
    def __init__(self, launch: Launch, stdout: Path, stderr: Path) -> None:
        self._streams = (stdout, stderr)
        self.overwrote: set[str] = set()
        """Files that it had begun afresh, as far as could be seen when it was stopped."""
        marker = f"RUNNER_SERVER_{secrets.token_hex(8).upper()}"
        self._guard = subprocess.Popen(
            [sys.executable, "-P", family.__file__, marker],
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
        self._family = family.Family(marker, self._first.pid)

    def pids(self) -> set[int]:
        return {process.pid for process in self._family.members()}

    def death(self) -> str | None:
        """How the server ended, if it has. A launcher may exit with 0 and leave it running."""
        status = self._first.poll()
        if status is None or (status == 0 and self.pids()):
            return None
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"the server {how}; {self.last_words()}"

    def watch(self) -> None:
        """Raises Failed if the server has ended."""
        if death := self.death():
            raise Failed(death)

    def last_words(self) -> str:
        words = "\n".join(filter(None, map(last_words, self._streams)))
        return f"its last words:\n{words}" if words else "it printed nothing"

    def stop(self) -> tuple[list[int], list[int]]:
        """Returns the pids that needed SIGKILL, and those that outlived it."""
        assert self._guard.stdin
        if self._guard.stdin.closed:
            return [], []
        try:
            self.overwrote = self._family.overwriting()
            outcome = self._family.stop()
            self._guard.kill()
            self._guard.wait()
        finally:
            self._guard.stdin.close()  # After a second Ctrl-C, the guard finishes the job.
        self._first.poll()
        return outcome
