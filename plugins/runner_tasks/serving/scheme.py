"""The interface of a protocol: pure functions between batches and bytes, and their values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

Sample = Mapping[str, Any]
"""A value for each input: anything in JSON, a `Review`, the bytes of a file, or a numpy array."""

Outputs = dict[str, Any]
"""A decoded reply: for each output a list or array with one row for each sample, or plain text."""

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
"""What the APIs call the limit on a reply's tokens."""


class AnnotatedSample(dict[str, Any]):
    """A sample, with what its feed knows about it besides the values to send."""

    file_names: Mapping[str, Sequence[str]] = MappingProxyType({})
    """For each input that is a file or a list of files, their names."""
    later_turns: Sequence[tuple[str, str]] = ()
    """The rest of a conversation: each reply as the feed has it, and what the user says next."""
    timestamp: float = 0.0
    """When a trace sends it, in seconds."""

    @classmethod
    def of(cls, sample: Sample, **changes: Any) -> Self:
        """Returns a copy with some other values, and the annotations that the sample has."""
        copy = cls(sample, **changes)
        vars(copy).update(getattr(sample, "__dict__", {}))
        return copy

    def next_turn(self, reply: str) -> Self:
        """Returns the conversation's next request, with this reply in its history."""
        (_, words), *rest = self.later_turns
        turns = [{"role": "assistant", "content": reply}, {"role": "user", "content": words}]
        following = self.of(self, messages=[*self["messages"], *turns])
        following.later_turns = rest
        return following


class Usage(NamedTuple):
    """The tokens that a server counted for one reply, and where in a streamed body they lie."""

    input_tokens: int | None = None
    """None, like the other counts, if the server didn't tell."""
    output_tokens: int | None = None
    cached_tokens: int | None = None
    first_end: int | None = None
    """Where the first event with content ends."""
    event_ends: Sequence[int] = ()
    """Where each event that is timed ends."""
    timed_tokens: int | None = None
    """The output tokens, less those that are known to lie outside these events."""


class SoundOutputs(Outputs):
    """Outputs of one row, which their decoder has seen to be finite and not all empty."""


class PlainText(Outputs):
    """A reply that is only text. It may be a proxy's excuse, so it counts only if it is fetched."""


class OutputsWithUsage(Outputs):
    usage: Usage

    @classmethod
    def of(cls, outputs: Outputs, usage: Usage) -> Self:
        counted = cls(outputs)
        counted.usage = usage
        return counted


@dataclass(frozen=True)
class Variable:
    """An input or output of the model."""

    alias: str
    """What feeds and replies call it."""
    name: str
    """What the model's graph calls it."""
    dtype: str
    """A numpy type's name, `bfloat16`, or `str` for text and bytes."""
    shape: tuple[int, ...] = ()
    """Of one sample, or of one step of a sequence; empty when unknown."""
    lod: bool = False
    """Whether samples are sequences, sent end to end with their offsets."""
    content_type: str = ""
    """How MLServer is to decode it."""


@dataclass(frozen=True)
class Signature:
    """The inputs and outputs that a client conf or a server's metadata declares."""

    inputs: tuple[Variable, ...] = ()
    outputs: tuple[Variable, ...] = ()
    batch_axis: bool = True
    binary: bool = False
    json_only: bool = False
    parameters: Mapping[str, Any] = field(default_factory=dict)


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
    parameters: Mapping[str, Any] = field(default_factory=dict)
    batch_keys: str | None = None
    batch_axis: bool = True
    """Without one, a request carries one sample, and each output as a whole is its row."""
    binary: bool = False
    """Whether the server is known to read tensors as raw bytes."""
    json_only: bool = False
    """Whether it is known not to."""
    expected: Mapping[str, Any] = field(default_factory=dict)
    """The value that a good reply has at each of these paths."""


def is_streamed(model: Model, sample: Sample) -> bool:
    """Says whether a language model is asked to stream its text."""
    return bool(model.parameters.get("stream", sample.get("stream", True)))


@dataclass(frozen=True)
class Request:
    """A request before its transport frames it."""

    route: str
    """The HTTP path, or `/package.Service/method`."""
    body: bytes | None
    """None makes an HTTP request a GET."""
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)
    """Further HTTP headers."""


Exchange = Callable[[Request], bytes]
"""Sends a request and returns the reply's body, or raises Fault."""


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
    metadata: Callable[[Model, Sample, Exchange], Signature] | None = None
    """Asks the server how its model takes samples like this one."""
    needs_path: bool = False
    """Whether an endpoint must name its model, as in `/uci`."""
    batched: bool = True
    """Whether a request can carry more than one sample."""
    freeform: bool = False
    """Whether samples and replies are any JSON: their keys may vary, and null is a value."""
    generates: bool = False
    """Whether the replies are a language model's text."""
    path_end: str = ""
    """What an endpoint's path ends in, where several schemes have one name."""
    uploads: bool = False
    """Whether it sends files of any kind, so that a folder of them is a feed."""
