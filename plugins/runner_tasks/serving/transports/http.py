"""HTTP/1.1 requests, and replies in any of HTTP/1's framings."""

from collections.abc import Mapping
from types import SimpleNamespace

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import MAX_REPLY_BYTES, Fault, too_large
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.transports.tcp import Reader, TcpTransport

_MOST_HEADS = 32
_LONGEST_KNOWN = 16_384


class Http(TcpTransport):
    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        super().__init__(endpoint, HttpReader)
        self.headers = {name.title(): value for name, value in headers.items()}

    def frame(self, request: Request) -> bytes:
        method, headers = "GET", {"Host": self.endpoint.authority}
        if request.body is not None:
            method = "POST"
            headers["Content-Type"] = request.content_type
            headers["Content-Length"] = str(len(request.body))
        lines = [f"{method} {self.endpoint.target(request.route)} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in (headers | self.headers).items()]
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
        if self._status:
            return self._take(self._status)
        self.received += len(data)
        if self.received > MAX_REPLY_BYTES:
            self.reusable = False
            raise too_large()
        if not had_body and self.received < 2**20:
            self._head += data
        return None

    def finish(self) -> bytes | None:
        names, complete = set(), []
        listener = SimpleNamespace(
            on_header=lambda name, _: names.add(name.lower()),
            on_headers_complete=lambda: complete.append(True),
        )
        HttpResponseParser(listener).feed_data(self._head)
        if not complete or names & {b"content-length", b"transfer-encoding"}:
            return None
        return self._take(self._parser.get_status_code())

    def _take(self, status: int) -> bytes:
        body = b"".join(self._parts)
        self._parts.clear()
        self._status = self.received = 0
        self._head = b""
        if status != 200:
            raise Fault("status", f"HTTP {status}: {body[:1000].decode(errors='replace')}")
        return body
