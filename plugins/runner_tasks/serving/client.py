"""A blocking client, for the callers that need no speed: checks, readiness and metadata."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent import futures
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import uvloop
from google.protobuf.message import DecodeError

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import Fault, timed_out
from runner_tasks.serving.scheme import Outputs, Request, Sample
from runner_tasks.serving.service import Target
from runner_tasks.serving.transports import transport_to
from runner_tasks.serving.transports.tcp import TcpConnection

T = TypeVar("T")


class Client:
    """Sends requests from an event loop in its own thread, so that Ctrl-C lands in the caller."""

    def __init__(self, timeout: float, watch: Callable[[], None] = lambda: None) -> None:
        """`watch` is called ten times a second during a wait, and may raise to end it."""
        self._timeout, self._watch = timeout, watch
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._channels: dict[Endpoint, _Channel] = {}

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def predict(self, target: Target, batch: Sequence[Sample], start: int = 0) -> Outputs:
        """Returns each output with a row for each sample, or raises Fault."""
        return target.read(self.exchange(target, target.encode(batch, start)), len(batch))

    def with_metadata(self, target: Target, sample: Sample) -> Target:
        """Returns the target, typed by its server's metadata if it has any to give."""
        if (metadata := target.scheme.metadata) is None:
            return target
        try:
            declared = metadata(target.model, sample, partial(self.exchange, target))
        except (Fault, ValueError, DecodeError):
            return target  # If the server is at fault, the first prediction will say so.
        return target.typed_by(declared)

    def exchange(self, target: Target, request: Request) -> bytes:
        """Returns the body of the reply, or raises Fault."""
        return self.wait(self.call(target, request))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine in the client's event loop, and returns its result."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        while not futures.wait([future], timeout=0.1).done:
            self._watch()
        return future.result()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs a coroutine in the client's event loop, until the client is closed."""
        asyncio.run_coroutine_threadsafe(work, self._loop)

    async def call(self, target: Target, request: Request, among: int = 1) -> bytes:
        """Does what `exchange` does, inside `wait`. One `among` several may queue behind them."""
        if target.endpoint not in self._channels:
            self._channels[target.endpoint] = _channel_to(target)
        try:
            async with asyncio.timeout(among * self._timeout):
                return await self._channels[target.endpoint].call(request)
        except TimeoutError:
            raise timed_out(among * self._timeout, target.scheme.generates) from None

    async def _close(self) -> None:
        pending = asyncio.all_tasks() - {asyncio.current_task()}
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        for channel in self._channels.values():
            await channel.close()


class _Channel(Protocol):
    async def call(self, request: Request) -> bytes: ...

    async def close(self) -> None: ...


def _channel_to(target: Target) -> _Channel:
    if target.scheme.transport != "grpc":
        return _ConnectionPool(target)
    from runner_tasks.serving.transports.grpcio import GrpcioChannel  # slow to import

    return GrpcioChannel(target.endpoint, target.headers)


class _ConnectionPool:
    """Gives each call in flight a connection of its own."""

    def __init__(self, target: Target) -> None:
        self._transport = transport_to(target.endpoint, target.scheme.transport, target.headers)
        self._idle: list[tuple[TcpConnection, asyncio.Queue[bytes | Fault]]] = []

    async def call(self, request: Request) -> bytes:
        if not self._idle:
            answers = asyncio.Queue[bytes | Fault]()
            put = answers.put_nowait
            self._idle.append((self._transport.connection(put, put), answers))
        connection, answers = self._idle.pop()
        connection.send(self._transport.frame(request))
        try:
            answer = await answers.get()
        except asyncio.CancelledError:
            connection.abandon()
            raise
        self._idle.append((connection, answers))
        if isinstance(answer, Fault):
            raise answer
        return answer

    async def close(self) -> None:
        for connection, _ in self._idle:
            connection.abandon()
