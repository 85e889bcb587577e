"""`runner ui [--port N]`."""

import argparse
import secrets
from contextlib import suppress

from runner.terminal import echo
from runner.ui.server import listen, serve


def main(options: argparse.Namespace) -> int:
    with listen(options.port) as listener, suppress(KeyboardInterrupt):
        port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
        print(f"http://127.0.0.1:{port}/?token={token}", flush=True)
        echo(f"Serving {options.outputs.absolute()} until Ctrl-C.")
        echo(f"From another machine, first: ssh -L {port}:127.0.0.1:{port} THIS_MACHINE")
        serve(listener, options.outputs, token)
    return 0
