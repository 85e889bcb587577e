"""One request at a time, for callers that can wait: checks, readiness and metadata."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Self

import uvloop
from google.protobuf.message import DecodeError

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.model import Outputs, Sample
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.target import Target
from runner_tasks.serving.transports import Connection, Transport


class Client:
    """Its event loop has a thread of its own, so that Ctrl-C always lands in the caller."""

    def __init__(self, timeout: float, watch: Callable[[], None] = lambda: None) -> None:
        """`watch` is called ten times a second during a wait, and may raise to end it."""
        self._timeout, self._watch = timeout, watch
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._lines: dict[str, _Line] = {}

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def predict(self, target: Target, batch: Sequence[Sample], start: int = 0) -> Outputs:
        """Raises Fault unless every output comes back with a row for each sample."""
        body = self.exchange(target, target.encode(batch, start))
        return read_reply(target.scheme.decode, body, len(batch), target.model)

    def described(self, target: Target) -> Target:
        """The target, typed by its server's metadata if it has any to give."""
        if (metadata := target.scheme.metadata) is None:
            return target
        try:
            declared = metadata.decode(self.exchange(target, metadata.encode(target.model)))
        except (Fault, ValueError, DecodeError):
            return target  # If the server is at fault, the first prediction will say so.
        return target.typed_by(declared)

    def exchange(self, target: Target, request: Request) -> bytes:
        if str(target) not in self._lines:
            self._lines[str(target)] = _Line(target.transport())
        call = self._lines[str(target)].call(request, self._timeout)
        reply = asyncio.run_coroutine_threadsafe(call, self._loop)
        while not futures.wait([reply], timeout=0.1).done:
            self._watch()
        return reply.result()

    async def _close(self) -> None:
        pending = asyncio.all_tasks() - {asyncio.current_task()}
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        for line in self._lines.values():
            line.close()


class _Line:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._answers: asyncio.Queue[bytes | Fault] = asyncio.Queue()
        put = self._answers.put_nowait
        self._connection: Connection = transport.connection(put, put)

    async def call(self, request: Request, timeout: float) -> bytes:
        self._connection.send(self._transport.frame(request))
        try:
            answer = await asyncio.wait_for(self._answers.get(), timeout)
        except TimeoutError:
            self._connection.abandon()
            while not self._answers.empty():  # It came at the last moment; it isn't the next one's.
                self._answers.get_nowait()
            raise Fault("timeout", f"no reply within {timeout:g} s") from None
        if isinstance(answer, Fault):
            raise answer
        return answer

    def close(self) -> None:
        self._connection.abandon()
