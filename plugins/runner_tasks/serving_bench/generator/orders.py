"""What a worker is told, and what it reports. Times are seconds of `time.monotonic`."""

from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.model import Model, Outputs
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.target import Target

TICKS_PER_S = 10
"""A worker sends one `Report` for each tick."""


@dataclass(frozen=True)
class Route:
    """An endpoint, the requests to send it in turn, and what a good reply looks like."""

    endpoint: Endpoint
    transport: str
    headers: Mapping[str, str] = field(repr=False)
    decode: Callable[[bytes], Outputs]
    model: Model
    rows: int
    requests: list[Request] = field(default_factory=list, repr=False)

    @classmethod
    def to(cls, target: Target, rows: int) -> "Route":
        scheme = target.scheme
        return cls(
            target.endpoint, scheme.transport, target.headers, scheme.decode, target.model, rows
        )


@dataclass(frozen=True)
class Place:
    """One among several that share some work."""

    index: int
    among: int

    def share(self, total: int) -> int:
        return len(range(self.index, total, self.among))

    def part_of(self, route: Route) -> Route:
        requests = route.requests
        return replace(route, requests=requests[self.index % len(requests) :: self.among])


@dataclass(frozen=True)
class Closed:
    """Each reply is followed by a request, until `duration` or `requests` is used up."""

    threads: int
    duration: float | None
    requests: int | None = None


@dataclass(frozen=True)
class Open:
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

    load: Closed | Open
    at: float


@dataclass(frozen=True)
class Stop:
    """Send no more, and wait this long for what is in flight."""

    patience: float


@dataclass
class Errors:
    count: int
    first_message: str


@dataclass(frozen=True)
class Reading:
    """What one endpoint did during a tick."""

    latencies: "array[float]"
    errors: dict[str, Errors]
    """By kind."""


class Busy(NamedTuple):
    """Shares of the time for which a worker was sending."""

    running: float = 0.0
    waiting_for_a_core: float = 0.0


@dataclass(frozen=True)
class Report:
    readings: list[Reading]
    send_delays: "array[float]"
    """How long after its time each of an open loop's requests was sent."""
    held_back: bool
    """Whether `max_in_flight` has made a request wait."""
    seconds: float
    """From the start to the end of the sending or to the last good reply, whichever is later."""
    sending_s: float
    busy: Busy
    """Zero until the sending has ended."""
    final: bool
    abandoned: int
    """Requests still in flight when a `Stop` ran out of patience."""
