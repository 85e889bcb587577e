"""The class of all settings, and the keys that every task has."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator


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


class RunSettings(Config):
    """The keys that every task has. A task declares one again to see it or change its default."""

    outputs: Path = Path("outputs")
    """Root of the run directories; `$RUNNER_OUTPUTS` where that is set."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where to compute. `auto` takes a GPU if the task can use one and there is one."""
    workers: int | None = Field(None, ge=1, le=4096)
    """Parallelism; by default the CPUs that this process may use. Changes no output byte."""
    engine: Literal["local", "ray"] = "local"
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
