"""`pipe:COMMAND` inputs: the only text that ever reaches a shell."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from runner.errors import Failed
from runner.inputs.file import PIPE, File
from runner.inputs.patterns import expand


def find_files(specs: Sequence[str]) -> Iterator[File]:
    return (File(command, "pipe") for spec in specs for command in expand(spec))


@contextmanager
def open_file(file: File) -> Iterator[IO[bytes]]:
    """Opens the command's output. If the command fails, that is raised, whatever the reader saw."""
    command = file.location.removeprefix(PIPE)
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr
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
                    _check(process.wait(timeout=0.5), stderr)
            process.kill()
            raise
        _check(process.wait(), stderr)


def _check(status: int, stderr: IO[bytes]) -> None:
    if status:
        stderr.seek(max(0, stderr.tell() - 300))
        last_line = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise Failed(f"the command exited with status {status}: {last_line or 'no message'}")
