"""A chat server that streams fixed tokens: PORT, then the seconds to the first and between them."""

import asyncio
import json
import sys
from typing import Any

import uvloop
from httptools import HttpRequestParser

TOKENS = 16


def _chunk(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def _event(delta: dict[str, Any] | None, finish: str | None = None, **more: Any) -> bytes:
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    return _chunk(json.dumps(head | {"choices": choices} | more))


_START = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_START += _event({"role": "assistant", "content": None})
_TOKEN = _event({"content": " word"})
_USAGE = {"prompt_tokens": 32, "completion_tokens": TOKENS, "total_tokens": 32 + TOKENS}
_END = _event({}, "length") + _event(None, usage=_USAGE) + _chunk("[DONE]") + b"0\r\n\r\n"
_MODELS = b'{"data": [{"id": "mock"}]}'


class _Chat(asyncio.Protocol):
    def __init__(self, first_s: float, gap_s: float) -> None:
        self._first_s, self._gap_s = first_s, gap_s
        self._parser, self._loop = HttpRequestParser(self), asyncio.get_running_loop()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        if self._parser.get_method() == b"GET":
            head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(_MODELS)
            self._transport.write(head + _MODELS)
        else:
            self._transport.write(_START)
            self._loop.call_later(self._first_s, self._send, TOKENS)

    def _send(self, left: int) -> None:
        if not self._transport.is_closing():
            self._transport.write(_TOKEN if left else _END)
            if left:
                self._loop.call_later(self._gap_s * (left > 1), self._send, left - 1)


async def _serve(port: int, first_s: float, gap_s: float) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(
        lambda: _Chat(first_s, gap_s), "127.0.0.1", port, backlog=1024
    )
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])))
