"""What HTTP and brpc share: a TCP connection that reopens itself when the next request needs it."""

import asyncio
import errno
import socket
import ssl
from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.transports import Failed, Replied

_RESET_WAIT_MS = 20


class Reader(Protocol):
    """Finds the replies in one socket's bytes."""

    reusable: bool
    """Whether the socket may carry another request."""
    received: int
    """Bytes of the unfinished reply."""

    def feed(self, data: bytes) -> bytes | None:
        """The reply's body once it is complete. Raises Fault."""

    def finish(self) -> bytes | None:
        """The body, if closing the socket was the way to end it. Raises Fault."""


class Streams:
    """The connections to one endpoint."""

    def __init__(self, endpoint: Endpoint, reader: Callable[[], Reader]) -> None:
        self.endpoint = endpoint
        self.reader = reader
        self.keeps_alive = False
        """Whether the server has ever answered twice on one socket."""

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        return ssl.create_default_context() if self.endpoint.tls else None

    def connection(self, replied: Replied, failed: Failed) -> "Stream":
        return Stream(self, replied, failed)

    async def close(self) -> None:
        """Nothing outlives the connections."""


class Stream:
    def __init__(self, streams: Streams, replied: Replied, failed: Failed) -> None:
        self.streams, self.replied, self.failed = streams, replied, failed
        self.frame: bytes | None = None
        """The request in flight."""
        self.socket: _Socket | None = None
        self.task: asyncio.Task[None] | None = None

    def send(self, frame: bytes) -> None:
        self.frame = frame
        if self.socket:
            self.socket.write(frame)
        else:
            self.task = asyncio.create_task(self._connect(frame))

    def abandon(self) -> None:
        self.frame = None
        if self.task:
            self.task.cancel()
            self.task = None
        if self.socket:
            self.socket.detach()

    def fail(self, fault: Fault) -> None:
        self.frame = None
        self.failed(fault)

    async def _connect(self, frame: bytes) -> None:
        endpoint = self.streams.endpoint
        try:
            _, self.socket = await asyncio.get_running_loop().create_connection(
                lambda: _Socket(self), endpoint.host, endpoint.port, ssl=self.streams.tls
            )
        except OSError as error:
            reason = error.strerror or str(error) or type(error).__name__
            self.fail(Fault("connect", f"can't connect to {endpoint.authority}: {reason}"))
            return
        if self.socket.transport.is_closing():
            self.socket = None
            self.fail(_lost())
        else:
            self.socket.write(frame)

    async def resend_if_unread(self, closed: socket.socket, frame: bytes) -> None:
        """A server may close a used socket just as a request sets out. That is nobody's error.

        The kernel answers bytes that no one will read with a reset. Without that proof the server
        may have seen the request, and sending it again would hide a failure.
        """
        with closed:
            for _ in range(_RESET_WAIT_MS):
                error = closed.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                if error in (errno.EPIPE, errno.ECONNRESET):
                    return self.send(frame)
                await asyncio.sleep(0.001)
        return self.fail(_lost())


class _Socket(asyncio.Protocol):
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.reader = stream.streams.reader()
        self.replies = 0

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.write = transport.write

    def detach(self) -> None:
        if self.stream.socket is self:
            self.stream.socket = None
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        stream, reader = self.stream, self.reader
        if stream.frame is None or stream.socket is not self:
            return self.detach()  # Nobody asked: a farewell such as HTTP's 408.
        try:
            body = reader.feed(data)
        except Fault as fault:
            if not reader.reusable:
                self.detach()
            return stream.fail(fault)
        if body is not None:
            if not reader.reusable:
                self.detach()
            if self.replies == 1:
                stream.streams.keeps_alive = True
            self.replies += 1
            stream.frame = None
            stream.replied(body)
        return None

    def eof_received(self) -> None:
        stream = self.stream
        if stream.socket is self and stream.frame and self.replies and not self.reader.received:
            closed = self.transport.get_extra_info("socket").dup()
            self.detach()
            stream.task = asyncio.create_task(stream.resend_if_unread(closed, stream.frame))
        else:
            self.connection_lost(None)

    def connection_lost(self, error: Exception | None) -> None:
        stream = self.stream
        if stream.socket is not self:
            return
        self.detach()
        if stream.frame is None:
            return
        # A bare reset could also be a crash, unless this server closes after every reply.
        unread = isinstance(error, BrokenPipeError) or (error and not stream.streams.keeps_alive)
        if unread and self.replies and not self.reader.received:
            stream.send(stream.frame)
            return
        try:
            body = None if error else self.reader.finish()
        except Fault as fault:
            stream.fail(fault)
            return
        if body is None:
            stream.fail(_lost())
        else:
            stream.frame = None
            stream.replied(body)


def _lost() -> Fault:
    return Fault("lost", "the connection closed before the reply was complete")
