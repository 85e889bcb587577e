"""What shows that a file's content has changed, and the reads that no stamp can vouch for."""

from contextvars import ContextVar
from enum import Enum
from typing import NamedTuple


class Basis(Enum):
    """What a stamp is taken from. The value is how its text begins."""

    CHECKSUM = "xxh3:"
    ETAG = "etag:"
    BROKEN_LINK = "broken link"
    MODIFIED = ""


class Stamp(NamedTuple):
    """What `File.stamp` holds as text."""

    basis: Basis
    value: str = ""

    @classmethod
    def parse(cls, text: str) -> "Stamp":
        basis = next(basis for basis in _BASES if text.startswith(basis.value))
        return cls(basis, text.removeprefix(basis.value))

    def __str__(self) -> str:
        return self.basis.value + self.value


_BASES = tuple(Basis)

UNSURE_READS: ContextVar[list[str]] = ContextVar("unsure_reads")
"""Why the running unit may not have read what its files' stamps stand for."""


def note_unsure_read(reason: str) -> None:
    """Keeps the running unit from being reused, even if its code catches the error and goes on."""
    UNSURE_READS.get([]).append(reason)
