"""Progress on standard error: a bar on a terminal, and a plain line now and then elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Protocol

from runner.terminal import console, echo, format_duration, printable

if TYPE_CHECKING:
    from rich.progress import Progress

_PLAIN_EVERY_S = 15


class ProgressUpdate(Protocol):
    def __call__(self, completed: float, note: str = "") -> None:
        """Says how much of the total is done, with a few words such as the rate."""


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[ProgressUpdate]:
    """Shows the progress of one piece of work, and yields the function that updates it."""
    show = _bar if console().is_interactive else _lines
    with show(printable(label), total) as update:
        yield update


def reset_display() -> None:
    """Forgets the terminal's state, which a fork has from its parent."""
    console.cache_clear()
    _bars.cache_clear()


@cache
def _bars() -> "Progress":
    """Returns the terminal's one live display, which all open bars share."""
    from rich import progress as rich
    from rich.table import Column

    one_line = Column(no_wrap=True, overflow="ellipsis")
    return rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(bar_width=20),
        rich.TaskProgressColumn(),
        rich.TextColumn("{task.fields[note]}", markup=False, table_column=one_line),
        rich.TextColumn("{task.fields[left]}", markup=False, style="cyan"),
        console=console(),
        transient=True,
        refresh_per_second=5,
    )


@contextmanager
def _bar(label: str, total: float | None) -> Iterator[ProgressUpdate]:
    bars = _bars()
    row = bars.add_task(label, total=total, note="", left="")
    (state,) = (each for each in bars.tasks if each.id == row)

    def update(completed: float, note: str = "") -> None:
        remaining = state.time_remaining
        left = f"{format_duration(remaining).replace('.0 ', ' ')} left" if remaining else ""
        bars.update(row, completed=completed, note=printable(note), left=left)

    try:
        bars.start()
        yield update
    finally:
        bars.remove_task(row)
        if not bars.tasks:
            bars.stop()


@contextmanager
def _lines(label: str, total: float | None) -> Iterator[ProgressUpdate]:
    started = shown = time.monotonic()

    def update(completed: float, note: str = "") -> None:
        nonlocal shown
        if time.monotonic() - shown < _PLAIN_EVERY_S:
            return
        shown = time.monotonic()
        parts = [note]
        if total and completed:
            left = (shown - started) * max(0, total - completed) / completed
            parts = [f"{completed / total:.0%}", note, f"about {format_duration(left)} left"]
        echo(f"{label}: {', '.join(filter(None, parts)) or 'working'}")

    yield update
