"""`run.log`: the run's logger, and the relay that copies what a process prints into it."""

import codecs
import logging
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from runner.masking import mask
from runner.terminal import echo, printable, warn

_TAIL_LINES = 8
_LONGEST_LINE = 1 << 16
_MOST_REDRAWN_LINES = 200
_MOST_EARLY_CHUNKS = 256
_DRAIN_S = 5
# A new line, a return, a cursor movement or colour, or a title or link.
_CONTROL = re.compile(r"(\r\n|\n|\r|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


@contextmanager
def run_log(run: Path, secrets: Collection[str], relayed: bool = False) -> Iterator[logging.Logger]:
    """Yields a logger. With `relayed`, what it prints reaches the file through an `OutputRelay`."""
    # Not from getLogger: runs in one process must share nothing.
    logger = logging.Logger("runner")
    with (run / "run.log").open("ab", buffering=0) as file:
        logger.addHandler(_Handler(file, secrets, relayed))
        yield logger


class _Handler(logging.Handler):
    def __init__(self, file: IO[bytes], secrets: Collection[str], relayed: bool) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s"))
        self._file, self._secrets, self._relayed = file, secrets, relayed

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.INFO or not self._relayed:
            # A full disk mustn't hide the error that is being logged.
            with suppress(OSError, ValueError):
                line = printable(mask(self.format(record), self._secrets))
                self._file.write(f"{line}\n".encode())
        message = mask(record.getMessage(), self._secrets)
        if record.levelno >= logging.ERROR:
            echo(message, "red")
        elif record.levelno >= logging.WARNING:
            warn(message)
        elif record.levelno >= logging.INFO:
            echo(message)


class Screen:
    """Turns what a program prints into the lines that would stay on a terminal.

    A progress bar leaves only its last state, whether it redraws one line or several.
    """

    def __init__(self) -> None:
        self.line = ""
        """The line that is being written."""
        self._held: deque[str] = deque()
        """Lines above it that the program has shown it may go back to."""
        self._reach = self._moved_up = 0
        self._overwrites = False
        self._cut_escape = ""

    def feed(self, text: str) -> str:
        """Returns the lines that this text makes final, each with its newline."""
        text, self._cut_escape = self._cut_escape + text, ""
        if cut := re.search(r"\x1b(\[[0-?]{0,32})?\Z", text[-40:]):
            text, self._cut_escape = text[: -len(cut[0])], cut[0]
        if self._reach or self._overwrites or "\r" in text or "\x1b" in text:
            final = "".join(map(self._apply, filter(None, _CONTROL.split(text))))
        else:
            whole, newline, self.line = (self.line + text).rpartition("\n")
            final = whole + newline
        if len(self.line) > _LONGEST_LINE:
            final += self.flush()
        return final

    def flush(self) -> str:
        lines = [*self._held, *filter(None, [self.line])]
        self._held.clear()
        self.line = ""
        return "".join(f"{line}\n" for line in lines)

    def _apply(self, token: str) -> str:
        if token in ("\n", "\r\n"):
            self._held.append(self.line)
            self.line, self._overwrites, self._moved_up = "", False, 0
            return f"{self._held.popleft()}\n" if len(self._held) > self._reach else ""
        if token == "\r" or re.fullmatch(r"\x1b\[[01]?G", token):
            self._overwrites = True
        elif up := re.fullmatch(r"\x1b\[(\d{0,3})[AF]", token):
            for _ in range(count := int(up[1] or 1)):
                self.line, self._overwrites = self._held.pop() if self._held else "", True
            self._moved_up += count
            self._reach = min(max(self._reach, self._moved_up), _MOST_REDRAWN_LINES)
        elif token == "\x1b[2K":
            self.line = ""
        elif token[0] != "\x1b":
            self.line, self._overwrites = token if self._overwrites else self.line + token, False
        return ""


class OutputRelay:
    """Shows what comes out of a pipe as it comes, and writes its final lines into a run's log."""

    def __init__(
        self,
        descriptor: int,
        show: Callable[[str], object],
        secrets: Collection[str],
        before: Callable[[], object] = tuple,
    ) -> None:
        """`before` is called ahead of each piece, so that the secrets can be brought up to date."""
        self._show, self.secrets, self._before = show, secrets, before
        self._log: IO[bytes] | None = None
        self._early: deque[str] = deque(maxlen=_MOST_EARLY_CHUNKS)
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._relay, args=[descriptor], daemon=True)
        self._thread.start()

    def attach(self, run: Path, name: str = "run.log") -> None:
        """Starts the log, with what was printed before the run had a directory."""
        with self._lock:
            self._log = (run / name).open("ab", buffering=0)
            while self._early:
                self._write(self._early.popleft())

    def finish(self) -> list[str]:
        """Waits for the rest of the output, and returns its last lines."""
        self._thread.join(_DRAIN_S)
        with self._lock:
            if self._log:
                self._log.close()
            return [mask(line, self.secrets)[:300] for line in self._tail]

    def _relay(self, descriptor: int) -> None:
        screen, decoder = Screen(), codecs.getincrementaldecoder("utf-8")("replace")
        with suppress(OSError):  # a terminal's end is EIO
            while chunk := os.read(descriptor, 1 << 16):
                self._before()
                text = decoder.decode(chunk)
                with suppress(OSError, ValueError):
                    self._show(mask(text, self.secrets))
                self._keep(screen.feed(text))
        self._keep(screen.flush())
        os.close(descriptor)

    def _keep(self, lines: str) -> None:
        with self._lock:
            self._tail.extend(
                filter(str.strip, lines.rsplit("\n", 2 * _TAIL_LINES)[-2 * _TAIL_LINES :])
            )
            if self._log:
                self._write(lines)
            elif lines:
                self._early.append(lines)

    def _write(self, lines: str) -> None:
        with suppress(OSError, ValueError):
            assert self._log
            self._log.write(printable(mask(lines, self.secrets)).encode())
