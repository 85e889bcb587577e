"""What RFC 9113 lets a server do, and grpcio's happens not to."""

import random
import socket
from contextlib import suppress
from itertools import count

import hpack
import pytest

from runner_tasks.serving import Model, Request
from runner_tasks.serving.client import Client
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.protocols.general import SCHEMES
from runner_tasks.serving.service import Target
from runner_tasks.serving.transports import http2
from runner_tasks.serving.transports.grpc import message_of
from runner_tasks.serving.transports.http2 import Http2Reader, pieces_of
from runner_tasks.serving.transports.tcp import NotProcessed
from tests.support.serving.calls import call, cut, kinds, listening

DATA, HEADERS, _, RST_STREAM, SETTINGS, _, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(10)
END_STREAM, END_HEADERS, PADDED, PRIORITY = 1, 4, 8, 32


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def reply(encoder, stream, message, status="0"):
    head = encoder.encode({":status": "200", "content-type": "application/grpc"})
    body = b"\0" + len(message).to_bytes(4) + message
    return (
        frame(HEADERS, PADDED | PRIORITY, stream, b"\2" + bytes(5) + head[:1] + bytes(2))
        + frame(CONTINUATION, END_HEADERS, stream, head[1:])
        + frame(DATA, PADDED, stream, b"\3" + body[:2] + bytes(3))
        + frame(0xF0, 0, 0, b"an extension")
        + frame(DATA, 0, stream, body[2:])
        + frame(HEADERS, END_HEADERS | END_STREAM, stream, encoder.encode({"grpc-status": status}))
    )


def connected(settings=b""):
    reader, written = Http2Reader(message_of), bytearray()
    send = reader.opened(written.extend)
    reader.feed_idle(frame(SETTINGS, 0, 0, settings))
    assert written.endswith(frame(SETTINGS, 1, 0))
    written.clear()
    return reader, lambda body=b"body": send(pieces_of(b"block", body)), written


def test_replies_are_found_however_cut_and_though_the_server_keeps_a_table_of_headers():
    generator, encoder = random.Random(0), hpack.Encoder()
    encoder.header_table_size = 150  # So small that an index keeps changing its meaning.
    reader, send, _ = connected()
    for stream in range(1, 1000, 2):
        message, status = generator.randbytes(generator.randrange(50)), generator.choice("00035")
        send()
        *early, last = cut(reply(encoder, stream, message, status), generator)
        assert [reader.feed(part) for part in early] == [None] * len(early)
        if status == "0":
            assert reader.feed(last) == message
        else:
            with pytest.raises(Fault, match={"3": "INVALID_ARGUMENT", "5": "NOT_FOUND"}[status]):
                reader.feed(last)
    assert reader.reusable


def test_no_more_is_sent_than_the_server_has_room_for():
    reader, send, written = connected(b"\0\4" + (4).to_bytes(4))
    send(b"0123456789")
    assert written == frame(HEADERS, END_HEADERS, 1, b"block") + frame(DATA, 0, 1, b"0123")
    written.clear()
    reader.feed(frame(WINDOW_UPDATE, 0, 0, (100).to_bytes(4)))
    reader.feed(frame(WINDOW_UPDATE, 0, 1, (2).to_bytes(4)))
    assert written == frame(DATA, 0, 1, b"45")
    reader.feed(frame(SETTINGS, 0, 0, b"\0\4" + (100).to_bytes(4)))
    assert written.endswith(frame(DATA, END_STREAM, 1, b"6789"))


@pytest.mark.slow
def test_the_server_is_given_room_again_after_a_gibibyte():
    reader, send, written = connected()
    encoder = hpack.Encoder()
    for stream in range(1, 2 * 1025, 2):
        send()
        data = frame(DATA, 0, stream, bytes(16_384))
        for _ in range(64):
            reader.feed(data)
        with suppress(Fault):
            reader.feed(reply(encoder, stream, b""))
    _, found, rest = written.partition(frame(WINDOW_UPDATE, 0, 0, bytes(4))[:9])
    assert found
    assert 2**30 <= int.from_bytes(rest[:4]) < 2**30 + 2**20


def test_a_ping_between_requests_is_answered():
    reader, _, written = connected()
    reader.feed_idle(frame(PING, 0, 0, b"12345678"))
    assert (written, reader.reusable) == (frame(PING, 1, 0, b"12345678"), True)


def test_a_goodbye_says_whether_the_request_was_taken_up():
    reader, send, _ = connected()
    send()
    with pytest.raises(NotProcessed, match="too_many"):
        reader.feed(frame(GOAWAY, 0, 0, bytes(8) + b"too_many"))
    reader, send, _ = connected()
    send()
    assert reader.feed(frame(GOAWAY, 0, 0, (1).to_bytes(4) + bytes(4))) is None
    assert reader.feed(reply(hpack.Encoder(), 1, b"last")) == b"last"
    assert not reader.reusable


def whole(headers, body):
    return frame(HEADERS, END_HEADERS, 1, hpack.Encoder().encode(headers)) + frame(DATA, 1, 1, body)


@pytest.mark.parametrize(
    ("data", "kind", "words"),
    [
        (frame(RST_STREAM, 0, 1, (7).to_bytes(4)), "lost", "error 7"),
        (whole({":status": "502"}, b"Bad Gateway"), "status", "HTTP 502: Bad Gateway"),
        (whole({":status": "200"}, b"<html>"), "malformed", "no status"),
        (whole({"grpc-status": "0"}, b"\1\0\0\0\1x"), "malformed", "decompressed"),
        (whole({"grpc-status": "0"}, b"\0\0\0\0\1x" * 2), "malformed", "one"),
        (whole({"grpc-status": "0"}, b""), "malformed", "one"),
        (reply(hpack.Encoder(), 3, b"x"), "malformed", "another request"),
        (frame(HEADERS, END_HEADERS, 1, b"\xff\x7f"), "malformed", "unreadable"),
        (frame(HEADERS, 0, 1) + frame(CONTINUATION, 0, 1, bytes(16_000)) * 9, "malformed", "long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_reply_is_a_fault_of_its_kind(data, kind, words):
    reader, send, _ = connected()
    send()
    with pytest.raises(Fault, match=words) as raised:
        reader.feed(data)
    assert raised.value.kind == kind


def test_damaged_bytes_raise_nothing_but_faults():
    generator, faults = random.Random(0), 0
    for _ in range(3000):
        data = bytearray(reply(hpack.Encoder(), 1, b"message"))
        for _ in range(generator.randint(1, 3)):
            data[generator.randrange(len(data))] = generator.choice([*range(10), 0x80, 0xFF])
        reader, send, _ = connected()
        send()
        try:
            reader.feed(bytes(data))
        except Fault:
            faults += 1
    assert faults > 1000


def test_a_reply_past_the_limit_is_given_up(monkeypatch):
    monkeypatch.setattr(http2, "MAX_REPLY_BYTES", 1000)
    reader, send, _ = connected()
    send()
    with pytest.raises(Fault, match="exceeds the limit"):
        reader.feed(frame(DATA, 0, 1, bytes(2000)))


@pytest.mark.slow
@pytest.mark.parametrize("refusals", [1, 3, 100])
@pytest.mark.parametrize("refusal", ["REFUSED_STREAM", "GOAWAY"])
def test_a_request_that_was_not_taken_up_is_sent_again_but_not_for_ever(refusal, refusals):
    with refusing(refusal, refusals) as port:
        assert kinds(call("grpc", port, [b"a"])) == ["lost" if refusals == 100 else b"answer"]


@pytest.mark.slow
@pytest.mark.parametrize("refusal", ["REFUSED_STREAM", "GOAWAY"])
def test_the_checks_send_it_again_too(refusal):
    with refusing(refusal, 3) as port, Client(timeout=30) as client:
        target = Target(Endpoint.parse(f"general+grpc://127.0.0.1:{port}"), SCHEMES[1], Model(), {})
        assert client.exchange(target, Request("/test.Service/method", b"a")) == b"answer"


def refusing(refusal, times):
    """Returns a server that declines its first requests, before it has answered any."""
    numbers = count()

    def converse(connection, _):
        connection.recv(24, socket.MSG_WAITALL)
        connection.sendall(frame(SETTINGS, 0, 0) + frame(SETTINGS, 1, 0))
        with suppress(OSError):
            while head := connection.recv(9, socket.MSG_WAITALL):
                if size := int.from_bytes(head[:3]):
                    connection.recv(size, socket.MSG_WAITALL)
                if head[3] != DATA or not head[4] & END_STREAM:
                    continue
                stream = int.from_bytes(head[5:])
                if next(numbers) >= times:
                    headers = {":status": "200", "content-type": "application/grpc"}
                    trailers = hpack.Encoder().encode({"grpc-status": "0"})
                    answer = frame(HEADERS, END_HEADERS, stream, hpack.Encoder().encode(headers))
                    answer += frame(DATA, 0, stream, b"\0\0\0\0\6answer")
                    answer += frame(HEADERS, END_HEADERS | END_STREAM, stream, trailers)
                elif refusal == "GOAWAY":
                    answer = frame(GOAWAY, 0, 0, bytes(8))
                else:
                    answer = frame(RST_STREAM, 0, stream, (7).to_bytes(4))
                connection.sendall(answer)

    return listening(converse)
