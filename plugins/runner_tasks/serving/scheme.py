"""What a protocol must supply: pure functions between batches and bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from runner_tasks.serving.model import Model, Outputs, Sample, Signature


@dataclass(frozen=True)
class Request:
    """A request before its transport frames it."""

    route: str
    """The HTTP path, or `/package.Service/method`."""
    body: bytes | None
    """None makes an HTTP request a GET."""
    content_type: str = "application/json"


@dataclass(frozen=True)
class Metadata:
    """How to ask a server for its model's inputs and outputs."""

    encode: Callable[[Model], Request]
    decode: Callable[[bytes], Signature]


@dataclass(frozen=True)
class Scheme:
    """A protocol over a transport; plugins return these from `runner_serving_schemes`."""

    name: str
    """Such as `pipeline+http`. A name that ends in `+http` or `+grpc` gets its TLS twin free."""
    transport: Literal["http", "grpc", "brpc"]
    encode: Callable[[Model, Sequence[Sample]], Request]
    """Raises ValueError for samples that the protocol can't carry."""
    decode: Callable[[bytes], Outputs]
    """Raises Fault for the server's own errors. Defined at module level: workers import it."""
    metadata: Metadata | None = None
    needs_path: bool = False
    """Whether an endpoint must name its model, as in `/uci`."""
