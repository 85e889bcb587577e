"""The client's side of HTTP/2 (RFC 9113), for one request at a time on a socket.

That limit leaves little of the protocol, and lets a request be framed once and sent many times.
"""

import struct
from collections.abc import Callable, Iterable
from contextlib import suppress

import hpack

from runner_tasks.serving.fault import MAX_REPLY_BYTES, Fault, too_large
from runner_tasks.serving.transports.tcp import NotProcessed, Reader, Write

Headers = dict[bytes, bytes]
Pieces = tuple[bytes, ...]
"""A request's frames, cut where the stream's number goes. The last piece is the body."""

_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _PING, _GOAWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_CONTINUATION = 9
_END_STREAM, _ACK, _END_HEADERS, _PADDED, _PRIORITY = 0x1, 0x1, 0x4, 0x8, 0x20
_TABLE_SIZE, _ENABLE_PUSH, _INITIAL_WINDOW = 1, 2, 4
_FRAME_BYTES, _FIRST_WINDOW, _LARGEST = 16_384, 65_535, 2**31 - 1
_MOST_BLOCKS = 16
_REFUSED_STREAM = 7

_HEAD = struct.Struct(">IBI")  # The length and the type share the first word.
_SETTING = struct.Struct(">HI")


def _start(kind: int, flags: int, size: int) -> bytes:
    """Returns a frame's head without its stream."""
    return size.to_bytes(3) + bytes((kind, flags))


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return _start(kind, flags, len(payload)) + stream.to_bytes(4) + payload


_OURS = {_TABLE_SIZE: 0, _ENABLE_PUSH: 0, _INITIAL_WINDOW: _LARGEST}
_PREFACE = (
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    + _frame(_SETTINGS, 0, 0, b"".join(_SETTING.pack(*setting) for setting in _OURS.items()))
    + _frame(_WINDOW_UPDATE, 0, 0, (_LARGEST - _FIRST_WINDOW).to_bytes(4))
)


def header_block(headers: Iterable[tuple[str, str]]) -> bytes:
    """Encodes headers without the server's table, so that they mean the same on any socket."""
    fields = [hpack.NeverIndexedHeaderTuple(*header) for header in headers]
    return hpack.Encoder().encode(fields, huffman=False)


def pieces_of(block: bytes, body: bytes) -> Pieces:
    pieces, before = [], b""
    for start in range(0, len(block), _FRAME_BYTES):
        part = block[start : start + _FRAME_BYTES]
        flags = _END_HEADERS if start + len(part) == len(block) else 0
        pieces.append(before + _start(_CONTINUATION if start else _HEADERS, flags, len(part)))
        before = part
    if len(body) <= _FRAME_BYTES:
        before += _start(_DATA, _END_STREAM, len(body))
    return (*pieces, before, body)


class Http2Reader(Reader):
    def __init__(self, unwrap: Callable[[Headers, Headers, bytes], bytes]) -> None:
        """`unwrap` takes a reply's headers, trailers and body, and may raise Fault."""
        self.reusable = True
        self.received = 0
        self._unwrap = unwrap
        self._stream, self._waiting, self._has_settings = -1, False, False
        self._window = self._stream_window = self._initial_window = _FIRST_WINDOW
        self._unsent: bytes | memoryview = b""
        self._consumed = 0
        self._partial = self._block = b""
        self._ending = False
        self._blocks: list[Headers] = []
        self._parts: list[bytes] = []
        self._decoder = hpack.Decoder()
        self._decoded: dict[bytes, Headers] = {}

    def opened(self, write: Write) -> Callable[[Pieces], None]:
        self._write = write
        write(_PREFACE)
        return self._send

    def _send(self, pieces: Pieces) -> None:
        self._stream += 2
        self._waiting, self.received = True, 0
        number, size = self._stream.to_bytes(4), len(pieces[-1])
        if size <= _FRAME_BYTES and size <= self._window and size <= self._initial_window:
            self._window -= size
            self._write(number.join(pieces))
            return
        headers = number.join(pieces[:-1])
        self._write(headers[:-5] if size <= _FRAME_BYTES else headers)
        self._unsent, self._stream_window = memoryview(pieces[-1]), self._initial_window
        self._send_more()

    def _send_more(self) -> None:
        frames = []
        while (size := min(len(self._unsent), self._window, self._stream_window, _FRAME_BYTES)) > 0:
            part, self._unsent = bytes(self._unsent[:size]), self._unsent[size:]
            self._window -= size
            self._stream_window -= size
            frames.append(_frame(_DATA, 0 if self._unsent else _END_STREAM, self._stream, part))
        self._write(b"".join(frames))

    def feed_idle(self, data: bytes) -> None:
        with suppress(Fault):
            self.feed(data)

    def feed(self, data: bytes) -> bytes | None:
        self.received += len(data)
        try:
            outcome = self._frames(self._partial + data)
        except (hpack.HPACKError, struct.error, IndexError) as error:
            raise self._broken(f"unreadable HTTP/2 ({error})") from error
        if outcome is None:
            if self.received > MAX_REPLY_BYTES:
                self.reusable = False
                raise too_large()
            return None
        blocks, parts, self._blocks, self._parts = self._blocks, self._parts, [], []
        if self._unsent or self._stream == _LARGEST:
            self.reusable = False
        if isinstance(outcome, Fault):
            raise outcome
        if not blocks:
            raise self._broken("the HTTP/2 reply has no headers")
        return self._unwrap(blocks[0], blocks[-1], b"".join(parts))

    def _frames(self, data: bytes) -> Fault | bool | None:
        """Reads every whole frame. Returns True or a fault if the request has ended."""
        at, outcome = 0, None
        while len(data) - at >= 9:
            word, flags, stream = _HEAD.unpack_from(data, at)
            size, kind = word >> 8, word & 0xFF
            if size > _FRAME_BYTES or not (self._has_settings or kind == _SETTINGS):
                raise self._broken(f"not an HTTP/2 reply: {data[at : at + 60]!r}")
            if at + 9 + size > len(data):
                break
            payload, at = data[at + 9 : at + 9 + size], at + 9 + size
            ended: Fault | bool | None
            if kind in (_DATA, _HEADERS, _CONTINUATION):
                ended = self._content(kind, flags, stream, payload)
            else:
                ended = self._control(kind, flags, stream, payload)
            if ended and self._waiting:
                outcome, self._waiting = ended, False
        self._partial = data[at:]
        return outcome

    def _content(self, kind: int, flags: int, stream: int, payload: bytes) -> bool:
        if stream != self._stream or not self._waiting:
            raise self._broken("the HTTP/2 reply answers another request")
        if kind == _DATA:
            self._consumed += len(payload)
            if self._consumed > _LARGEST // 2:
                self._write(_frame(_WINDOW_UPDATE, 0, 0, self._consumed.to_bytes(4)))
                self._consumed = 0
        if flags & _PADDED:
            payload = payload[1 : len(payload) - payload[0]]
        if kind == _DATA:
            self._parts.append(payload)
            return bool(flags & _END_STREAM)
        if kind == _HEADERS:
            self._block = payload[5:] if flags & _PRIORITY else payload
            self._ending = bool(flags & _END_STREAM)
        elif len(self._block) > self._decoder.max_header_list_size:
            raise self._broken("the HTTP/2 reply's headers are too long")
        else:
            self._block += payload
        if not flags & _END_HEADERS:
            return False
        self._blocks.append(self._decoded.get(self._block) or self._decode(self._block))
        return self._ending

    def _decode(self, block: bytes) -> Headers:
        """Decodes a block, and remembers it for as long as the table of headers stays the same."""
        table = self._decoder.header_table
        before = list(table.dynamic_entries)
        headers: Headers = dict(self._decoder.decode(block, raw=True))
        if before != list(table.dynamic_entries) or len(self._decoded) == _MOST_BLOCKS:
            self._decoded.clear()
        else:
            self._decoded[block] = headers
        return headers

    def _control(self, kind: int, flags: int, stream: int, payload: bytes) -> Fault | None:
        word = int.from_bytes(payload[:4]) & _LARGEST
        if kind == _WINDOW_UPDATE:
            self._window += word * (stream == 0)
            self._stream_window += word * (stream == self._stream)
        elif kind == _SETTINGS and not flags & _ACK:
            window = dict(_SETTING.iter_unpack(payload)).get(_INITIAL_WINDOW, self._initial_window)
            self._stream_window += window - self._initial_window
            self._initial_window, self._has_settings = window, True
            self._write(_frame(_SETTINGS, _ACK, 0))
        elif kind == _PING and not flags & _ACK:
            self._write(_frame(_PING, _ACK, 0, payload))
        elif kind == _RST_STREAM and stream == self._stream:
            self.reusable &= not self._waiting
            if word == _REFUSED_STREAM:
                return NotProcessed("lost", "the server refused the stream, with HTTP/2 error 7")
            return Fault("lost", f"the server reset the request with HTTP/2 error {word}")
        elif kind == _GOAWAY:
            self.reusable = False
            if word < self._stream:
                reason = payload[8:].decode(errors="replace") or "no reason given"
                return NotProcessed("lost", f"the server closed the connection: {reason}")
        if self._unsent and self._waiting:
            self._send_more()
        return None

    def _broken(self, message: str) -> Fault:
        self.reusable = False
        return Fault("malformed", message)
