"""The class of all settings, and the keys that every task has."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

SCHEDULING_KEYS = ("workers", "engine", "jobs", "grace")
"""The keys of runner's that say how a run is carried out, and change none of its results."""


class Config(BaseModel):
    """A frozen group of settings. A field's docstring is its help, and `in_` is typed `in`."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        defer_build=True,
        alias_generator=lambda name: name.rstrip("_"),
        validate_by_name=True,
        allow_inf_nan=False,
    )


class SharedSettings(Config):
    """The keys of runner's that a plugin may declare again, to read one or change its default."""

    outputs: Path = Path("outputs")
    """Root of the run directories; `$RUNNER_OUTPUTS` where that is set."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where to compute. `auto` takes a GPU if the task can use one and there is one."""
    workers: int | None = Field(None, ge=1, le=4096)
    """Parallelism; by default the CPUs that this process may use. Changes no output byte."""
    engine: str = "local"
    """What runs the units of work. `ray` takes the cluster at `$RAY_ADDRESS`, else starts one."""
    seed: int = Field(0, ge=0)
    """The source of all randomness."""
    reuse: bool = True
    """Link finished units from earlier runs."""
    allow_partial: bool = False
    """Accept as input a run that did not succeed."""
    repeat: int = Field(1, ge=1, le=1000)
    """In a sweep, how many times each point runs."""
    objective: str | None = None
    """The metric that ranks a sweep, or `min:NAME` or `max:NAME`; by default the first headline."""

    @field_validator("outputs", mode="before")
    @classmethod
    def _is_given(cls, outputs: object) -> object:
        if outputs == "":
            raise ValueError("name a folder; is a shell variable unset?")
        return outputs


class RunSettings(SharedSettings):
    """All of runner's keys. A task's own key with one of these names is the task's alone."""

    name: str | None = None
    """The run's folder under `outputs`; by default the name of the task or script."""
    grace: float = Field(30, ge=0)
    """Seconds that your own code has to save its work after a signal, before it is killed."""
    jobs: int = Field(1, ge=1, le=1024)
    """How many of a sweep's jobs or a pipeline's steps run at once."""
    gpus: float | None = Field(None, ge=0)
    """How many GPUs the run gets to itself; 0.5 shares one between two runs."""
    require: str | list[str] = []
    """What the metrics must meet, such as `accuracy>=0.9` or `loss<baseline+1%`, or a list."""
    baseline: str | None = None
    """The run that `baseline` means in `require`, such as `train/prod`."""
    until: str | None = None
    """In a pipeline, run only this step and those that it needs."""
