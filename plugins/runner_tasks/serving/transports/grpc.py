"""Unary gRPC calls for serving_bench, at a fraction of the CPU that grpcio spends on one."""

from collections.abc import Mapping
from functools import partial
from urllib.parse import unquote_to_bytes

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.transports.body import inflate
from runner_tasks.serving.transports.http2 import (
    Headers,
    Http2Reader,
    Pieces,
    header_block,
    pieces_of,
)
from runner_tasks.serving.transports.tcp import TcpTransport

_CODES = """OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS
PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL
UNAVAILABLE DATA_LOSS UNAUTHENTICATED"""
_NAMES = {str(code): name for code, name in enumerate(_CODES.split())}


class Grpc(TcpTransport):
    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        super().__init__(endpoint, partial(Http2Reader, message_of), alpn="h2")
        metadata = {name.lower(): value for name, value in headers.items()}
        self._authority = metadata.pop("host", endpoint.authority)
        standard = {"content-type": "application/grpc", "grpc-accept-encoding": "deflate,gzip"}
        self._metadata = metadata | standard | {"te": "trailers"}
        self._blocks: dict[str, bytes] = {}

    def frame(self, request: Request) -> Pieces:
        if request.route not in self._blocks:
            scheme = "https" if self.tls else "http"
            line = {":method": "POST", ":scheme": scheme, ":path": request.route}
            headers = line | {":authority": self._authority} | self._metadata
            self._blocks[request.route] = header_block(headers.items())
        body = request.body or b""
        return pieces_of(self._blocks[request.route], b"\0" + len(body).to_bytes(4) + body)


def message_of(headers: Headers, trailers: Headers, body: bytes) -> bytes:
    status = trailers.get(b"grpc-status")
    if status is None:
        http = headers.get(b":status", b"").decode(errors="replace")
        if http == "200":
            raise Fault("malformed", f"not a gRPC reply: it has no status: {body[:60]!r}")
        raise Fault("status", f"HTTP {http}: {body[:1000].decode(errors='replace')}")
    if status != b"0":
        code = status.decode(errors="replace")
        details = unquote_to_bytes(trailers.get(b"grpc-message", b"")).decode(errors="replace")
        raise Fault("status", f"gRPC {_NAMES.get(code, code)}: {details}")
    if int.from_bytes(body[1:5]) != len(body) - 5:
        raise Fault("malformed", f"the gRPC reply is not one message: {body[:60]!r}")
    return inflate(body[5:]) if body[0] else body[5:]
