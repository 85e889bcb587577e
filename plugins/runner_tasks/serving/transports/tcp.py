"""What all transports share: a TCP connection that reopens when the next request needs it."""

import asyncio
import errno
import resource
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Protocol

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.transports.body import TimedBody

Write = Callable[[bytes], None]
OnReply = Callable[[bytes], None]
OnFault = Callable[[Fault], None]

_RESET_WAIT_MS = 20
_CLOSE_WAIT_S = 0.02
MOST_RESENDS = 8
_OTHER_FILES = 48


class NotProcessed(Fault):
    """The server says that it never took the request up."""


def resend_pause(resends: int) -> float:
    """Returns the seconds to wait before a request that was not processed goes again."""
    return 0.001 * ((1 << resends) - 1)


class Reader(Protocol):
    """Finds the replies in one socket's bytes."""

    reusable: bool
    """Whether the socket may carry another request."""
    received: int
    """Bytes of the unfinished reply."""

    def opened(self, write: Write) -> Callable[[Any], None]:
        """Returns what sends a frame on this socket."""
        return write

    def feed(self, data: bytes) -> bytes | None:
        """Returns the reply's body once it is complete. Raises Fault."""

    def feed_idle(self, data: bytes) -> None:
        """Takes bytes that come between requests, such as HTTP's 408."""
        self.reusable = False

    def finish(self) -> bytes | None:
        """Returns the body, if closing the socket was the way to end it. Raises Fault."""
        return None


class TcpTransport(ABC):
    """Frames requests for one endpoint, and makes connections to it."""

    def __init__(self, endpoint: Endpoint, reader: Callable[[], Reader], alpn: str = "") -> None:
        self.endpoint = endpoint
        self.reader = reader
        self.keeps_alive: bool | None = True
        """Whether the server leaves a socket open after a reply; None until that has been seen."""
        self.tls = ssl.create_default_context() if endpoint.tls else None
        if self.tls and alpn:
            self.tls.set_alpn_protocols([alpn])

    @abstractmethod
    def frame(self, request: Request) -> Any:
        """Returns what a connection's `send` takes. It may be sent any number of times."""

    def connection(self, replied: OnReply, failed: OnFault) -> "TcpConnection":
        return TcpConnection(self, replied, failed)


class TcpConnection:
    """Carries one request at a time. It works only inside a running event loop."""

    def __init__(self, shared: TcpTransport, replied: OnReply, failed: OnFault) -> None:
        self.shared, self.replied, self.failed = shared, replied, failed
        self.frame: Any = None
        """The request in flight."""
        self.socket: _Socket | None = None
        """Open, or opening for the request in flight. Any other socket is ignored."""
        self.task: asyncio.Task[None] | None = None
        self.resends = 0
        """How many times running the server has said that it didn't process the request."""

    def send(self, frame: Any) -> None:
        """Connects if need be. Exactly one callback follows, and never from inside this call."""
        self.frame = frame
        if self.socket:
            self.socket.write(frame)
        else:
            self.socket = _Socket(self)
            self.task = asyncio.create_task(self._connect(self.socket))

    def abandon(self) -> None:
        """Drops the request in flight without a callback. The next `send` starts afresh."""
        self.frame, self.resends = None, 0
        if self.task:
            self.task.cancel()
            self.task = None
        if self.socket:
            self.socket.detach()

    def fail(self, fault: Fault) -> None:
        self.frame, self.resends = None, 0
        self.failed(fault)

    async def _connect(self, opening: "_Socket") -> None:
        endpoint = self.shared.endpoint
        try:
            await asyncio.get_running_loop().create_connection(
                lambda: opening, endpoint.host, endpoint.port, ssl=self.shared.tls
            )
        except OSError as error:
            if self.socket is opening:
                self.socket = None
                reason = error.strerror or str(error) or type(error).__name__
                self.fail(Fault("connect", f"can't connect to {endpoint.authority}: {reason}"))

    async def resend_later(self) -> None:
        await asyncio.sleep(resend_pause(self.resends))
        self.resends += 1
        self.send(self.frame)

    async def resend_if_unread(self, closed: socket.socket) -> None:
        """Sends the request again if the server had closed the socket before it arrived.

        The kernel answers bytes that no one will read with a reset. Without that proof the server
        may have seen the request, and sending it again would hide a failure.
        """
        with closed:
            for _ in range(_RESET_WAIT_MS):
                error = closed.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                if error in (errno.EPIPE, errno.ECONNRESET):
                    return self.send(self.frame)
                await asyncio.sleep(0.001)
        return self.fail(_lost())


class _Socket(asyncio.Protocol):
    def __init__(self, owner: TcpConnection) -> None:
        self.owner = owner
        self.reader = owner.shared.reader()
        self.transport: Any = None
        self.replies = 0
        self._closed: asyncio.Event | None = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        if self.owner.socket is self:
            self.write = self.reader.opened(transport.write)
            self.write(self.owner.frame)
        else:
            transport.abort()

    def detach(self) -> None:
        if self.owner.socket is self:
            self.owner.socket = None
        if self.transport:
            self.transport.abort()
        if self._closed:
            self._closed.set()

    def data_received(self, data: bytes) -> None:
        owner, reader = self.owner, self.reader
        if owner.frame is None or owner.socket is not self:
            return self._feed_idle(data)
        try:
            body = reader.feed(data)
        except Fault as fault:
            return self._faulted(fault)
        if body is None:
            return None
        if not (self.replies > 1 and reader.reusable):
            if not isinstance(body, TimedBody) and self._may_close_unannounced():
                body = TimedBody.of(body, [len(body)], [monotonic()])
            return self._answer(partial(owner.replied, body))
        owner.frame = None
        return owner.replied(body)

    def _faulted(self, fault: Fault) -> None:
        owner = self.owner
        if isinstance(fault, NotProcessed) and owner.resends < MOST_RESENDS:
            self.detach()
            owner.task = asyncio.create_task(owner.resend_later())
        else:
            self._answer(partial(owner.failed, fault))

    def _may_close_unannounced(self) -> bool:
        return self.reader.reusable and not self.replies and self.owner.shared.keeps_alive is None

    def _answer(self, callback: Callable[[], None]) -> None:
        owner, must_wait = self.owner, self._may_close_unannounced()
        owner.frame, owner.resends = None, 0
        self.replies += 1
        if must_wait:
            self._closed = asyncio.Event()
            owner.task = asyncio.create_task(self._await_close(self._closed, callback))
            return
        if self.replies > 1:
            owner.shared.keeps_alive = True
        if not self.reader.reusable or owner.shared.keeps_alive is False:
            self.detach()
        callback()

    async def _await_close(self, closed: asyncio.Event, callback: Callable[[], None]) -> None:
        """Holds a first answer back until it is plain whether the server closes after each.

        A request that met such a close would be reset, and a reset can't be told from a crash.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_WAIT_S):
                await closed.wait()
        if closed.is_set() and self.owner.shared.keeps_alive is None:
            self.owner.shared.keeps_alive = False
        callback()

    def _feed_idle(self, data: bytes) -> None:
        if self.owner.socket is self:
            self.reader.feed_idle(data)
            if not self.reader.reusable:
                self.detach()

    def eof_received(self) -> None:
        owner = self.owner
        if owner.socket is self and owner.frame and self.replies and not self.reader.received:
            closed = self.transport.get_extra_info("socket").dup()
            self.detach()
            owner.task = asyncio.create_task(owner.resend_if_unread(closed))
        else:
            self.connection_lost(None)

    def connection_lost(self, error: Exception | None) -> None:
        owner = self.owner
        if owner.socket is not self or not self.transport:
            return
        self.detach()
        if owner.frame is None:
            return
        # A broken pipe means that the close came first. A bare reset may be a crash.
        if isinstance(error, BrokenPipeError) and self.replies and not self.reader.received:
            owner.send(owner.frame)
            return
        try:
            body = None if error else self.reader.finish()
        except Fault as fault:
            owner.fail(fault)
            return
        if body is None:
            owner.fail(_lost())
        else:
            owner.frame = None
            owner.replied(body)


def _lost() -> Fault:
    return Fault("lost", "the connection closed before the reply was complete")


def allow_sockets(count: int) -> int:
    """Raises this process's limit on open files for so many sockets. Returns how many fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := 2 * count + _OTHER_FILES):  # A socket that is closing may be held.
        with suppress(ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard)
            )
        soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return count if soft < 0 else min(count, soft - _OTHER_FILES)
