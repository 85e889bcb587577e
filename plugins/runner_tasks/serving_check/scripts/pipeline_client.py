"""Predicts through paddle-serving-client's own PipelineClient."""

from __future__ import annotations

import json
import socket
from pathlib import Path
from typing import Any


def predict(client: Any, batch: dict[str, Any], timeout: float) -> str:
    import numpy as np

    feed: dict[str, Any] = {"clientip": "127.0.0.1", **batch["texts"]}  # Else it looks one up.
    for name, tensor in batch["tensors"].items():
        feed[name] = np.array(tensor["values"], tensor["dtype"])
        if tensor["lod"]:
            feed[f"{name}.lod"] = tensor["lod"]
    call = client.predict(feed, asyn=True, pack_tensor_format=bool(batch["tensors"]))
    return str(call.call_future_.result(timeout).SerializeToString().hex())


def answer(job: dict[str, Any]) -> dict[str, Any]:
    try:
        from paddle_serving_client.pipeline import PipelineClient
    except ImportError as error:
        return {"no_client": str(error)}
    client = PipelineClient()
    client.connect([f"{socket.gethostbyname(job['host'])}:{job['port']}"])
    return {"replies": [predict(client, batch, job["timeout"]) for batch in job["batches"]]}


if __name__ == "__main__":
    Path("answer.json").write_text(json.dumps(answer(json.loads(Path("job.json").read_text()))))
