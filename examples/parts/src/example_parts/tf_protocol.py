"""`tf+http://host:8501/MODEL`: the row format of TensorFlow Serving's REST API."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from runner_tasks.serving import Fault, Model, Request, Scheme


def encode(model: Model, batch: Sequence[Mapping[str, Any]]) -> Request:
    return Request(f"/v1/models/{model.path}:predict", json.dumps({"instances": batch}).encode())


def decode(body: bytes) -> dict[str, Any]:
    reply = json.loads(body)
    if "error" in reply:
        raise Fault("server", reply["error"])
    return {"predictions": reply["predictions"]}


SCHEME = Scheme("tf+http", "http", encode, decode, needs_path=True)
