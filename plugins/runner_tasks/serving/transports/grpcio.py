"""Unary gRPC calls through grpcio, for the checks, whose few requests need no speed."""

import asyncio
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import grpc

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import MAX_REPLY_BYTES, Fault, too_large
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.transports.tcp import MOST_RESENDS, NotProcessed, resend_pause

# grpcio gives its own failures the same codes as a server's, so only their words tell them apart.
_NOT_CONNECTED = re.compile("failed to connect|errors resolving|DNS resolution|address lookup")
_NOT_PROCESSED = re.compile(r"^(Stream removed \()?GOAWAY received|RST_STREAM with error code 7\b")
_LOST = re.compile(
    "Socket closed|reset by peer|Broken pipe|Stream removed|End of TCP|RST_STREAM|Cancelling all"
)


class GrpcioChannel:
    """Makes calls to one endpoint, any number at once. It works inside one event loop."""

    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        self._endpoint = endpoint
        self._metadata = {k.lower(): value for k, value in endpoint.with_login(headers).items()}
        self._options = [
            ("grpc.default_authority", self._metadata.pop("host", endpoint.authority)),
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        self._channel = self._open()

    async def call(self, request: Request) -> bytes:
        """Returns the reply's message, or raises Fault. grpcio itself would resend only once."""
        for resends in range(MOST_RESENDS):
            with suppress(NotProcessed):
                return await self._call_once(request)
            await asyncio.sleep(resend_pause(resends))
        return await self._call_once(request)

    async def _call_once(self, request: Request) -> bytes:
        channel = self._channel
        method = channel.unary_unary(request.route)
        try:
            reply: bytes = await method(request.body or b"", metadata=(*self._metadata.items(),))
        except grpc.aio.AioRpcError as error:
            fault = self._fault(error.code(), error.details() or "")
            if fault.kind == "connect" and channel is self._channel:
                self._channel = self._open()  # The old one would wait longer before each new try.
            raise fault from None
        return reply

    async def close(self) -> None:
        await self._channel.close()

    def _open(self) -> grpc.aio.Channel:
        address = f"dns:///{self._endpoint.authority}"
        if not self._endpoint.tls:
            return grpc.aio.insecure_channel(address, self._options)
        trusted = ssl.get_default_verify_paths().cafile
        credentials = grpc.ssl_channel_credentials(Path(trusted).read_bytes() if trusted else None)
        return grpc.aio.secure_channel(address, credentials, self._options)

    def _fault(self, code: grpc.StatusCode, details: str) -> Fault:
        if code == grpc.StatusCode.UNAVAILABLE and _NOT_CONNECTED.search(details):
            reason = details.rpartition("last error: ")[2]
            return Fault("connect", f"can't connect to {self._endpoint.authority}: {reason}")
        too_long = str(MAX_REPLY_BYTES) in details or "Decompressed message larger" in details
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED and too_long:
            return too_large()
        if _NOT_PROCESSED.search(details):
            return NotProcessed("lost", f"the server didn't take the request up: {details}")
        if _LOST.search(details):
            return Fault("lost", f"the connection closed before the reply was complete: {details}")
        return Fault("status", f"gRPC {code.name}: {details}")
