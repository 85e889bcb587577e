"""Connections that carry one request at a time and answer through callbacks.

Callbacks, and requests framed beforehand, let one Python process load a server at close to wrk's
rate.
"""

from collections.abc import Mapping

from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.transports.brpc import Brpc
from runner_tasks.serving.transports.grpc import Grpc
from runner_tasks.serving.transports.http import Http
from runner_tasks.serving.transports.tcp import TcpTransport


def transport_to(endpoint: Endpoint, kind: str, headers: Mapping[str, str]) -> TcpTransport:
    """Returns a transport that connects directly, whatever `http_proxy` says."""
    if kind == "brpc":
        return Brpc(endpoint)
    return (Grpc if kind == "grpc" else Http)(endpoint, endpoint.with_login(headers))
