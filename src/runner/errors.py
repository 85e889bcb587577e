"""The expected errors. Each is shown as its message alone: the cause, then the fix.

The guest uses them too.
"""

from __future__ import annotations

import errno

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping


class Refused(Exception):
    """The job can't start as given. Before a run has begun, this is exit 2 and no directory."""

    def __str__(self) -> str:
        from .masking import mask

        return mask(super().__str__())


class BadValue(Refused):
    """A refusal that is about these values, such as a path that isn't there."""

    def __init__(self, message: str, *values: object) -> None:
        super().__init__(message)
        self.values = values


class Failed(Exception):
    """The task or the unit ran and failed. A task's outputs so far and `metrics` are kept."""

    def __init__(self, message: str, metrics: Mapping[str, float] | None = None) -> None:
        super().__init__(message)
        self.metrics = dict(metrics or {})


def is_expected(error: BaseException, *kinds: str) -> bool:
    """Says whether it is `Refused` or `Failed`, of which the guest has its own classes."""
    ours = (c.__name__ for c in type(error).__mro__ if c.__module__.lstrip("_") == "runner.errors")
    return any(name in (kinds or ("Refused", "Failed")) for name in ours)


def describe_exit(status: int) -> str:
    """Turns an exit status, as `subprocess` gives it, into words that follow a process's name."""
    import signal

    return f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def describe(error: BaseException) -> str:
    """Returns the message to show for any error, expected or not."""
    if is_expected(error):
        return str(error)
    if is_disk_full(error):
        return "the disk is full; make room, and the same command carries on where this one stopped"
    return f"{type(error).__name__}: {error}"


def nearest(name: str, known: Iterable[str], otherwise: str) -> str:
    """Returns "did you mean …?" for a misspelt name, or `otherwise` if none is near."""
    from difflib import get_close_matches

    names = list(known)
    matches = [other for other in names if other.endswith(f".{name}")]
    matches += get_close_matches(name, names, n=1)
    return f"did you mean {matches[0]}?" if matches else otherwise
