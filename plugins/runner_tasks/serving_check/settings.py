"""The keys of serving_check."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from runner_tasks.serving import settings as shared
from runner_tasks.serving.settings import MAX_BATCH_SIZE, TRUTH_KEYS, ServiceSettings, Words

BatchSizes = Annotated[
    list[Annotated[int, Field(ge=1, le=MAX_BATCH_SIZE)]],
    BeforeValidator(lambda value: [value] if isinstance(value, int) else value),
]


class Expect(shared.Expect):
    log: Words | None = None
    """A phrase, or a list of them, that must appear in the server's logs."""
    not_log: Words = Field([])
    """A phrase, or a list of them, that must not appear there."""


class Settings(ServiceSettings):
    batch_sizes: BatchSizes = Field([1, 4], min_length=1)
    """Every sample goes to every endpoint at each of these."""
    concurrency: int = Field(8, ge=1, le=1000)
    """Requests in flight in the concurrent check; 1 turns it off."""
    strict: bool = False
    """Fail a check that was asked for and had to be skipped."""
    expect: Expect

    @model_validator(mode="after")
    def _has_a_truth(self) -> Self:
        if not (self.has_truth or self.truth.skip):
            raise ValueError(f"there is no truth for the answers; give one of {TRUTH_KEYS}")
        return self

    @property
    def truth_model(self) -> str | None:
        example = self.server.example_preset
        return example.model if example and not self.truth.choices else self.truth.model

    @property
    def expected_words(self) -> list[str]:
        example = self.server.example_preset
        if example and self.expect.log is None and self.device != "gpu":
            return example.log_on_cpu
        return self.expect.log or []
