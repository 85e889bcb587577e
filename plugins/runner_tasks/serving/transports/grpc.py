"""Unary gRPC calls on bytes, through grpcio's asyncio interface."""

import asyncio
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import grpc

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import MAX_REPLY_BYTES, Fault, too_large
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.transports import Failed, Replied

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
    ("grpc.max_send_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),  # A hidden retry would break the count.
    ("grpc.use_local_subchannel_pool", 1),
    # By default a channel waits ever longer before it tries a server that is still starting.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
)


class Grpc:
    """One channel, over which all the calls to an endpoint are multiplexed."""

    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        self._endpoint = endpoint
        self._metadata = tuple((name.lower(), value) for name, value in headers.items()) or None
        self._channel: Any = None
        self._methods: dict[str, Any] = {}

    def frame(self, request: Request) -> Request:
        return request

    def connection(self, replied: Replied, failed: Failed) -> "_Calls":
        return _Calls(self, replied, failed)

    def call(self, request: Request) -> Any:
        if request.route not in self._methods:
            self._channel = self._channel or self._open()
            self._methods[request.route] = self._channel.unary_unary(request.route)
        return self._methods[request.route](request.body or b"", metadata=self._metadata)

    def _open(self) -> Any:
        target = f"dns:///{self._endpoint.authority}"
        if not self._endpoint.tls:
            return grpc.aio.insecure_channel(target, _OPTIONS)
        # Trust what HTTPS trusts, SSL_CERT_FILE included, not the list built into grpcio.
        roots = ssl.get_default_verify_paths().cafile
        credentials = grpc.ssl_channel_credentials(Path(roots).read_bytes() if roots else None)
        return grpc.aio.secure_channel(target, credentials, _OPTIONS)

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()


class _Calls:
    def __init__(self, channel: Grpc, replied: Replied, failed: Failed) -> None:
        self._channel, self._replied, self._failed = channel, replied, failed
        self._task: asyncio.Task[None] | None = None

    def send(self, frame: Request) -> None:
        self._task = asyncio.create_task(self._call(frame))

    def abandon(self) -> None:
        if self._task:
            self._task.cancel()

    async def _call(self, request: Request) -> None:
        try:
            body = await self._channel.call(request)
        except grpc.aio.AioRpcError as error:
            self._failed(_fault(error.code().name, error.details() or ""))
        else:
            self._replied(body or b"")


def _fault(code: str, details: str) -> Fault:
    """gRPC gives its own troubles the same codes as the server's; only the words differ."""
    message, words = f"gRPC {code}: {details}", details.lower()
    if code == "UNAVAILABLE":
        if any(sign in words for sign in ("failed to connect", "resolv", "dns resolution")):
            return Fault("connect", message)
        if any(sign in words for sign in ("socket closed", "connection reset", "broken pipe")):
            return Fault("lost", message)
    if code == "RESOURCE_EXHAUSTED" and f"vs. {MAX_REPLY_BYTES})" in words:
        return too_large()
    return Fault("status", message)
