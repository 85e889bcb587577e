"""Services without a protocol: a sample is the body of a POST, and the reply is JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.imdb import Review
from runner_tasks.serving.replies import NOT_FINITE, load_json
from runner_tasks.serving.scheme import Model, Outputs, Request, Sample, Scheme, SoundOutputs
from runner_tasks.serving.tensors import dump_json

_JSON = msgspec.json.Decoder()
_decode_strictly = _JSON.decode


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
    except msgspec.DecodeError:
        reply, finite = load_json(_JSON, body), False
    if type(reply) is not dict:
        reply = {"result": reply}
    elif "error" in reply and reply["error"] and isinstance(reply["error"], str | dict):
        raise Fault("server", str(reply["error"]))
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


SCHEMES = (
    Scheme("json+http", "http", encode_json, decode, batched=False, freeform=True),
    Scheme("bytes+http", "http", encode_bytes, decode, batched=False, freeform=True),
)
