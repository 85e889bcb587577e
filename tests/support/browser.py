"""Chromium, and `runner ui` for it to look at."""

import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support import RUNNER


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        # Whatever the browser itself wants from the network, no name resolves.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        # Under Playwright's inspector, V8 would otherwise parse a large script twice.
        flags.append("--js-flags=--no-enable-lazy-source-positions")
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


class LivePage:
    """`runner ui`, on a free port unless it is given one."""

    def __init__(self, outputs, port=0):
        self.outputs = outputs
        command = [RUNNER, "ui", "--outputs", outputs, "--port", str(port)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self.origin, _, self.token = self.process.stdout.readline().strip().partition("/?token=")
        self.port = int(self.origin.rpartition(":")[2])

    def url(self, path="/"):
        return f"{self.origin}{path}{'&' if '?' in path else '?'}token={self.token}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.terminate()
