"""Connections that carry one request at a time and answer through callbacks.

Both tasks use the same ones. Callbacks, and requests framed beforehand, are what let one Python
process load a server at close to wrk's rate.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.scheme import Request

Replied = Callable[[bytes], None]
Failed = Callable[[Fault], None]


class Connection(Protocol):
    def send(self, frame: Any) -> None:
        """Connects if need be. Exactly one callback follows, and never from inside this call."""

    def abandon(self) -> None:
        """Drops the request in flight without a callback. The next `send` starts afresh."""


class Transport(Protocol):
    """The way to one endpoint. Only `frame` works outside a running event loop."""

    def frame(self, request: Request) -> Any: ...

    def connection(self, replied: Replied, failed: Failed) -> Connection: ...


def transport_to(endpoint: Endpoint, kind: str, headers: Mapping[str, str]) -> Transport:
    """Connects directly, whatever `http_proxy` says: it is the server that is being judged."""
    if endpoint.authorization:
        headers = {"Authorization": endpoint.authorization, **headers}
    if kind == "grpc":
        from runner_tasks.serving.transports.grpc import Grpc

        return Grpc(endpoint, headers)
    if kind == "brpc":
        from runner_tasks.serving.transports.brpc import Brpc

        return Brpc(endpoint)
    from runner_tasks.serving.transports.http import Http

    return Http(endpoint, headers)
