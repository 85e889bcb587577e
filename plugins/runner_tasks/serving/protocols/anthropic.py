"""Anthropic's Messages API, `/v1/messages`, which vLLM and llama.cpp offer too."""

import re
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

_MAX_TOKENS = 1024  # The API demands a limit.
_HEADERS = {"Anthropic-Version": "2023-06-01"}
_DATA_URL = re.compile(r"data:([^;,]+);base64,")
# In the words of OpenAI's API, so that either can be the other's truth.
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "tool_use": "tool_calls",
}


class _Block(msgspec.Struct, gc=False):
    """A block of content, or a change to a block or to the message."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Reply(msgspec.Struct, gc=False):
    """A whole message, or one event of a stream."""

    type: str = ""
    content: list[_Block] | None = None
    stop_reason: str | None = None
    usage: dict[str, Any] | None = None
    message: "_Reply | str | None" = None
    index: int = 0
    content_block: _Block | None = None
    delta: _Block | None = None
    error: Any = None


_JSON = msgspec.json.Decoder(_Reply)


def encode(model: Model, batch: Sequence[Sample]) -> Request:
    body = with_messages(batch[0])
    messages = _with_sources(body["messages"])
    if not (isinstance(messages, list) and all(isinstance(one, dict) for one in messages)):
        raise ValueError('"messages" must be a list of objects')
    if messages and messages[0].get("role") == "system" and "system" not in body:
        body["system"] = messages.pop(0).get("content")
    body |= {"messages": messages, "stream": is_streamed(model, body)}
    body = merged({"max_tokens": _MAX_TOKENS, **body}, model.parameters)
    return Request(f"/{model.path}", dump_json(body), headers=_HEADERS)


def _with_sources(value: Any, key: str = "") -> Any:
    """Returns a copy in which each `source` that is a data URL has the form that this API takes."""
    url = value.get("url") if isinstance(value, dict) else value
    if key == "source" and isinstance(url, str) and (start := _DATA_URL.match(url)):
        return {"type": "base64", "media_type": start[1], "data": url[start.end() :]}
    if isinstance(value, dict):
        return {name: _with_sources(one, name) for name, one in value.items()}
    return list(map(_with_sources, value)) if isinstance(value, list) else value


def decode(body: bytes) -> Outputs:
    reply = Generation()
    counts = _read_stream(body, reply) if is_stream(body) else _read_whole(body, reply)
    if reply.finish_reason:
        reply.finish_reason = _FINISH_REASONS.get(reply.finish_reason, reply.finish_reason)
    given, cached = counts.get("input_tokens"), counts.get("cache_read_input_tokens")
    if given is not None:  # This API leaves out of it what the cache gave or took.
        given += (cached or 0) + (counts.get("cache_creation_input_tokens") or 0)
    return reply.outputs(given, counts.get("output_tokens"), cached)


def _read_whole(body: bytes, reply: Generation) -> dict[str, int]:
    message = _parsed(body)
    if message.content is None:
        raise Fault("missing_output", f"the reply has no content: {body[:120]!r}")
    for index, block in enumerate(message.content):
        reply.texts.append(block.text or "")
        reply.has_reasoning |= bool(block.thinking)
        if block.type == "tool_use":
            reply.add_call(index, block.name, block.input)
    reply.finish_reason = message.stop_reason
    return _counts_in(message)


def _read_stream(body: bytes, reply: Generation) -> dict[str, int]:
    counts, calls = dict[str, int](), set[int]()
    for _, data, end in events_in(body):
        event = _parsed(data)
        if event.type == "message_stop":
            return counts
        if isinstance(event.message, _Reply):
            counts = _counts_in(event.message)
            counts.pop("output_tokens", None)  # It is only a start.
        counts |= _counts_in(event)
        if block := event.delta or event.content_block:
            reply.finish_reason = block.stop_reason or reply.finish_reason
            reply.texts.append(block.text or "")
            reply.has_reasoning |= bool(block.thinking)
            if block.type == "tool_use":
                calls.add(event.index)
            if event.index in calls and (block.name or block.partial_json or block.input):
                reply.add_call(event.index, block.name, block.partial_json or block.input or None)
            if block.text or block.thinking or block.name or block.partial_json:
                reply.ends.append(end)
            elif block.type == "text_delta":
                reply.blank_ends.append(end)
    raise reply.broke_off("message_stop")


def _counts_in(reply: _Reply) -> dict[str, int]:
    return {name: count for name, count in (reply.usage or {}).items() if type(count) is int}


def _parsed(data: bytes) -> _Reply:
    reply = load_json(_JSON, data)
    if reply.error or reply.type == "error":
        raise server_error(reply.error or reply.message)
    return reply


SCHEMES = (Scheme("anthropic+http", "http", encode, decode, path_end="messages", **TEXT_SCHEME),)
