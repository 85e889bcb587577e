"""What any store of remote objects answers, and which of its failures are worth another try."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from runner.errors import Failed

T = TypeVar("T")

WAITS_S = (0.25, 0.5, 1, 2, 4)
_LONGEST_WAIT_S = 60


@dataclass(frozen=True)
class Version:
    """As much as a store tells of which content an object has."""

    size: int | None = None
    etag: str | None = None
    modified: str | None = None

    @property
    def is_tagged(self) -> bool:
        return bool(self.etag or self.modified)

    def contradicts(self, other: "Version") -> bool:
        tags = (self.etag, other.etag) if self.etag else (self.modified, other.modified)
        return any(None not in (a, b) and a != b for a, b in (tags, (self.size, other.size)))


@dataclass(frozen=True)
class Reply:
    version: Version
    start: int
    """The offset of its first byte: 0 from a server that ignores ranges."""
    chunks: Iterator[bytes]
    shows_cuts: bool = True
    """False if only the closing of the connection marks the end."""


class Flaky(Failed):
    """A failure that may pass: a dropped connection, a busy server."""

    def __init__(self, message: str, wait_s: float = 0) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Unreachable(Flaky):
    """The store as a whole doesn't answer."""


class Changed(Failed):
    def __init__(self) -> None:
        super().__init__("it changed while it was being read; run the command again")


def back_off(error: Flaky, failures: int) -> None:
    """Waits before the next try, or gives up with the error."""
    if failures > len(WAITS_S):
        raise type(error)(f"{error}, in {failures} tries") from None
    # Spread out, so that a cluster's workers don't all come back at once.
    wait = WAITS_S[failures - 1] * random.SystemRandom().uniform(0.75, 1.25)
    time.sleep(min(max(wait, error.wait_s), _LONGEST_WAIT_S))


def patiently(ask: Callable[[str], T], url: str) -> T:
    failures = 0
    while True:
        try:
            return ask(url)
        except Flaky as error:
            failures += 1
            back_off(error, failures)
