"""A web server on loopback that misbehaves to order."""

import gzip
import hashlib
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects = {}
        self.script = defaultdict(list)
        """For each name, what its next GETs meet: a status, ("cut", n), ("stall", n), ("slow", s),
        ("hold", event) or ("replace", n, content), which cuts and then changes the object."""
        self.denied = set()
        self.gets = []
        """The name and first byte asked for, of each."""
        self.headers = lambda handler: {}
        """Gives headers that replace a reply's own."""
        self.redirects = {}
        """For each name, an iterator of the names that it leads to."""
        self.compress = ()
        """The methods whose replies are compressed on the fly."""
        self.etags = self.ranges = self.heads = self.lengths = True

    def url(self, name):
        return f"http://127.0.0.1:{self.server_port}/{name}"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if self.server.heads:
            self.answer(None, body=False)
        else:
            self.send_error(403)

    def do_GET(self):
        script = self.server.script[self.name]
        self.server.gets.append((self.name, self.span[0]))
        with suppress(ConnectionError):
            self.answer(script.pop(0) if script else None, body=True)

    @property
    def name(self):
        return self.path[1:].partition("?")[0]

    @property
    def span(self):
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        return int(first), int(last) + 1 if last else None

    def answer(self, fault, body):
        whole = self.server.objects.get(self.name)
        partial = "Range" in self.headers and self.server.ranges
        if self.command in self.server.compress:
            whole = gzip.compress(whole, mtime=len(self.server.gets))
        if self.name in self.server.redirects:
            self.send_response(302)
            self.send_header("Location", f"/{next(self.server.redirects[self.name])}")
            self.end_headers()
        elif isinstance(fault, int):
            self.send_error(fault)
        elif self.name in self.server.denied or whole is None:
            self.send_error(404 if whole is None else 403)
        elif partial and self.span[0] >= len(whole):
            self.send_error(416)
        else:
            content = self.begin(whole, partial)
            if body:
                self.send(content, *(fault or ["all"]))

    def begin(self, whole, partial):
        content = whole[slice(*self.span)] if partial else whole
        self.send_response(206 if partial else 200)
        if partial:
            first = self.span[0]
            self.send_header(
                "Content-Range", f"bytes {first}-{first + len(content) - 1}/{len(whole)}"
            )
        if self.server.lengths:
            self.send_header("Content-Length", len(content))
        if self.server.etags:
            self.send_header("ETag", f'"{hashlib.md5(whole).hexdigest()}"')
        if self.command in self.server.compress:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        return content

    def send_header(self, name, value):
        if name not in self.server.headers(self):
            super().send_header(name, value)

    def end_headers(self):
        for name, value in self.server.headers(self).items():
            super().send_header(name, value)
        super().end_headers()

    def send(self, content, how, amount=None, replacement=None):
        if how == "replace":
            self.server.objects[self.name] = replacement
        if how == "slow":
            time.sleep(amount)
            amount = None
        if how == "hold":
            amount.wait(120)
            amount = None
        self.wfile.write(content[:amount])
        if how == "stall":
            time.sleep(2)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
