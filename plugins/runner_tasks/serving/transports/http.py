"""HTTP/1.1 requests, and replies in any of HTTP/1's framings."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from time import monotonic
from types import SimpleNamespace

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import MAX_REPLY_BYTES, Fault, too_large
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.transports.body import TimedBody, inflate
from runner_tasks.serving.transports.tcp import Reader, TcpTransport

MAX_STREAM_BYTES = 64 * 2**20
_MOST_HEADS = 32
_LONGEST_KNOWN = 16_384
_COMPRESSED_STARTS = (b"\x1f\x8b", b"\x78")  # gzip and zlib


class Http(TcpTransport):
    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        super().__init__(endpoint, HttpReader)
        self.keeps_alive = None  # Only in HTTP/1 do some servers close without saying so.
        self.headers = {name.title(): value for name, value in headers.items()}

    def frame(self, request: Request) -> bytes:
        method, headers = "GET", {"Host": self.endpoint.authority}
        if request.body is not None:
            method = "POST"
            headers["Content-Type"] = request.content_type
            headers["Content-Length"] = str(len(request.body))
        lines = [f"{method} {self.endpoint.target(request.route)} HTTP/1.1"]
        lines += [
            f"{name}: {value}"
            for name, value in {**headers, **request.headers, **self.headers}.items()
        ]
        return "\r\n".join([*lines, "", ""]).encode() + (request.body or b"")


class HttpReader(Reader):
    """Finds the replies in the bytes of an HTTP/1 socket.

    It asks the parser for no headers, since a call for each would cost a fifth of the rate. A head
    that the parser has passed before, followed by a body of the length it states, isn't parsed.
    """

    def __init__(self) -> None:
        self.reusable = True
        self.received = 0
        self._status = 0
        self._head = b""
        self._parts: list[bytes] = []
        self._arrivals: list[tuple[int, float]] = []
        """For each packet with some of the body: how many parts there were, and the time."""
        self._body_sizes: dict[bytes, int] = {}
        self.on_body = self._parts.append
        self._parser = HttpResponseParser(self)

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        if self._status:
            raise ValueError("two replies to one request")
        if status >= 200:
            self._status = status
            self.reusable = self._parser.should_keep_alive()

    def feed(self, data: bytes) -> bytes | None:
        if self.received or len(data) > _LONGEST_KNOWN:
            return self._parse(data)
        head, _, body = data.partition(b"\r\n\r\n")
        if self._body_sizes.get(head) == len(body):
            return body
        parsed = self._parse(data)
        if body and parsed == body:
            if len(self._body_sizes) == _MOST_HEADS:
                self._body_sizes.clear()
            self._body_sizes[head] = len(body)
        return parsed

    def _parse(self, data: bytes) -> bytes | None:
        had_body = bool(self._parts)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self.reusable = False
            reason = error.__context__ or error
            raise Fault("malformed", f"not an HTTP reply ({reason}): {data[:60]!r}") from error
        if not had_body and self.received < 2**20:
            self._head += data[: 2**16]
        if self._status:
            return self._take(self._status)
        self.received += len(data)
        if self._parts:
            self._arrivals.append((len(self._parts), monotonic()))
        if self.received > MAX_REPLY_BYTES:
            self.reusable = False
            raise too_large()
        if self.received > MAX_STREAM_BYTES and b"text/event-stream" in self._head:
            self.reusable = False
            raise Fault("too_large", f"the stream did not end within {MAX_STREAM_BYTES >> 20} MiB")
        return None

    def finish(self) -> bytes | None:
        headers = _headers_in(self._head)
        if headers is None or headers.keys() & {b"content-length", b"transfer-encoding"}:
            return None
        return self._take(self._parser.get_status_code())

    def _take(self, status: int) -> bytes:
        body, head = b"".join(self._parts), self._head
        if self._arrivals:
            sizes = list(accumulate(map(len, self._parts)))
            ends = [*(sizes[count - 1] for count, _ in self._arrivals), len(body)]
            body = TimedBody.of(body, ends, [*(time for _, time in self._arrivals), monotonic()])
            self._arrivals.clear()
        self._parts.clear()
        self._status = self.received = 0
        self._head = b""
        if body.startswith(_COMPRESSED_STARTS):
            encoding = (_headers_in(head) or {}).get(b"content-encoding", b"").lower()
            body = inflate(body) if encoding in (b"gzip", b"x-gzip", b"deflate") else body
        if status == 500:
            self.reusable = False  # After an exception, uvicorn closes without saying so.
        if status != 200:
            raise Fault("status", f"HTTP {status}: {body[:1000].decode(errors='replace')}")
        return body


def _headers_in(start: bytes) -> dict[bytes, bytes] | None:
    """Returns the headers at the start of a reply, or None if they are not all there."""
    headers, complete = {}, []
    listener = SimpleNamespace(
        on_header=lambda name, value: headers.update({name.lower(): value}),
        on_headers_complete=lambda: complete.append(True),
    )
    with suppress(HttpParserError):  # `start` may have been cut anywhere in the body.
        HttpResponseParser(listener).feed_data(start)
    return headers if complete else None
