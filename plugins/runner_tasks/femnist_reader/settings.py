"""femnist_reader's keys."""

from typing import Literal, Self

from pydantic import Field, model_validator

from runner import Config, Download

PADDLEFL_COPY = "https://paddlefl.bj.bcebos.com/leaf/femnist_data.tar.gz"
MAX_ROUND_SAMPLES = 250_000


class Data(Config):
    in_: Download = Download(PADDLEFL_COPY)
    """LEAF files or FEMNIST's Parquet: a file, a folder, a .tar.gz, .tar or .zip, or a URL."""


class Settings(Config):
    data: Data
    test_fraction: float = Field(0, ge=0, lt=1)
    """The share of each writer's samples to hold out, for data without a test split."""
    partition: Literal["writer", "iid", "dirichlet"] = "writer"
    """How samples are dealt to clients: by writer, evenly at random, or with skewed classes."""
    clients: int | None = Field(None, ge=1, le=100_000)
    """How many clients there are. By default, as many as writers."""
    alpha: float = Field(0.5, ge=1e-6, le=1e9)
    """The concentration of `dirichlet`. The lower it is, the fewer classes a client has."""
    trainer_id: int | None = Field(None, ge=0)
    """Also write this trainer's rounds. It is the first number in a LEAF file's name."""
    inner_step: int = Field(10, ge=1)
    """Steps in a round, with count_by_step."""
    batch_size: int = Field(32, ge=1)
    """Samples in a step, with count_by_step."""
    count_by_step: bool = False
    """A round is exactly inner_step × batch_size samples instead of all of its writer's."""
    rounds: int = Field(1, ge=1, le=100_000)
    """How many rounds to write, each from a writer drawn afresh."""

    @property
    def round_samples(self) -> int | None:
        return self.inner_step * self.batch_size if self.count_by_step else None

    @model_validator(mode="after")
    def _round_fits_in_memory(self) -> Self:
        if (self.round_samples or 0) > MAX_ROUND_SAMPLES:
            raise ValueError(f"inner_step × batch_size may be at most {MAX_ROUND_SAMPLES:,}")
        return self
