"""Paddle's older `WebService`, which takes samples as JSON and prepares them itself."""

from collections.abc import Sequence
from typing import Any

import msgspec

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.imdb import Review
from runner_tasks.serving.replies import load_json
from runner_tasks.serving.scheme import Model, Outputs, Request, Sample, Scheme
from runner_tasks.serving.tensors import dump_json


class _Response(msgspec.Struct):
    result: dict[str, Any] | str


_JSON = msgspec.json.Decoder(_Response)


def encode(model: Model, batch: Sequence[Sample]) -> Request:
    feed = [
        {name: value.line if isinstance(value, Review) else value for name, value in sample.items()}
        for sample in batch
    ]
    route = f"/{model.path.removesuffix('/prediction')}/prediction"
    return Request(route, dump_json({"feed": feed, "fetch": model.fetch}))


def decode(body: bytes) -> Outputs:
    result = load_json(_JSON, body).result
    if isinstance(result, str):
        raise Fault("server", result or "the result is an empty string")
    return {name: value if isinstance(value, list) else [value] for name, value in result.items()}


SCHEMES = (Scheme("feed+http", "http", encode, decode, needs_path=True),)
