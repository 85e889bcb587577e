"""What a task declares of its results. Reading a record needs these, so they import no pydantic."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import PurePosixPath
from typing import Literal

NOT_TASKS = ("sweeps", "reports")
"""Folders of the outputs root that are taken."""
RUN_FILES = ("config.yaml", "run.json", "run.log", "manifest.json")


@dataclass(frozen=True)
class Table:
    """Shows an output's rows in the report. The output is JSON Lines, CSV or a JSON list."""

    columns: Sequence[str] = ()
    """The fields to show; by default, all."""
    count_by: str | None = None
    """Show how many rows have each value of this field, and not the rows."""
    rows: str | None = None
    """The key that holds the list, when the output is a JSON object."""


@dataclass(frozen=True)
class Chart:
    """Plots the fields `y` of an output's rows against the field `x` in the report."""

    x: str
    y: Sequence[str]
    x_label: str
    y_label: str
    kind: Literal["line", "bar"] = "line"
    log_x: bool = False
    rows: str | None = None
    """The key that holds the list, when the output is a JSON object."""


@dataclass(frozen=True)
class Output:
    """A file that the task writes or, with a trailing slash, a folder. Reports show pictures."""

    path: str
    description: str = ""
    _: KW_ONLY
    optional: bool = False
    """Whether a run can succeed without it."""
    show: Sequence[Table | Chart] = ()

    def __post_init__(self) -> None:
        parts = PurePosixPath(self.path).parts
        if not parts or any(part[0] in "./" for part in parts) or parts[0] in RUN_FILES:
            raise ValueError(
                f"an output can't be at {self.path!r}; use a relative path that isn't hidden "
                f"and isn't one of {', '.join(RUN_FILES)}"
            )
        views = self.show if isinstance(self.show, Sequence) else [None]
        if not all(isinstance(view, Table | Chart) for view in views):
            raise TypeError(f"the show of {self.path} must be a list of runner.Table or Chart")


@dataclass(frozen=True)
class Metric:
    """What one of a task's figures means."""

    label: str
    """A few words with the unit, fit for an axis."""
    _: KW_ONLY
    better: Literal["higher", "lower"] | None = None
    headline: bool = False
    """Shown in lists and in a sweep's table. The first headline metric ranks a sweep."""

    def __post_init__(self) -> None:
        if self.better not in ("higher", "lower", None) or not isinstance(self.label, str):
            raise ValueError('a Metric takes a label, and better="higher" or "lower"')
