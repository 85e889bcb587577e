"""Drives a transport against a server that a test has scripted."""

import asyncio
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager

import uvloop

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.scheme import Request
from runner_tasks.serving.transports import transport_to


def call(kind, port, bodies, headers=None, pause=0, route="/test.Service/method"):
    """Sends the bodies in turn over one connection. Gives each one's reply or fault."""

    async def calls():
        endpoint = Endpoint.parse(f"test+{kind}://127.0.0.1:{port}")
        transport, answers = transport_to(endpoint, kind, headers or {}), asyncio.Queue()
        connection = transport.connection(answers.put_nowait, answers.put_nowait)
        got = []
        for body in bodies:
            connection.send(transport.frame(Request(route, body)))
            assert answers.empty()
            got.append(await asyncio.wait_for(answers.get(), 30))
            await asyncio.sleep(pause)
        connection.abandon()
        await asyncio.sleep(0.01)
        assert answers.empty()
        return got

    return uvloop.run(calls())


def kinds(answers):
    return [answer.kind if isinstance(answer, Fault) else answer for answer in answers]


@contextmanager
def listening(converse):
    """Calls `converse(socket, file)` for each connection. Yields the port."""

    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True
        rbufsize = 0

        def handle(self):
            converse(self.connection, self.rfile)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def http_bodies(connection, file):
    """The body of each request that comes."""
    while head := b"".join(iter(lambda: file.readline().strip(), b"")):
        size = int(head.lower().partition(b"content-length: ")[2] or 0)
        yield connection.recv(size, socket.MSG_WAITALL)


def reset(connection, file):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    file.close()
    connection.close()


@contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def cut(data, generator):
    """The bytes in pieces of random sizes."""
    while data:
        size = generator.choice([1, 2, 9, 40, len(data)])
        yield data[:size]
        data = data[size:]
