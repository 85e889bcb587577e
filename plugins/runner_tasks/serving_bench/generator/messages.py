"""What a worker is told, and what it reports. Times are seconds of `time.monotonic`."""

from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.scheme import Model, Outputs, Request
from runner_tasks.serving.truth.reference import Reference

TICKS_PER_S = 10
"""A worker sends one `TickReport` for each tick."""
USAGE_COLUMNS = ("ttft", "tpot", "input_tokens", "output_tokens", "cached_tokens")


@dataclass(frozen=True)
class Workload:
    """An endpoint, and what a good reply looks like."""

    endpoint: Endpoint
    transport: str
    headers: Mapping[str, str] = field(repr=False)
    decode: Callable[[bytes], Outputs]
    model: Model
    rows: int
    reference: Reference = field(repr=False)
    advice: str = ""
    """What to add to the error for a batch that is answered with one row."""


Batch = tuple[int, Request]
"""A request, and where its samples start in the data set."""


@dataclass(frozen=True)
class Share:
    """The part of some work that falls to one of several."""

    index: int
    count: int

    def of(self, total: int) -> int:
        return len(range(self.index, total, self.count))

    def part_of(self, batches: list[Batch]) -> list[Batch]:
        return batches[self.index % len(batches) :: self.count]


@dataclass(frozen=True)
class ClosedLoad:
    """Each reply is followed by a request, until `duration` or `requests` is used up."""

    threads: int
    duration: float | None
    requests: int | None = None


@dataclass(frozen=True)
class OpenLoad:
    """Requests are sent on a schedule, whatever the server does."""

    rate: float
    requests: int
    arrival: Literal["poisson", "constant"]
    max_in_flight: int
    seed: int

    @property
    def duration(self) -> float:
        return self.requests / self.rate


@dataclass(frozen=True)
class Start:
    """The load of all the workers together; each takes its share."""

    load: ClosedLoad | OpenLoad
    at: float


@dataclass(frozen=True)
class Stop:
    """Send no more, and wait this long for what is in flight."""

    wait_s: float


@dataclass
class ErrorCount:
    count: int
    first_message: str


@dataclass(frozen=True)
class EndpointReport:
    """What one endpoint did during a tick."""

    latencies: "array[float]"
    errors: dict[str, ErrorCount]
    """By kind."""
    usage: "array[float]" = field(default_factory=lambda: array("d"))
    """The `USAGE_COLUMNS` of each good reply whose protocol has tokens; NaN for the unknown."""
    top1_misses: int = 0


class CpuUse(NamedTuple):
    """Shares of the time for which a worker was sending."""

    running: float = 0.0
    waiting_for_a_core: float = 0.0


@dataclass(frozen=True)
class TickReport:
    endpoints: list[EndpointReport]
    send_delays: "array[float]"
    """How long after its time each of an open loop's requests was sent."""
    held_back: bool
    """Whether `max_in_flight` has made a request wait."""
    seconds: float
    """From the start to the end of the sending or to the last good reply, whichever is later."""
    sending_s: float
    busy: CpuUse
    """Zero until the sending has ended."""
    final: bool
    abandoned: int
    """Requests still in flight when a `Stop` stopped waiting."""
