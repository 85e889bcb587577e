"""OpenAI's Responses API, `/v1/responses`."""

from collections.abc import Sequence
from typing import Any

import msgspec

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.protocols.generation import (
    TEXT_SCHEME,
    Generation,
    events_in,
    is_stream,
    server_error,
    with_messages,
)
from runner_tasks.serving.protocols.plain import merged
from runner_tasks.serving.replies import load_json
from runner_tasks.serving.scheme import Model, Outputs, Request, Sample, Scheme, is_streamed
from runner_tasks.serving.tensors import dump_json

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class _Part(msgspec.Struct, gc=False):
    text: str | None = None


class _Item(msgspec.Struct, gc=False):
    type: str = ""
    content: list[_Part] | None = None
    name: str | None = None
    arguments: Any = None


class _Details(msgspec.Struct, gc=False):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    reason: str | None = None


class _Counts(msgspec.Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None


class _Response(msgspec.Struct, gc=False):
    status: str | None = None
    output: list[_Item] | None = None
    usage: _Counts | None = None
    incomplete_details: _Details | None = None
    error: Any = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    delta: Any = None
    response: _Response | None = None
    error: Any = None
    message: Any = None


_RESPONSE, _EVENT = msgspec.json.Decoder(_Response), msgspec.json.Decoder(_Event)


def encode(model: Model, batch: Sequence[Sample]) -> Request:
    (sample,) = batch
    if "input" not in sample:
        sample = {"input" if k == "messages" else k: v for k, v in with_messages(sample).items()}
    body = merged({**sample, "stream": is_streamed(model, sample)}, model.parameters)
    if "max_tokens" in body:  # This API would ignore it.
        body.setdefault("max_output_tokens", body.pop("max_tokens"))
    return Request(f"/{model.path}", dump_json(body))


def decode(body: bytes) -> Outputs:
    reply, streamed = Generation(), is_stream(body)
    whole = _read_stream(body, reply) if streamed else load_json(_RESPONSE, body)
    if whole.error or whole.status not in (None, "completed", "incomplete"):
        raise server_error(whole.error or f"the response's status is {whole.status}")
    if whole.output is None and not streamed:
        raise Fault("missing_output", f"the reply has no output: {body[:120]!r}")
    has_text = bool(reply.texts)  # What was streamed is what a user saw.
    for number, item in enumerate(whole.output or ()):
        if item.type == "function_call":
            reply.add_call(number, item.name, item.arguments)
        elif item.type == "message" and not has_text:
            reply.texts += (part.text or "" for part in item.content or ())
    reply.finish_reason = "tool_calls" if reply.has_calls else "stop"
    if whole.status == "incomplete":
        reason = (whole.incomplete_details or _Details()).reason
        reply.finish_reason = "length" if reason in (None, "max_output_tokens") else reason
    counts = whole.usage or _Counts()
    cached = (counts.input_tokens_details or _Details()).cached_tokens
    reasoning = (counts.output_tokens_details or _Details()).reasoning_tokens
    return reply.outputs(counts.input_tokens, counts.output_tokens, cached, reasoning)


def _read_stream(body: bytes, reply: Generation) -> _Response:
    """Adds the events to `reply`, and returns the whole response, which the last one has."""
    for _, data, end in events_in(body):
        if data == b"[DONE]":
            break
        event = load_json(_EVENT, data)
        if event.error or event.type == "error":
            raise server_error(event.error or event.message)
        if event.type in _LAST_EVENTS and event.response:
            return event.response
        # A summary of the reasoning is not the tokens that were counted.
        if isinstance(event.delta, str) and "summary" not in event.type:
            (reply.ends if event.delta else reply.blank_ends).append(end)
            reply.has_reasoning |= "reasoning" in event.type
            if event.type == "response.output_text.delta":
                reply.texts.append(event.delta)
    raise reply.broke_off("response.completed")


SCHEMES = (Scheme("openai+http", "http", encode, decode, path_end="responses", **TEXT_SCHEME),)
