import asyncio
import gzip
import random
import threading
import zlib
from itertools import islice

import pytest
import uvloop

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.transports import body as body_module
from runner_tasks.serving.transports import http, transport_to
from runner_tasks.serving.transports.http import HttpReader
from tests.support.serving.calls import (
    call,
    closed_port,
    cut,
    http_bodies,
    kinds,
    listening,
    reset,
)

BODIES = [f"request {number}".encode() for number in range(30)]


def sized(body, first=b"HTTP/1.1 200 OK", more=b""):
    return b"%s\r\n%sContent-Length: %d\r\n\r\n%s" % (first, more, len(body), body)


def chunked(body):
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:3], body[3:], b""))
    return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks


KEEPING = {
    "sized": sized,
    "chunked": chunked,
    "after a 100": lambda body: b"HTTP/1.1 100 Continue\r\n\r\n" + sized(body),
    "HTTP/1.0 kept alive": lambda b: sized(b, b"HTTP/1.0 200 OK", b"Connection: keep-alive\r\n"),
}
CLOSING = {
    "HTTP/1.0": lambda body: sized(body, b"HTTP/1.0 200 OK"),
    "ended by the close": lambda body: b"HTTP/1.0 200 OK\r\n\r\n" + body,
    "announced": lambda body: sized(body, more=b"Connection: close\r\n"),
    "unannounced": sized,
}


@pytest.mark.parametrize("style", KEEPING)
def test_a_server_that_keeps_alive_gets_one_connection(style):
    connections = []

    def echo(connection, file):
        connections.append(connection)
        for body in http_bodies(connection, file):
            connection.sendall(KEEPING[style](body))

    with listening(echo) as port:
        assert call("http", port, BODIES) == BODIES
    assert len(connections) == 1


@pytest.mark.parametrize("style", CLOSING)
def test_a_server_that_closes_after_each_reply_gets_each_request_once(style):
    seen = []

    def echo(connection, file):
        seen.append(body := next(http_bodies(connection, file)))
        connection.sendall(CLOSING[style](body))

    with listening(echo) as port:
        assert call("http", port, BODIES) == BODIES
    assert seen == BODIES


def test_a_request_that_came_after_the_server_had_closed_is_sent_again():
    seen, closed = [], threading.Semaphore(0)

    def answer_twice(connection, file):
        for body in islice(http_bodies(connection, file), 2):
            seen.append(body)
            connection.sendall(sized(body))
        file.close()
        connection.close()
        closed.release()

    async def calls(port):
        endpoint, answers = Endpoint.parse(f"test+http://127.0.0.1:{port}"), asyncio.Queue()

        def replied(body):
            answers.put_nowait(body)
            if body == b"b":
                closed.acquire()  # The event loop has not seen the close when the next one goes.
            if body != b"c":
                connection.send(transport.frame(Request("/", bytes([body[0] + 1]))))

        transport = transport_to(endpoint, "http", {})
        connection = transport.connection(replied, answers.put_nowait)
        connection.send(transport.frame(Request("/", b"a")))
        got = [await answers.get() for _ in range(3)]
        connection.abandon()
        return got

    with listening(answer_twice) as port:
        assert uvloop.run(calls(port)) == seen == [b"a", b"b", b"c"]


def test_a_reset_on_a_connections_second_request_is_counted_and_not_sent_again():
    seen = []

    def crash_on_b(connection, file):
        for body in http_bodies(connection, file):
            seen.append(body)
            if body == b"b":
                return reset(connection, file)
            connection.sendall(sized(body))
        return None

    with listening(crash_on_b) as port:
        assert kinds(call("http", port, [b"a", b"b", b"c"])) == [b"a", "lost", b"c"]
    assert seen == [b"a", b"b", b"c"]


@pytest.mark.parametrize("ending", ["close", "reset", "half a body", "half the chunks"])
def test_a_request_that_was_read_and_not_answered_is_lost_and_never_sent_again(ending):
    seen = []

    def drop_one(connection, file):
        for body in http_bodies(connection, file):
            seen.append(body)
            if body == BODIES[3]:
                halves = {"half a body": sized(body)[:-2], "half the chunks": chunked(body)[:-5]}
                connection.sendall(halves.get(ending, b""))
                return reset(connection, file) if ending == "reset" else None
            connection.sendall(sized(body))
        return None

    with listening(drop_one) as port:
        assert kinds(call("http", port, BODIES[:5])) == [*BODIES[:3], "lost", BODIES[4]]
    assert seen == BODIES[:5]


def test_a_farewell_between_requests_is_not_taken_for_a_reply():
    reader = HttpReader()
    reader.feed_idle(sized(b"", b"HTTP/1.1 408 Request Timeout"))
    assert not reader.reusable


def test_an_error_status_brings_the_servers_words_and_keeps_the_connection():
    reader = HttpReader()
    for _ in range(2):
        with pytest.raises(Fault, match="HTTP 503: too busy") as raised:
            reader.feed(sized(b"too busy", b"HTTP/1.1 503 Unavailable"))
        assert raised.value.kind == "status"
    assert reader.reusable


@pytest.mark.parametrize("data", [b"SSH-2.0-OpenSSH\r\n", sized(b"one") + sized(b"two")])
def test_what_is_not_one_http_reply_is_malformed(data):
    reader = HttpReader()
    assert reader.feed(sized(b"one")) == b"one"
    with pytest.raises(Fault) as raised:
        reader.feed(data)
    assert (raised.value.kind, reader.reusable) == ("malformed", False)


def test_replies_are_found_however_the_bytes_are_cut_and_whatever_came_before():
    generator, reader = random.Random(0), HttpReader()
    for _ in range(2000):
        body = generator.choice([b"body", b"same", b"a\r\n\r\nb", b"longer body", sized(b"body")])
        data = generator.choice(list(KEEPING.values()))(body)
        *early, last = map(reader.feed, cut(data, generator))
        assert (early, last) == ([None] * len(early), body)


def test_a_reply_over_the_limit_is_given_up(monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 1000)
    with pytest.raises(Fault) as raised:
        HttpReader().feed(sized(bytes(5000))[:2000])
    assert raised.value.kind == "too_large"


@pytest.mark.parametrize("kind", ["http", "grpc", "brpc"])
def test_a_closed_port_is_a_fault_of_connecting(kind):
    with closed_port() as port:
        faults = call(kind, port, [b"a", b"b"])
    assert kinds(faults) == ["connect", "connect"]
    assert f"127.0.0.1:{port}" in faults[0].message


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        (b"gzip", gzip.compress),
        (b"GZIP", lambda data: gzip.compress(data[:3]) + gzip.compress(data[3:])),
        (b"deflate", zlib.compress),
    ],
)
def test_a_compressed_reply_is_inflated_however_it_is_cut(encoding, compress):
    generator, reader = random.Random(0), HttpReader()
    for body in BODIES:
        data = sized(compress(body), more=b"Content-Encoding: %s\r\n" % encoding)
        assert [*map(reader.feed, cut(data, generator))][-1] == body
    assert reader.feed(sized(compress(b"unannounced"))) == compress(b"unannounced")


def test_a_gzip_bomb_and_a_cut_one_are_faults(monkeypatch):
    monkeypatch.setattr(body_module, "MAX_REPLY_BYTES", 1000)
    zipped = b"Content-Encoding: gzip\r\n"
    assert HttpReader().feed(sized(gzip.compress(bytes(1000)), more=zipped)) == bytes(1000)
    with pytest.raises(Fault, match="exceeds the limit"):
        HttpReader().feed(sized(gzip.compress(bytes(1001)), more=zipped))
    with pytest.raises(Fault, match="cut short"):
        HttpReader().feed(sized(gzip.compress(b"text")[:-4], more=zipped))
