"""The keys of serving_check."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from runner import Config, Input
from runner_tasks.serving.settings import MAX_BATCH_SIZE, ServiceSettings, Words

BatchSizes = Annotated[
    list[Annotated[int, Field(ge=1, le=MAX_BATCH_SIZE)]],
    BeforeValidator(lambda value: [value] if isinstance(value, int) else value),
]


class Expect(Config):
    log: Words | None = None
    """A phrase, or a list of them, that must appear in the server's logs."""
    not_log: Words = Field([])
    """A phrase, or a list of them, that must not appear there."""


class Truth(Config):
    model: str | None = None
    """A Paddle model folder, here or in the server's folder, to run in `server.python`."""
    file: Input | None = None
    """JSON Lines, one `{output: values}` for each sample."""
    skip: bool = False
    """Check the replies' form, but not their values."""


class Settings(ServiceSettings):
    batch_sizes: BatchSizes = Field([1, 4], min_length=1)
    """Every sample goes to every endpoint at each of these."""
    truth: Truth
    tolerance: float = Field(1e-3, ge=0)
    """The largest absolute difference from the truth."""
    expect: Expect

    @model_validator(mode="after")
    def _has_one_truth(self) -> Self:
        given = sum(map(bool, (self.truth_model, self.truth.file, self.truth.skip)))
        if given != 1:
            raise ValueError(
                f"there is {'more than one' if given else 'no'} truth to hold the answers against; "
                "give one of truth.model=FOLDER, truth.file=FILE or truth.skip=true"
            )
        return self

    @property
    def truth_model(self) -> str | None:
        example = self.server.example_preset
        return example.model if example and self.truth == Truth() else self.truth.model

    @property
    def expected_words(self) -> list[str]:
        example = self.server.example_preset
        if example and self.expect.log is None and self.device != "gpu":
            return example.log_on_cpu
        return self.expect.log or []
