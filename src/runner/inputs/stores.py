"""What any store of remote objects answers, and which of its failures are worth a retry."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from runner.errors import Failed
from runner.terminal import format_duration, warn

T = TypeVar("T")

WAITS_S = (0.25, 0.5, 1, 2, 4)
LONGEST_WAIT_S = 600
"""The longest that a server may ask to wait. Hugging Face counts requests over five minutes."""
_SILENT_WAIT_S = 10


@dataclass(frozen=True)
class Version:
    """As much as a store tells of which content an object has."""

    size: int | None = None
    etag: str | None = None
    modified: str | None = None
    validator: str | None = None
    """What vouches for every byte, so that a read may resume in the middle: HTTP's `If-Range`."""
    variant: str = ""
    """Tells where a redirect led and how the bytes were encoded. Each variant has its own tags."""

    def contradicts(self, other: "Version") -> bool:
        """Says whether the two are surely of different content."""
        pairs: list[tuple[object, object]] = [(self.size, other.size)]
        if self.variant == other.variant:
            pairs += [(self.etag, other.etag) if self.etag else (self.modified, other.modified)]
        return any(None not in (a, b) and a != b for a, b in pairs)


@dataclass(frozen=True)
class Reply:
    version: Version
    start: int
    """The offset of its first byte: 0 from a server that ignores ranges."""
    chunks: Iterator[bytes]
    shows_cuts: bool = True
    """False if only the closing of the connection marks the end."""


class TransientError(Failed):
    """A failure that may pass: a dropped connection, a busy server."""

    def __init__(self, message: str, wait_s: float = 0) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Unreachable(TransientError):
    """The store as a whole doesn't answer."""


class ObjectChanged(Failed):
    def __init__(self) -> None:
        super().__init__("it changed while it was being read; run the command again")


def back_off(error: TransientError, failures: int) -> None:
    """Waits before the next try, or gives up with the error."""
    if failures > len(WAITS_S):
        raise type(error)(f"{error}, in {failures} tries") from None
    if error.wait_s > _SILENT_WAIT_S:
        asked = f"{error}, and asks to wait {format_duration(error.wait_s)}"
        if error.wait_s > LONGEST_WAIT_S:
            raise Failed(f"{asked}; run the command again then") from None
        warn(asked)
    # Spread out, so that a cluster's workers don't all come back at once.
    time.sleep(error.wait_s + WAITS_S[failures - 1] * random.SystemRandom().uniform(0.75, 1.25))


def retry(request: Callable[[str], T], url: str) -> T:
    """Makes a request, and repeats it while it fails in a way that may pass."""
    failures = 0
    while True:
        try:
            return request(url)
        except TransientError as error:
            failures += 1
            back_off(error, failures)
