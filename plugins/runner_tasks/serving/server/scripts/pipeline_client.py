"""Predicts through paddle-serving-client's own PipelineClient."""

from __future__ import annotations

import json
import socket
import sys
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


def answer() -> dict[str, Any]:
    try:
        from paddle_serving_client.pipeline import PipelineClient
    except Exception as error:  # A protobuf that is too new raises TypeError.
        return {"no_client": str(error).partition("\n")[0]}
    import grpc

    job = json.load(sys.stdin)  # Only now, so that the import is done by the time it comes.
    client = PipelineClient()
    client.connect([f"{socket.gethostbyname(job['host'])}:{job['port']}"])
    try:
        return {"replies": [predict(client, batch, job["timeout"]) for batch in job["batches"]]}
    except grpc.FutureTimeoutError:
        return {"error": f"no reply within {job['timeout']:g} s"}
    except grpc.RpcError as error:
        return {"error": f"gRPC {error.code().name}: {error.details()}"}


if __name__ == "__main__":
    Path("answer.json").write_text(json.dumps(answer()))
