"""What a worker is told, and what it reports. Times are seconds of `time.monotonic`."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import Kind
from runner_tasks.serving.scheme import AnnotatedSample, Model, Outputs, Request, Sample
from runner_tasks.serving.truth.reference import Reference

TICKS_PER_S = 10
"""A worker sends one `TickReport` for each tick."""


class UsageRow(NamedTuple):
    """The tokens of one good reply, and their times. What is unknown is NaN."""

    ttft: float
    tpot: float
    longest_gap: float
    input_tokens: float
    output_tokens: float
    cached_tokens: float
    timed_tokens: float
    """The output tokens, less those known to lie outside the events that were timed."""
    events: float
    buffered: float
    """1 if several tokens came all at once."""
    short: float
    """1 if it has fewer tokens than it was to have."""
    turn: float
    reply: float
    """Its place among the latencies of its report."""


USAGE_COLUMNS = UsageRow._fields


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
    encode: Callable[[Model, Sequence[Sample]], Request] | None = None
    """Needed only for conversations, whose later turns hold the server's replies."""
    conversations: Mapping[int, AnnotatedSample] = field(default_factory=dict, repr=False)
    """The samples that have later turns."""
    asked_tokens: Mapping[int, int] = field(default_factory=dict, repr=False)
    """For the samples whose replies are to have a certain length."""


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
    arrival: Literal["poisson", "constant", "trace"]
    max_in_flight: int
    seed: int
    times: Sequence[float] = ()
    """Of a trace, from its start."""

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
    misses: int = 0
    """Wrong rows that `top1` or `min_accuracy` may allow."""
    samples: "array[int]" = field(default_factory=lambda: array("q"))
    """For each of `latencies`, its first sample."""
    due: "array[float]" = field(default_factory=lambda: array("d"))
    """For each of them, when it began."""
    gaps: "array[float]" = field(default_factory=lambda: array("d"))
    """Between the events of every stream."""
    failures: Sequence[tuple[Kind, int, float, float]] = ()
    """The kind of each error, its first sample, when its request was due, and when it failed."""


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
