"""Services without a protocol: a sample is the body of a POST, and the reply is JSON."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.imdb import Review
from runner_tasks.serving.protocols.events import parse_events
from runner_tasks.serving.replies import NOT_FINITE, load_json
from runner_tasks.serving.scheme import (
    Model,
    Outputs,
    OutputsWithUsage,
    PlainText,
    Request,
    Sample,
    Scheme,
    SoundOutputs,
    Usage,
)
from runner_tasks.serving.tensors import dump_json, text_or_base64

_JSON = msgspec.json.Decoder()
_decode_strictly = _JSON.decode
# Raw audio may begin with any byte, but is not printable for long.
_PRINTABLE = rb"(?:[^\x00-\x08\x0e-\x1f]{512}|[^\x00-\x08\x0e-\x1f]*\Z)"
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*[{\["]' + _PRINTABLE)
_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?!svg|\?xml)" + _PRINTABLE)
_TEXT = re.compile(rb"[\t\n\r -~\x80-\xf4]{0,4096}")
_EVENTS = re.compile(rb"(?:\xef\xbb\xbf)?(?:(?:id|retry)?:[^\r\n]*+|[\r\n])*+(?:data|event):")
_LINE = re.compile(rb"\S[^\r\n]*")


def merged(body: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the body with the parameters laid over it, at any depth."""
    whole: dict[str, Any] = {
        name: one.line if isinstance(one, Review) else one for name, one in body.items()
    }
    for name, value in parameters.items():
        nested = isinstance(value, Mapping) and isinstance(whole.get(name), Mapping)
        whole[name] = merged(whole[name], value) if nested else value
    return whole


def encode_json(model: Model, batch: Sequence[Sample]) -> Request:
    (sample,) = batch
    return Request(f"/{model.path}", dump_json(merged(sample, model.parameters)))


def encode_bytes(model: Model, batch: Sequence[Sample]) -> Request:
    (sample,) = batch
    content, *others = sample.values()
    if others or not isinstance(content, str | bytes):
        raise ValueError(
            "a sample must be one file or one text; give a folder of images, or lines such as "
            '{"audio": {"file": "a.wav"}}'
        )
    if isinstance(content, str):
        return Request(f"/{model.path}", content.encode(), "text/plain; charset=utf-8")
    return Request(f"/{model.path}", content, "application/octet-stream")


def decode(body: bytes) -> Outputs:
    try:
        # Strict JSON can hold NaN only as null or as text, which spares a walk through its values.
        reply, finite = _decode_strictly(body), b"null" not in body
    except (msgspec.DecodeError, UnicodeDecodeError):
        try:
            reply, finite = load_json(_JSON, body), False
        except ValueError:
            return _lines_or_bytes(body)
    if type(reply) is not dict:
        reply = {"result": reply}
    elif "error" in reply or "success" in reply:
        _raise_its_error(reply)
    outputs, empty = SoundOutputs(), True
    for name, value in reply.items():
        outputs[name] = [value]
        if type(value) is str and value in NOT_FINITE:
            finite = False
        if empty:
            while type(value) is list and value:
                value = value[0]
            empty = not value and value != 0
    return outputs if finite and not empty else dict(outputs)


def _raise_its_error(reply: dict[str, Any]) -> None:
    if reply.get("error") and isinstance(reply["error"], str | dict):
        raise Fault("server", str(reply["error"]))
    if reply.get("success") is False:
        raise Fault("server", f"success is false: {dump_json(reply).decode()}")


def _lines_or_bytes(body: bytes) -> Outputs:
    """Reads a reply that is not one JSON value. Broken JSON and a web page are no answer."""
    if not body.strip() or _PAGE.match(body):
        raise ValueError("it is not JSON")
    if _EVENTS.match(body):
        return _streamed([(kind == b"error", data, end) for kind, data, end in parse_events(body)])
    if _JSON_START.match(body):
        return _streamed([(False, line[0], line.end()) for line in _LINE.finditer(body)])
    kind = PlainText if _TEXT.fullmatch(body) else dict
    return kind({"bytes": [text_or_base64(body)]})


def _streamed(pieces: Sequence[tuple[bool, bytes, int]]) -> Outputs:
    lines, ends = [], []
    for is_error, data, end in pieces:
        if is_error:
            raise Fault("server", data.decode(errors="replace"))
        if data != b"[DONE]":
            lines.append(line := load_json(_JSON, data))
            ends.append(end)
            if type(line) is dict:
                _raise_its_error(line)
    usage = Usage(first_end=next(iter(ends), None), event_ends=ends)
    return OutputsWithUsage.of({"result": [lines]}, usage)


SCHEMES = (
    Scheme("json+http", "http", encode_json, decode, batched=False, freeform=True),
    Scheme("bytes+http", "http", encode_bytes, decode, batched=False, freeform=True),
)
