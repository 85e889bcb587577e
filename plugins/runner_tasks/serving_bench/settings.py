"""The keys of serving_bench."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from runner import Config
from runner_tasks.serving import settings as shared
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.settings import DAY, MAX_BATCH_SIZE, ServiceSettings

MAX_IN_FLIGHT = 20_000
MAX_RATE = 1_000_000


class Slo(Config):
    p99_ms: float | None = Field(None, gt=0, le=1_000_000)
    """Search for the highest rate whose 99th percentile stays within this bound."""
    ttft_p99_ms: float | None = Field(None, gt=0, le=1_000_000)
    """The same for the time to the first token."""
    tpot_p99_ms: float | None = Field(None, gt=0, le=1_000_000)
    """The same for the time for each further token."""

    @property
    def bounds(self) -> dict[str, float]:
        """Those that are given, by what they bound."""
        bounds = {"latency": self.p99_ms, "ttft": self.ttft_p99_ms, "tpot": self.tpot_p99_ms}
        return {name: bound for name, bound in bounds.items() if bound}


class Goodput(Config):
    latency_ms: float | None = Field(None, gt=0)
    """Count the requests that end within this time, and are within the other bounds given."""
    ttft_ms: float | None = Field(None, gt=0)
    """The same for the time to the first token."""
    tpot_ms: float | None = Field(None, gt=0)
    """The same for the time for each further token."""

    @property
    def bounds(self) -> dict[str, float]:
        """Those that are given, by what they bound."""
        bounds = {"latency": self.latency_ms, "ttft": self.ttft_ms, "tpot": self.tpot_ms}
        return {name: bound for name, bound in bounds.items() if bound}


class Data(shared.Data):
    fresh: bool = False
    """Put a new first word before each prompt of `data.in`, so that no cache has it."""
    prompt_seed: int | None = Field(None, ge=0)
    """Send the prompts of the run whose metric `prompt_seed` this is; by default new ones."""
    timestamp_unit: Literal["s", "ms"] = "s"
    """What the numbers in a trace's `timestamp` count."""


class ServerSettings(shared.ServerSettings):
    metrics: str | None = None
    """The URL of the server's Prometheus metrics, which are read each second."""

    @field_validator("metrics")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        if url is not None:
            if not url.lower().startswith(("http://", "https://")):
                raise ValueError("it looks like http://127.0.0.1:8000/metrics")
            Endpoint.parse(url)
        return url


class Settings(ServiceSettings):
    data: Data
    server: ServerSettings
    threads: int = Field(1, ge=1, le=MAX_IN_FLIGHT)
    """Requests in flight in a closed loop, in all, spread over the endpoints."""
    batch_size: int = Field(1, ge=1, le=MAX_BATCH_SIZE)
    """Samples in a request."""
    duration: float = Field(10, gt=0, le=DAY)
    """Seconds to measure for; in a search, for each step."""
    requests: int | None = Field(None, ge=1)
    """Measure exactly this many requests, however long they take."""
    warmup: float = Field(1, ge=0, le=DAY)
    """Seconds of load before measuring."""
    rate: float | None = Field(None, ge=0.001, le=MAX_RATE)
    """Requests a second of an open loop, in all; in a search, the first rate to try."""
    arrival: Literal["poisson", "constant", "trace"] = "poisson"
    """How an open loop spaces its requests. `trace` sends each line at its `timestamp`."""
    max_in_flight: int = Field(1024, ge=1, le=MAX_IN_FLIGHT)
    """An open loop's limit on requests in flight. Further ones wait, and their wait counts."""
    slo: Slo
    goodput: Goodput
    max_error_rate: float = Field(0, ge=0, le=1)
    """The share of requests that may fail before the run does."""
    max_encoded_mb: float = Field(256, gt=0, le=65_536)
    """Memory for the encoded requests. Samples that don't fit are not sent."""
    workers: int = Field(1, ge=1, le=256)
    """Client processes; one by default, to leave a local server its cores."""

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.slo.bounds and self.requests:
            raise ValueError("the steps of a search last for `duration`; leave `requests` out")
        return self

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        data = self.data
        if self.arrival == "trace" and (self.rate or self.slo.bounds or self.batch_size > 1):
            raise ValueError("a trace sets its own times; leave rate, slo and batch_size out")
        if self.arrival == "trace" and (
            data.vocab or data.split or self.truth.labels or not data.in_
        ):
            raise ValueError('arrival=trace needs data.in, with a "timestamp" on each line')
        if (data.fresh or data.prompt_seed is not None) and self.truth.file:
            raise ValueError("truth.file has no answers for new prompts; use truth.endpoint")
        return self

    @property
    def has_new_prompts(self) -> bool:
        """Whether no other run sends them. Those that a file has the truth of stay the same."""
        return self.data.fresh or bool(self.data.prompt_words and not self.truth.file)

    @property
    def is_open(self) -> bool:
        """Whether requests follow a schedule, and not the replies."""
        return bool(self.rate or self.slo.bounds or self.arrival == "trace")
