"""A SAMPLE server for `runner demo`: a made-up linear model behind Paddle's pipeline protocol.

It is not Paddle, and figures measured on it say nothing about a real service.
Run it as `python -m runner_tasks.serving.sample_server HTTP_PORT GRPC_PORT`.
"""

import json
import random
import shlex
import socket
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import grpc

from runner_tasks.serving.protocols.pipeline import MESSAGES, METHOD

WEIGHTS = (3.0, -1.5, 0.25)
BIAS = 20.0
READY = "sample model loaded"
_INFERENCE_S = 0.002


def price(row: Sequence[float]) -> float:
    return BIAS + sum(weight * x for weight, x in zip(WEIGHTS, row, strict=True))


def sample_service(folder: Path) -> tuple[list[list[float]], dict[str, Any]]:
    """Writes a feed. Returns its rows, and the settings that start this server on free ports."""
    generator = random.Random(0)
    rows = [[round(generator.uniform(-1, 1), 3) for _ in WEIGHTS] for _ in range(32)]
    feed = folder / "feed.jsonl"
    feed.write_text("".join(json.dumps({"x": ", ".join(map(str, row))}) + "\n" for row in rows))
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        http, rpc = a.getsockname()[1], b.getsockname()[1]
    return rows, {
        "endpoints": [
            f"pipeline+http://127.0.0.1:{http}/sample",
            f"pipeline+grpc://127.0.0.1:{rpc}",
        ],
        "data.in": feed,
        "server.command": shlex.join([sys.executable, "-m", __name__, str(http), str(rpc)]),
        "server.dir": folder,
    }


def _answer(keys: Sequence[str], values: Sequence[str]) -> dict[str, Any]:
    time.sleep(_INFERENCE_S)
    try:
        rows = dict(zip(keys, values, strict=True))["x"].split(";")
        prices = [[price([float(x) for x in row.split(",")])] for row in rows]
    except (KeyError, ValueError):
        return {"err_no": 10000, "err_msg": f"x must be rows of {len(WEIGHTS)} numbers"}
    return {"err_no": 0, "key": ["price"], "value": [str(prices)]}


class _Http(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(_answer(request.get("key", []), request.get("value", []))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """A line for each request would bury the rest."""


def _inference(body: bytes, _context: object) -> Any:
    request = MESSAGES["Request"].FromString(body)
    return MESSAGES["Response"](**_answer(request.key, request.value)).SerializeToString()


def serve(http_port: int, grpc_port: int) -> None:
    print(f"This is runner's SAMPLE server, not Paddle: {READY}")
    service, _, method = METHOD.strip("/").partition("/")
    handlers = {method: grpc.unary_unary_rpc_method_handler(_inference)}
    rpc = grpc.server(
        ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler(service, handlers)]
    )
    rpc.add_insecure_port(f"127.0.0.1:{grpc_port}")
    rpc.start()
    http = ThreadingHTTPServer(("127.0.0.1", http_port), _Http)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    rpc.wait_for_termination()


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:3]))
