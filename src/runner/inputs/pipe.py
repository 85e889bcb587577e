"""`pipe:COMMAND` inputs: the only text that ever reaches a shell."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from runner.errors import Failed

PIPE = "pipe:"


@contextmanager
def open_pipe(command: str) -> Iterator[IO[bytes]]:
    """The command's output. If the command fails, that is the error, whatever the reader saw."""
    with (
        tempfile.TemporaryFile() as complaints,
        subprocess.Popen(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=complaints
        ) as process,
    ):
        assert process.stdout is not None
        try:
            yield process.stdout
            # A reader may stop before a tar's padding; the exit status needs the command to end.
            while process.stdout.read(1 << 20):
                pass
        except BaseException as error:
            with suppress(subprocess.TimeoutExpired):
                if isinstance(error, Exception):
                    _check(process.wait(timeout=0.5), complaints)
            process.kill()
            raise
        _check(process.wait(), complaints)


def _check(status: int, complaints: IO[bytes]) -> None:
    if status:
        complaints.seek(max(0, complaints.tell() - 300))
        last_words = complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise Failed(f"the command exited with status {status}: {last_words or 'no message'}")
