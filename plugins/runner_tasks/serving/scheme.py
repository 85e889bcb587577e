"""The interface of a protocol: pure functions between batches and bytes, and their values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Sample = Mapping[str, Any]
"""One line of the data set: a value for each input."""

Outputs = dict[str, Any]
"""A decoded reply: for each output a list or array with one row for each sample, or plain text."""


@dataclass(frozen=True)
class Variable:
    """An input or output of the model."""

    alias: str
    """What feeds and replies call it."""
    name: str
    """What the model's graph calls it."""
    dtype: str
    """A numpy type's name, or `str`."""
    shape: tuple[int, ...] = ()
    """Of one sample, or of one step of a sequence; empty when unknown."""
    lod: bool = False
    """Whether samples are sequences, sent end to end with their offsets."""


@dataclass(frozen=True)
class Signature:
    """The inputs and outputs that a client conf or a server's metadata declares."""

    inputs: tuple[Variable, ...] = ()
    outputs: tuple[Variable, ...] = ()


@dataclass(frozen=True)
class Model:
    """All that encoding a batch needs besides the batch."""

    path: str = ""
    """The endpoint's path without its outer slashes: usually the model's name."""
    inputs: Mapping[str, Variable] = field(default_factory=dict)
    fetch: tuple[str, ...] = ()
    batch_separator: str = ";"
    fetch_all: bool = False
    """Whether outputs beyond `fetch` count too, as when the user has named none."""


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
