"""What every API for language models shares: a reply's text, tool calls and tokens."""

from collections.abc import Hashable
from typing import Any

import msgspec

from runner_tasks.serving.fault import MAX_REPLY_DEPTH, Fault
from runner_tasks.serving.protocols.events import Event, parse_events
from runner_tasks.serving.protocols.plain import merged
from runner_tasks.serving.scheme import Outputs, OutputsWithUsage, Sample, Usage

TEXT_SCHEME: dict[str, Any] = {"batched": False, "freeform": True, "generates": True}


def with_messages(sample: Sample) -> dict[str, Any]:
    """Returns a request's body, in which a `prompt` has become one message of the user's."""
    body = merged(sample, {})
    if "messages" not in body:
        if "prompt" not in body:
            raise ValueError('a sample needs "messages" or "prompt"')
        body["messages"] = [{"role": "user", "content": body.pop("prompt")}]
    return body


def is_stream(body: bytes) -> bool:
    return not body[:64].lstrip().startswith((b"{", b"[", b"<"))


def events_in(body: bytes) -> list[Event]:
    """Returns a stream's events, or raises the error that one of them carries."""
    if not (events := parse_events(body)):
        raise ValueError("it is neither JSON nor a stream of events")
    for kind, data, _ in events:
        if kind == b"error":
            raise Fault("server", data.decode(errors="replace"))
    return events


def server_error(error: Any) -> Fault:
    return Fault("server", str(error.get("message", error) if type(error) is dict else error))


class Generation:
    """Collects the pieces of one reply. Text may be added directly, since most pieces are text."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.ends: list[int] = []
        """Where each event with text, reasoning or a piece of a tool call ends."""
        self.blank_ends: list[int] = []
        """The same for events with empty text, which may be tokens that have none."""
        self.has_reasoning = False
        self.finish_reason: str | None = None
        self._calls: dict[Hashable, list[str]] = {}

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    def add_call(self, key: Hashable, name: str | None, arguments: Any) -> None:
        """Adds a tool call, or a piece of the one with this key."""
        call = self._calls.setdefault(key, ["", ""])
        if name and name != call[0]:  # Some servers repeat the name in every piece.
            call[0] += name
        if arguments is not None:
            is_text = isinstance(arguments, str)
            call[1] += arguments if is_text else msgspec.json.encode(arguments).decode()

    def broke_off(self, last_event: str) -> Fault:
        pieces = f"{len(self.ends)} pieces of text"
        return Fault("lost", f"the stream broke off after {pieces}, without {last_event}")

    def outputs(
        self, given: int | None, made: int | None, cached: int | None, reasoning: int | None = None
    ) -> Outputs:
        """Returns the outputs, with the server's counts of input and output tokens."""
        text = "".join(self.texts)
        if not made:
            # A model may end at once, but the server then counts the token that says so.
            if not (text or self._calls or self.ends or self.has_reasoning):
                raise Fault("wrong_rows", "the reply has no text, and the server counted no token")
            # Zeros beside text are a placeholder, as in LitServe.
            given, made, cached = given or None, None, cached or None
        calls = [{"name": name, "arguments": _parsed(raw)} for name, raw in self._calls.values()]
        rows = {"text": [text], "tool_calls": [calls], "finish_reason": [self.finish_reason]}
        ends, timed = self._timed(made, reasoning or 0) if made else (self.ends, None)
        first = next(iter(self.ends or ends), None)
        return OutputsWithUsage.of(rows, Usage(given, made, cached, first, ends, timed))

    def _timed(self, tokens: int, reasoning: int) -> tuple[list[int], int]:
        """Returns the events to time, and how many of the tokens they can have carried."""
        ends = self.ends
        # More events than tokens would mean that the blank ones only keep the connection alive.
        if self.blank_ends and len(ends) + len(self.blank_ends) <= tokens:
            ends = sorted(ends + self.blank_ends)
            if ends[0] == self.blank_ends[0] and len(ends) > 1:  # It may precede the prefill.
                ends, tokens = ends[1:], tokens - 1
        if not self.has_reasoning and len(ends) <= tokens - reasoning:
            tokens -= reasoning
        if tokens == len(ends) + 1 and self.finish_reason != "length":
            tokens -= 1  # The token that ends a reply is counted, but has no event.
        return ends, tokens


def _parsed(arguments: str) -> Any:
    """Returns a tool call's arguments as an object, or as their text if they are none."""
    try:
        value = msgspec.json.decode(arguments or "{}")
    except (msgspec.DecodeError, RecursionError):
        return arguments
    return value if type(value) is dict and _depth(value) <= MAX_REPLY_DEPTH else arguments


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [one for one in level if type(one) in (dict, list)]:
        level = [item for one in level for item in (one.values() if type(one) is dict else one)]
        depth += 1
    return depth
