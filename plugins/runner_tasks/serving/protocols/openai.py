"""The OpenAI API of vLLM, llama.cpp and most other LLM servers: chat, completions, embeddings."""

from base64 import b64decode
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.protocols.events import parse_events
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


class _Message(msgspec.Struct, gc=False):
    content: str | None = None
    # These are generated tokens too, though no part of the text.
    reasoning_content: Any = None
    reasoning: Any = None
    tool_calls: Any = None
    refusal: Any = None


class _Choice(msgspec.Struct, gc=False):
    text: str | None = None
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Details(msgspec.Struct, gc=False):
    cached_tokens: int | None = None


class _Counts(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None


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
    body = merged(batch[0], {})
    if "messages" not in body:
        if "prompt" not in body:
            raise ValueError('a sample needs "messages" or "prompt"')
        body["messages"] = [{"role": "user", "content": body.pop("prompt")}]
    return _generation(model, body)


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
    """Returns the output `text`, of a stream or of a whole reply."""
    if not body[:64].lstrip().startswith((b"{", b"[", b"<")):
        return _streamed_text(body)
    reply = _parsed(body)
    if not reply.choices:
        raise Fault("missing_output", f"the reply has no choices: {body[:120]!r}")
    text = _content(reply.choices[0])
    return _text_outputs([] if text is None else [text], reply.usage, None)


def _streamed_text(body: bytes) -> Outputs:
    texts, counts, first, last, end, finished = [], None, 0, 0, 0, False
    for kind, data, end in parse_events(body):
        if kind == b"error":
            raise Fault("server", data.decode(errors="replace"))
        if data == b"[DONE]":
            break
        reply = _parsed(data)
        counts = reply.usage or counts
        if reply.choices:
            finished |= bool(reply.choices[0].finish_reason)
            if (text := _content(reply.choices[0])) is not None:
                texts.append(text)
                first, last = first or end, end
    else:
        if not end:
            raise ValueError("it is neither JSON nor a stream of events")
        if not (finished and counts):
            raise Fault(
                "lost", f"the stream broke off after {len(texts)} pieces of text, without [DONE]"
            )
    return _text_outputs(texts, counts, (first, last) if texts else None)


def _content(choice: _Choice) -> str | None:
    """Returns a choice's text: empty for generated tokens of another kind, None for no tokens."""
    if choice.finish_reason in ("error", "abort"):
        raise Fault("server", f"the generation ended with finish_reason {choice.finish_reason}")
    if (part := choice.delta or choice.message) is None:
        return choice.text or None
    if part.content:
        return part.content
    others = part.reasoning_content or part.reasoning or part.tool_calls or part.refusal
    return "" if others else None


def _text_outputs(
    texts: list[str], counts: _Counts | None, ends: tuple[int, int] | None
) -> Outputs:
    outputs = _with_usage({"text": ["".join(texts)]}, counts, ends)
    # A model may end at once, but the server then counts the token that says so.
    if not texts and not outputs.usage.output_tokens:
        raise Fault("wrong_rows", "the reply has no text, and the server counted no token")
    return outputs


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
    return _with_usage({"embedding": vectors}, reply.usage, None)


def _parsed(data: bytes) -> _Reply:
    reply = load_json(_JSON, data)
    if reply.error or reply.object == "error":
        error = reply.error or reply.message
        raise Fault("server", str(error.get("message", error) if type(error) is dict else error))
    return reply


def _with_usage(
    rows: Outputs, counts: _Counts | None, ends: tuple[int, int] | None
) -> OutputsWithUsage:
    outputs, counts = OutputsWithUsage(rows), counts or _Counts()
    cached = (counts.prompt_tokens_details or _Details()).cached_tokens
    outputs.usage = Usage(counts.prompt_tokens, counts.completion_tokens, cached, ends)
    return outputs


_NAME = "openai+http"
_TEXT: dict[str, Any] = {"batched": False, "freeform": True, "generates": True}
SCHEMES = (
    Scheme(_NAME, "http", encode_chat, decode_text, path_end="chat/completions", **_TEXT),
    Scheme(_NAME, "http", encode_completion, decode_text, path_end="completions", **_TEXT),
    Scheme(_NAME, "http", encode_embeddings, decode_embeddings, path_end="embeddings"),
)
