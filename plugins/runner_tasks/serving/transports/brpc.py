"""brpc's `baidu_std` framing: `PRPC`, two sizes, a protobuf of metadata, the payload."""

import struct

from google.protobuf.message import DecodeError

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import MAX_REPLY_BYTES, Fault, too_large
from runner_tasks.serving.protos import load_messages
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.transports.body import inflate
from runner_tasks.serving.transports.tcp import Reader, TcpTransport

_HEADER = struct.Struct(">4sII")
_Meta = load_messages("brpc")["Meta"]
# A socket carries one request at a time and is dropped after a time-out, so one id serves all.
CORRELATION_ID = 1
_GZIP, _ZLIB = 2, 3


class Brpc(TcpTransport):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint, BrpcReader)

    def frame(self, request: Request) -> bytes:
        service, _, method = request.route.strip("/").rpartition("/")
        call = {"service": service, "method": method}
        meta: bytes = _Meta(request=call, correlation_id=CORRELATION_ID).SerializeToString()
        body = request.body or b""
        return _HEADER.pack(b"PRPC", len(meta) + len(body), len(meta)) + meta + body


class BrpcReader(Reader):
    def __init__(self, correlation_id: int = CORRELATION_ID) -> None:
        self.reusable = True
        self.received = 0
        self._id = correlation_id
        self._buffer = bytearray()

    def feed(self, data: bytes) -> bytes | None:
        buffer = self._buffer
        buffer += data
        self.received = len(buffer)
        if self.received < _HEADER.size:
            return None
        magic, size, meta_size = _HEADER.unpack_from(buffer)
        end = _HEADER.size + size
        if magic != b"PRPC" or meta_size > size or self.received > end:
            raise self._broken(f"not a brpc reply: {bytes(buffer[:60])!r}")
        if size > MAX_REPLY_BYTES:
            self.reusable = False
            raise too_large()
        if self.received < end:
            return None
        frame, start = bytes(buffer), _HEADER.size + meta_size
        buffer.clear()
        self.received = 0
        try:
            meta = _Meta.FromString(frame[_HEADER.size : start])
        except DecodeError as error:
            raise self._broken("the brpc metadata is unreadable") from error
        if meta.response.error_code:
            result = meta.response
            raise Fault("status", f"brpc error {result.error_code}: {result.error_text}")
        if meta.correlation_id != self._id:
            raise self._broken("the brpc reply answers another request")
        if meta.compress_type not in (0, _GZIP, _ZLIB):
            raise self._broken("the brpc reply is compressed with neither gzip nor zlib")
        payload = frame[start : end - meta.attachment_size]
        return inflate(payload) if meta.compress_type else payload

    def _broken(self, message: str) -> Fault:
        self.reusable = False
        return Fault("malformed", message)
