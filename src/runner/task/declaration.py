"""How a plugin declares a task."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib import resources
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from runner.task.outputs import NOT_TASKS, Metric, Output
from runner.task.settings import Config


@dataclass(frozen=True)
class Task:
    """A task. Give any function as `"module:name"`, and it is imported only when it is needed."""

    name: str
    function: Callable[[Any, Any], Any] | str
    """Takes the settings and the `Run`, and returns the metrics."""
    settings: type[Config]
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
    live: bool = False
    """Whether it measures a live system, so that a pipeline must run it every time."""

    def __post_init__(self) -> None:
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


def load_function(function: Callable[..., Any] | str) -> Callable[..., Any]:
    """Returns the function, which a `Task` may give as "module:name"."""
    return resolve_name(function) if isinstance(function, str) else function


def presets_in(dotted: str) -> list[str]:
    """Returns the names in one of a `Task`'s folders of presets."""
    package, *inside = dotted.split(".")
    names = [file.name for file in resources.files(package).joinpath(*inside).iterdir()]
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))
