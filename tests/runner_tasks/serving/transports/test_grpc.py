"""Against grpcio's server, which is strict about HTTP/2."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from tests.support.serving.calls import call, kinds, listening

pytestmark = pytest.mark.slow


@contextmanager
def grpcio(method=lambda body, _: body, compression=None, **options):
    options = {"max_receive_message_length": -1, "max_metadata_size": 2**20} | options
    methods = {"method": grpc.unary_unary_rpc_method_handler(method)}
    server = grpc.server(
        ThreadPoolExecutor(2),
        [grpc.method_handlers_generic_handler("test.Service", methods)],
        options=[(f"grpc.{name}", value) for name, value in options.items()],
        compression=compression,
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()


@pytest.mark.parametrize("options", [{}, {"http2.lookahead_bytes": 1024, "http2.bdp_probe": 0}])
def test_messages_of_every_size_come_back_over_one_connection(options):
    generator, peers = random.Random(0), set()
    sizes = [0, 1, 16_378, 16_379, 16_380, 65_530, 65_531, 5_000_000, *[9_000] * 40, 3]
    bodies = [generator.randbytes(size) for size in sizes]

    def echo(body, context):
        peers.add(context.peer())
        return body

    with grpcio(echo, **options) as port:
        assert call("grpc", port, bodies) == bodies
    assert len(peers) == 1


def test_an_error_brings_its_code_and_the_servers_words():
    def refuse(body, context):
        return body or context.abort(grpc.StatusCode.INVALID_ARGUMENT, "100% faux, é")

    with grpcio(refuse) as port:
        fault, reply = call("grpc", port, [b"", b"next"])
        (unknown,) = call("grpc", port, [b"x"], route="/test.Service/other")
    assert (fault.kind, fault.message) == ("status", "gRPC INVALID_ARGUMENT: 100% faux, é")
    assert reply == b"next"
    assert unknown.message.startswith("gRPC UNIMPLEMENTED")


def test_a_request_that_is_refused_half_way_leaves_the_next_one_whole():
    with grpcio(max_receive_message_length=1000) as port:
        fault, reply = call("grpc", port, [bytes(8_000_000), b"next"])
    assert "RESOURCE_EXHAUSTED" in fault.message
    assert reply == b"next"


@pytest.mark.parametrize("value", ["Bearer abc", "x" * 40_000], ids=["short", "long"])
def test_headers_arrive_as_metadata(value):
    def tell(_, context):
        return dict(context.invocation_metadata())["authorization"].encode()

    with grpcio(tell) as port:
        replies = call("grpc", port, [b"", bytes(20_000)], {"Authorization": value})
    assert replies == [value.encode()] * 2


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_reply_is_inflated(compression):
    with grpcio(compression=compression) as port:
        assert call("grpc", port, [bytes(10_000)]) == [bytes(10_000)]


@pytest.mark.parametrize("pause", [0, 0.03])
def test_a_server_that_retires_its_connections_gets_each_request_once(pause):
    seen, peers = [], set()
    bodies = [str(number).encode() for number in range(20 if pause else 200)]

    def echo(body, context):
        seen.append(body)
        peers.add(context.peer())
        time.sleep(0.003)
        return body

    with grpcio(echo, max_connection_age_ms=200, keepalive_time_ms=20) as port:
        assert call("grpc", port, bodies, pause=pause) == bodies
    assert seen == bodies
    assert len(peers) > 1


def test_a_port_that_speaks_http_1_is_named_as_such():
    def refuse(connection, file):
        connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        file.read()

    with listening(refuse) as port:
        faults = call("grpc", port, [b"a"])
    assert kinds(faults) == ["malformed"]
    assert "HTTP/1.1 400" in faults[0].message
