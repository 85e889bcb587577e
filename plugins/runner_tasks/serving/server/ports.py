"""Who listens on a port."""

import socket
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from runner_tasks.serving.endpoint import Endpoint


@dataclass(frozen=True)
class Listener:
    """One listening socket, however many processes have inherited it."""

    address: str
    port: int
    pid: int | None

    @property
    def owner(self) -> str:
        with suppress(psutil.Error):
            if self.pid is not None:
                return f"{psutil.Process(self.pid).name()} (pid {self.pid})"
        return "a process that this user can't see"


def listeners(ports: Collection[int]) -> list[Listener]:
    try:
        found = [(one, one.pid) for one in psutil.net_connections("tcp")]
    except psutil.AccessDenied:
        return _visible_listeners(ports)
    return [
        Listener(one.laddr.ip, one.laddr.port, pid)
        for one, pid in found
        if one.status == psutil.CONN_LISTEN and one.laddr and one.laddr.port in ports
    ]


def _visible_listeners(ports: Collection[int]) -> list[Listener]:
    """Returns this user's listening sockets, which are all that macOS shows."""
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            for one in process.net_connections("tcp"):
                if one.status == psutil.CONN_LISTEN and one.laddr.port in ports:
                    # An inherited socket keeps its descriptor's number.
                    found[one.laddr, one.fd] = Listener(one.laddr.ip, one.laddr.port, process.pid)
    return list(found.values())


def port_holders(endpoints: Iterable[Endpoint]) -> list[str]:
    """Returns a line for each owner of a port that is not free."""
    hosts = {endpoint.port: endpoint.host for endpoint in endpoints}
    found = listeners(hosts)
    # Docker's forwarding and other users' sockets may not be listed, but they answer.
    unlisted = hosts.keys() - {one.port for one in found}
    found += [Listener(hosts[port], port, None) for port in unlisted if _answers(hosts[port], port)]
    return sorted({f"port {one.port} is held by {one.owner}" for one in found})


def ownership_problems(found: Collection[Listener], port: int, pids: Collection[int]) -> list[str]:
    """Returns what is wrong with a port's listeners, which must all be the server's."""
    here = [one for one in found if one.port == port]
    if not here:
        return [f"none of the server's processes listens on port {port}"]
    return [
        f"port {port} is held by {one.owner}, which is not part of the server"
        for one in here
        if one.pid not in pids
    ]


def is_this_machine(host: str) -> bool:
    with suppress(OSError):
        for family, kind, _, _, address in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM):
            with suppress(OSError), socket.socket(family, kind) as probe:
                probe.bind(address)
                return True
    return False


def is_same_host(one: str, other: str) -> bool:
    """Says whether two names have an address in common. `0.0.0.0` is reached as the loopback."""

    def addresses(host: str) -> set[object]:
        with suppress(OSError):
            found = {address[0] for *_, address in socket.getaddrinfo(host, 0)}
            return {"loopback"} if found & {"127.0.0.1", "::1", "0.0.0.0", "::"} else {*found}
        return {host}

    return bool(addresses(one) & addresses(other))


def _answers(host: str, port: int) -> bool:
    try:
        with socket.create_connection((host, port), timeout=1) as probe:
            # With nobody listening, a socket that is given that very port connects to itself.
            return bool(probe.getsockname() != probe.getpeername())
    except OSError:
        return False
