"""How a plugin declares a task."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from runner.config.settings import Config
    from runner.runs.context import Run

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


@dataclass(frozen=True)
class Task:
    """A task. Give any function as `"module:name"`, and it is imported only when it is needed."""

    name: str
    function: "Callable[[Any, Run], Mapping[str, float] | None] | str"
    """Takes the settings and the `Run`, and returns the metrics."""
    settings: "type[Config]"
    _: KW_ONLY
    summary: str = ""
    devices: Collection[str] | Callable[[Any], Collection[str]] = ("cpu",)
    """Which of "cpu" and "gpu" it can compute on, or a function of the settings that says so.
    The function may return none, for work that another machine does."""
    unit_cpus: int = 1
    """The cores that one unit keeps busy by itself."""
    unit_gpus: float = 1
    """The share of a GPU that one unit needs, when the device is "gpu"."""
    outputs: Mapping[str, Output] = field(default_factory=dict)
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    deterministic: bool = False
    """Whether the same settings and inputs always give the same output bytes."""
    check: Callable[[Any], None] | str | None = None
    """Takes the settings before any directory is made, and raises `Refused` if they can't work."""
    demo: Callable[[Path], Mapping[str, Any]] | str | None = None
    """Writes samples into a folder and returns the settings that run the task on them."""
    presets: Sequence[str] = ()
    """Folders of YAML presets, as dotted paths: "my_task.conf.model" gives `model=small`."""

    def __post_init__(self) -> None:
        from runner.config.settings import Config

        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name) or self.name in NOT_TASKS:
            raise ValueError(f"a task can't be named {self.name!r}; use a name like word_count")
        if not (isinstance(self.settings, type) and issubclass(self.settings, Config)):
            raise TypeError(f"the settings of {self.name} must be a subclass of runner.Config")
        if taken := {"task", "sweep", "hydra", "defaults"} & self.settings.model_fields.keys():
            raise ValueError(f"{self.name} can't have a key named {taken.pop()}; rename it")
        if not callable(self.devices) and not set() < set(self.devices) <= {"cpu", "gpu"}:
            raise ValueError(f'the devices of {self.name} must be a set of "cpu", "gpu" or both')
        if not all(isinstance(output, Output) for output in self.outputs.values()):
            raise TypeError(f"each output of {self.name} must be a runner.Output")
        if not all(isinstance(metric, Metric) for metric in self.metrics.values()):
            raise TypeError(f"each metric of {self.name} must be a runner.Metric")
        if self.unit_cpus < 1 or not 0 < self.unit_gpus <= 1:
            raise ValueError(f"{self.name} needs unit_cpus of 1 or more and unit_gpus up to 1")


def imported(function: Callable[..., Any] | str) -> Callable[..., Any]:
    """The function itself, however a `Task` gives it."""
    from pkgutil import resolve_name

    return resolve_name(function) if isinstance(function, str) else function


def presets_in(dotted: str) -> list[str]:
    """The names in one of a `Task`'s folders of presets."""
    from importlib import resources

    package, *inside = dotted.split(".")
    names = [file.name for file in resources.files(package).joinpath(*inside).iterdir()]
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))
