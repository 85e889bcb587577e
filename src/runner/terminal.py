"""Words for a person: always on standard error, masked, and never read as markup or escapes."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from runner.errors import Failed, Refused

if TYPE_CHECKING:
    from rich.console import Console

_SECRETS: ContextVar[Collection[str]] = ContextVar("secrets", default=())
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@cache
def console(stderr: bool = True) -> "Console":
    """Returns the one console of a stream, so that lines scroll above a live progress bar."""
    from rich.console import Console

    class Plain(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # rich would exit the process

    return Plain(stderr=stderr, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """Spells out control characters, so that a file name can't drive the terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


@contextmanager
def concealing(secrets: Collection[str]) -> Iterator[None]:
    """Strikes these from all that is echoed, and from an expected error that is raised."""
    token = _SECRETS.set(secrets)
    try:
        yield
    except (Refused, Failed) as error:
        error.args = (_masked(str(error), secrets),)
        raise
    finally:
        _SECRETS.reset(token)


def echo(text: str, style: str | None = None) -> None:
    """Prints a line for the user. A closed terminal is no reason to stop the work."""
    with suppress(OSError):
        console().print(printable(_masked(text, _SECRETS.get())), style=style, soft_wrap=True)


def _masked(text: str, secrets: Collection[str]) -> str:
    from runner.masking import mask  # Its patterns would hold up the start of the user's code.

    return mask(text, secrets)


def warn(text: str) -> None:
    echo(f"warning: {text}", "yellow")


def write_raw(text: str) -> None:
    """Passes on what the user's own code printed, with its colours and progress bars."""
    with suppress(OSError):
        console().file.write(text)
        console().file.flush()


def format_number(value: float) -> str:
    """Writes a figure with about four significant digits."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def format_value(value: object) -> str:
    """Writes a setting's value as it would be typed."""
    return (
        value
        if isinstance(value, str)
        else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    )


def format_size(count: float) -> str:
    units = ["bytes", "kB", "MB", "GB", "TB"]
    while count >= 999.5 and units[1:]:
        count, units = count / 1000, units[1:]
    return f"{count:.3g} {units[0]}"


def format_extent(recorded: Mapping[str, Any]) -> str:
    """Says how large an input or an output is."""
    if not recorded["files"]:
        return "not counted" if recorded.get("runs") else "no files"  # such as a baseline
    files = f"{recorded['files']:,} files, " if recorded["files"] != 1 else ""
    return files + format_size(recorded["size"])


def format_time(time: datetime) -> str:
    """Writes a time to the minute, in the reader's time zone."""
    return time.astimezone().isoformat(" ", "minutes")[:16]
