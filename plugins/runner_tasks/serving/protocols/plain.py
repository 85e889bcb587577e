"""Services without a protocol: a sample is the body of a POST, and the reply is JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.imdb import Review
from runner_tasks.serving.replies import load_json
from runner_tasks.serving.scheme import Model, Outputs, Request, Sample, Scheme
from runner_tasks.serving.tensors import dump_json

_JSON = msgspec.json.Decoder()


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
    reply = load_json(_JSON, body)
    if type(reply) is not dict:
        return {"result": [reply]}
    if "error" in reply and reply["error"] and isinstance(reply["error"], str | dict):
        raise Fault("server", str(reply["error"]))
    return {name: [value] for name, value in reply.items()}


SCHEMES = (
    Scheme("json+http", "http", encode_json, decode, batched=False, freeform=True),
    Scheme("bytes+http", "http", encode_bytes, decode, batched=False, freeform=True),
)
