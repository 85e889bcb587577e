"""What a worker is told, and what it reports. Times are seconds of `time.monotonic`."""

from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.scheme import Model, Outputs, Request

TICKS_PER_S = 10
"""A worker sends one `TickReport` for each tick."""


@dataclass(frozen=True)
class Workload:
    """An endpoint, the requests to send it in turn, and what a good reply looks like."""

    endpoint: Endpoint
    transport: str
    headers: Mapping[str, str] = field(repr=False)
    decode: Callable[[bytes], Outputs]
    model: Model
    rows: int
    requests: list[Request] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Share:
    """The part of some work that falls to one of several."""

    index: int
    count: int

    def of(self, total: int) -> int:
        return len(range(self.index, total, self.count))

    def part_of(self, workload: Workload) -> Workload:
        requests = workload.requests
        return replace(workload, requests=requests[self.index % len(requests) :: self.count])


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


class CpuUse(NamedTuple):
    """Shares of the time for which a worker was sending."""

    running: float = 0.0
    waiting_for_a_core: float = 0.0


@dataclass(frozen=True)
class TickReport:
    readings: list[EndpointReport]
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
