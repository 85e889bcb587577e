"""Takes a port on loopback, and serves the page there."""

import errno
import gc
import socket
from pathlib import Path

from runner.errors import Refused

FIRST_PORT = 8642
_PORTS_TRIED = 100


def listen(port: int | None) -> socket.socket:
    """Takes that port, or else the first free one from `FIRST_PORT`. With 0, the system chooses."""
    if port and port > 65535:
        raise Refused(f"there is no port {port}; give --port one from 1024 to 65535")
    for each in range(FIRST_PORT, FIRST_PORT + _PORTS_TRIED) if port is None else [port]:
        try:
            listener = socket.create_server(("127.0.0.1", each))
        except OSError as error:
            reason = "it is taken" if error.errno == errno.EADDRINUSE else "it isn't allowed"
        else:
            # Connections inherit it. Without it, a body waits 40 ms behind its headers.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise Refused(f"can't listen on port {each}, since {reason}; choose another with --port")


def serve(listener: socket.socket, outputs: Path, token: str) -> None:
    """Answers until a signal comes."""
    # Loaded once the address is out: a browser's first request waits in the socket meanwhile.
    import uvicorn

    from runner.ui.routes import application

    gc.set_threshold(200_000)  # A large table makes that many tuples, and no cycles.
    config = uvicorn.Config(
        application(outputs, token),
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listener])
