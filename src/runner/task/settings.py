"""The class of all settings, and the keys that every task has."""

import re
from enum import Flag, auto
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from runner.durations import duration_of

SCRAPED_NAME = re.compile(r"\{([\w./@-]*)\}")
"""Stands for a number in a pattern of `scrape`."""


class Role(Flag):
    """How one of runner's keys takes part in reuse, pipelines, sweeps and resuming."""

    COUNTS_FOR_REUSE = auto()
    """A step runs again when its value differs."""
    PASSES_TO_STEPS = auto()
    ONLY_FOR_STEPS = auto()
    """It is about a pipeline's steps, and asks nothing of the pipeline's own run."""
    MAY_CHANGE_ON_RESUMING = auto()
    """The rest of a sweep's jobs may get another value."""
    SAME_FOR_A_SWEEP = auto()
    SETS_SPEED = auto()
    """Sweeping it is a timing, so such a sweep reuses nothing."""


_COUNTS, _PASSES = Role.COUNTS_FOR_REUSE, Role.PASSES_TO_STEPS
_PLACES = Role.PASSES_TO_STEPS | Role.ONLY_FOR_STEPS
_MAY_CHANGE, _ONE_VALUE = Role.MAY_CHANGE_ON_RESUMING, Role.SAME_FOR_A_SWEEP
_SPEED = Role.SETS_SPEED | Role.MAY_CHANGE_ON_RESUMING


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

    outputs: Annotated[Path, _ONE_VALUE] = Path("outputs")
    """Root of the run directories; `$RUNNER_OUTPUTS` where that is set."""
    device: Annotated[Literal["auto", "cpu", "gpu"], _COUNTS | _PLACES] = "auto"
    """Where to compute. `auto` takes a GPU if the task can use one and there is one."""
    workers: Annotated[int | None, _PASSES | _SPEED] = Field(None, ge=1, le=4096)
    """Parallelism; by default the CPUs that this process may use. Changes no output byte."""
    engine: Annotated[str, _PLACES | _SPEED] = "local"
    """What runs the units of work. `ray` takes the cluster at `$RAY_ADDRESS`, else starts one."""
    seed: Annotated[int, _COUNTS | _PASSES] = Field(0, ge=0)
    """The source of all randomness."""
    reuse: Annotated[bool, _PASSES] = True
    """Link finished units from earlier runs."""
    allow_partial: Annotated[bool, _COUNTS | _PASSES] = False
    """Accept as input a run that did not succeed."""
    repeat: Annotated[int, _COUNTS | _ONE_VALUE] = Field(1, ge=1, le=1000)
    """In a sweep, how many times each point runs."""
    objective: Annotated[str | None, _COUNTS | _ONE_VALUE] = None
    """What ranks a sweep: NAME, `min:NAME`, or `min(NAME)` for its best value; `max` likewise."""

    @field_validator("outputs", mode="before")
    @classmethod
    def _is_given(cls, outputs: object) -> object:
        if outputs == "":
            raise ValueError("name a folder; is a shell variable unset?")
        return outputs


class RunSettings(SharedSettings):
    """All of runner's keys. A task's own key with one of these names is the task's alone."""

    name: Annotated[str | None, _COUNTS] = None
    """The run's folder under `outputs`; by default the name of the task or script."""
    grace: Annotated[float, _PASSES | _MAY_CHANGE] = Field(30, ge=0)
    """Seconds that your own code has to save its work after a signal, before it is killed."""
    jobs: Annotated[int, _ONE_VALUE | _MAY_CHANGE] = Field(1, ge=1, le=1024)
    """How many of a sweep's jobs or a pipeline's steps run at once."""
    gpus: Annotated[float | None, _COUNTS | _PLACES | _MAY_CHANGE] = Field(None, ge=0)
    """How many GPUs the run gets to itself; 0.5 shares one between two runs."""
    require: Annotated[str | list[str], _COUNTS] = []
    """What the metrics must meet, such as `accuracy>=0.9` or `loss<baseline+1%`, or a list."""
    baseline: Annotated[str | None, _COUNTS] = None
    """The run that `baseline` means in `require`, such as `train/prod`."""
    until: Annotated[str | None, _COUNTS | Role.ONLY_FOR_STEPS] = None
    """In a pipeline, run only this step and those that it needs."""
    python: Annotated[str | None, _COUNTS | _PASSES] = None
    """What runs an app, script or function: a program, or an environment's folder."""
    join: Annotated[bool, _MAY_CHANGE] = True
    """Whether the ranks that `srun` or `torchrun` starts make one run, or one each."""
    secrets: Annotated[str | list[str], _PASSES] = []
    """Further settings or variables to mask, or with `-` not to: `[db.dsn,-hub_token]`."""
    observe: Annotated[bool, _COUNTS | _PASSES] = True
    """Whether to watch which files the code reads and writes."""
    timeout: Annotated[str | None, _MAY_CHANGE] = None
    """How long the run may take, such as `90min` or `2h`, before it is stopped as failed."""
    early_stop: Annotated[Literal["median", "asha"] | None, _ONE_VALUE | _MAY_CHANGE] = None
    """In a sweep, the rule that stops a job whose objective falls behind the others'."""
    early_stop_after: Annotated[int | None, _ONE_VALUE | _MAY_CHANGE] = Field(None, ge=0)
    """The first step at which `early_stop` judges; by default a tenth of a finished job's."""
    scrape: Annotated[str | list[str], _COUNTS] = []
    """Makes curves of lines that your code prints: `epoch {step} loss {loss}`, or a list."""
    note: Annotated[str | None, _MAY_CHANGE] = None
    """What the run is for; `runner note` changes it later."""
    remote: Annotated[str | None, Role.ONLY_FOR_STEPS | _MAY_CHANGE] = None
    """In a pipeline, a folder or URL whose pushed steps are reused; by default `$RUNNER_REMOTE`."""

    @field_validator("timeout", mode="before")
    @classmethod
    def _is_duration(cls, timeout: object) -> object:
        if timeout is not None and not duration_of(str(timeout)):
            raise ValueError("give a length of time with its unit, such as 30s, 90min, 2h or 1d")
        return timeout

    @field_validator("scrape")
    @classmethod
    def _names_a_value(cls, scrape: str | list[str]) -> str | list[str]:
        for pattern in [scrape] if isinstance(scrape, str) else scrape:
            if not {*SCRAPED_NAME.findall(pattern)} - {"", "step"}:
                raise ValueError("name a value in braces, as in 'epoch {step} loss {loss}'")
        return scrape


def keys_that(role: Role) -> list[str]:
    """Returns those of runner's keys that have this role."""
    return [
        name
        for name, field in RunSettings.model_fields.items()
        if any(isinstance(each, Role) and role in each for each in field.metadata)
    ]
