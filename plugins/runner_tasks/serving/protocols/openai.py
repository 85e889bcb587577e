"""The OpenAI API of vLLM, llama.cpp and most other LLM servers.

Chat, completions and embeddings are here; responses and transcriptions have their own modules.
"""

from base64 import b64decode
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.protocols import responses, transcriptions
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
from runner_tasks.serving.scheme import (
    Model,
    Outputs,
    OutputsWithUsage,
    Request,
    Sample,
    Scheme,
    Usage,
    is_streamed,
)
from runner_tasks.serving.tensors import dump_json


class _Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class _Call(msgspec.Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Message(msgspec.Struct, gc=False):
    role: str | None = None
    content: str | None = None
    tool_calls: list[_Call] | None = None
    # These are generated tokens too, though no part of any output.
    reasoning_content: Any = None
    reasoning: Any = None
    refusal: Any = None


class _Choice(msgspec.Struct, gc=False):
    text: str | None = None
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Details(msgspec.Struct, gc=False):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Counts(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Embedding(msgspec.Struct, gc=False):
    embedding: list[Any] | str
    index: int | None = None


class _Reply(msgspec.Struct, gc=False):
    """A whole reply, or one event of a stream."""

    choices: list[_Choice] | None = None
    data: list[_Embedding] | None = None
    usage: _Counts | None = None
    error: Any = None
    object: str | None = None
    message: Any = None


_JSON = msgspec.json.Decoder(_Reply)


def encode_chat(model: Model, batch: Sequence[Sample]) -> Request:
    return _generation(model, with_messages(batch[0]))


def encode_completion(model: Model, batch: Sequence[Sample]) -> Request:
    if "prompt" not in batch[0]:
        raise ValueError('a sample needs "prompt"; for "messages" use /v1/chat/completions')
    return _generation(model, batch[0])


def _generation(model: Model, sample: Sample) -> Request:
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    body = merged(merged(streaming if is_streamed(model, sample) else {}, sample), model.parameters)
    if body.get("n") not in (None, 1):
        raise ValueError("n must be 1, since a request has one text and one time to first token")
    return Request(f"/{model.path}", dump_json(body))


def encode_embeddings(model: Model, batch: Sequence[Sample]) -> Request:
    texts, rest = [], []
    for sample in batch:
        others = dict(sample)
        text = others.pop("input" if "input" in others else "prompt", None)
        if isinstance(text, list) and len(text) == 1 and isinstance(text[0], str):
            (text,) = text
        if text is None or (isinstance(text, list) and str in map(type, text)):
            raise ValueError('a sample needs one text, as in {"input": "..."}')
        texts.append(text)
        rest.append(others)
    if any(others != rest[0] for others in rest):
        raise ValueError('the samples of a batch may differ only in "input"')
    body = merged({"input": texts, **rest[0]}, model.parameters)
    return Request(f"/{model.path}", dump_json(body))


def decode_text(body: bytes) -> Outputs:
    """Returns `text`, `tool_calls` and `finish_reason`, of a stream or of a whole reply."""
    chat = _Chat()
    if is_stream(body):
        counts = chat.read_stream(body)
    else:
        reply = _parsed(body)
        if not reply.choices:
            raise Fault("missing_output", f"the reply has no choices: {body[:120]!r}")
        chat.add(reply.choices[0], 0)
        counts = reply.usage
    counts = counts or _Counts()
    cached = (counts.prompt_tokens_details or _Details()).cached_tokens
    reasoning = (counts.completion_tokens_details or _Details()).reasoning_tokens
    return chat.outputs(counts.prompt_tokens, counts.completion_tokens, cached, reasoning)


class _Chat(Generation):
    def __init__(self) -> None:
        super().__init__()
        self._latest: dict[int | None, tuple[int, str | None]] = {}
        """For each index, the number and the id of the latest tool call that had it."""

    def read_stream(self, body: bytes) -> _Counts | None:
        counts, decode, texts, ends = None, _JSON.decode, self.texts, self.ends
        for _, data, end in events_in(body):
            if data == b"[DONE]":
                return counts
            try:
                reply = decode(data)
            except msgspec.DecodeError:
                reply = _parsed(data)
            if reply.error or reply.object == "error":
                raise server_error(reply.error or reply.message)
            counts = reply.usage or counts
            if not reply.choices:
                continue
            part = (choice := reply.choices[0]).delta
            # Nearly every event is only text, and a call for each would cost a tenth of the rate.
            if part and part.content and not (choice.finish_reason or part.tool_calls):
                texts.append(part.content)
                ends.append(end)
            else:
                self.add(choice, end)
        if not (self.finish_reason and counts):
            raise self.broke_off("[DONE]")
        return counts

    def add(self, choice: _Choice, end: int) -> None:
        """Adds an event that ends at `end`, or with 0 a whole reply."""
        if reason := choice.finish_reason:
            if reason in ("error", "abort"):
                raise Fault("server", f"the generation ended with finish_reason {reason}")
            self.finish_reason = reason
        part = choice.delta or choice.message or _Message(content=choice.text)
        if part.content:
            self.texts.append(part.content)
        if part.tool_calls:
            self._add_calls(part.tool_calls)
        if thought := part.reasoning_content or part.reasoning or part.refusal:
            self.has_reasoning = True
        if end and (part.content or part.tool_calls or thought):
            self.ends.append(end)
        elif end and part.content == "" and not (part.role or reason):
            self.blank_ends.append(end)

    def _add_calls(self, calls: Sequence[_Call]) -> None:
        for call in calls:
            function = call.function or _Function()
            self.add_call(self._key_of(call, function), function.name, function.arguments)

    def _key_of(self, call: _Call, function: _Function) -> int:
        """Returns a call's number. Some servers give all their calls the index 0, or none."""
        number, known_id = self._latest.get(call.index, (None, None))
        has_other_id = call.id != known_id if call.id else call.index is None
        if number is None or (function.name and has_other_id):
            self._latest[call.index] = (number := len(self._calls)), call.id
        return number


def decode_embeddings(body: bytes) -> Outputs:
    reply = _parsed(body)
    if reply.data is None:
        raise Fault("missing_output", f"the reply has no data: {body[:120]!r}")
    by_index = {at if one.index is None else one.index: one for at, one in enumerate(reply.data)}
    if sorted(by_index) != list(range(len(reply.data))):
        indexes = [one.index for one in reply.data[:20]]
        raise Fault("wrong_rows", f"the embeddings have the indexes {indexes}, not 0, 1, 2...")
    rows = [by_index[index].embedding for index in range(len(by_index))]
    vectors = [np.frombuffer(b64decode(r), "<f4") if isinstance(r, str) else r for r in rows]
    given = reply.usage.prompt_tokens if reply.usage else None
    return OutputsWithUsage.of({"embedding": vectors}, Usage(given or None))


def _parsed(data: bytes) -> _Reply:
    reply = load_json(_JSON, data)
    if reply.error or reply.object == "error":
        raise server_error(reply.error or reply.message)
    return reply


_NAME = "openai+http"
SCHEMES = (
    Scheme(_NAME, "http", encode_chat, decode_text, path_end="chat/completions", **TEXT_SCHEME),
    Scheme(_NAME, "http", encode_completion, decode_text, path_end="completions", **TEXT_SCHEME),
    Scheme(_NAME, "http", encode_embeddings, decode_embeddings, path_end="embeddings"),
    *responses.SCHEMES,
    *transcriptions.SCHEMES,
)
