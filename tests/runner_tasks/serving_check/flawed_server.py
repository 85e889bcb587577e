"""A `feed+http` server of y = 2x + 1, with the flaws named after its port.

Each of its processes adds its pid to the file `pids`.
"""

import json
import os
import signal
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

port, flaws = int(sys.argv[1]), sys.argv[2:]
requests = 0


def append(name, line):
    with Path(name).open("a") as file:
        file.write(f"{line}\n")


def fork():
    if pid := os.fork():
        append("pids", pid)
    return pid


def result(feed):
    if "loads_slowly" in flaws and requests <= 3:
        return "the model is loading"
    if "never_loads" in flaws:
        return "no such model"
    if "crashes" in flaws and requests == 3:
        print("Segmentation fault in matmul", file=sys.stderr)
        os._exit(139)
    if "hangs" in flaws and requests == 2:
        append("hanging", "")
        time.sleep(120)
    return {"y": [[2 * x + 1 + ("wrong" in flaws) for x in sample["x"]] for sample in feed]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        global requests
        requests += 1
        feed = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["feed"]
        body = json.dumps({"result": result(feed)})
        if "shows_a_page" in flaws and requests <= 4:
            body = "<h1>Starting</h1>" if requests <= 2 else '{"result": {}}'
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())


def listening():
    server = HTTPServer(("127.0.0.1", port), Handler, bind_and_activate=False)
    server.socket = socket.create_server(("127.0.0.1", port), reuse_port=True)
    return server


append("pids", os.getpid())
if "bad_loader" in flaws:
    sys.exit("ImportError: libssl.so.10: cannot open shared object file")
if "stubborn" in flaws:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "own_log" in flaws:
    Path("log").mkdir(exist_ok=True)
    append("log/serving.INFO", "engine: fast")
print("model loaded;", os.environ.get("NOTE", ""))
if "tells_token" in flaws:
    print("using", os.environ["API_TOKEN"])
if "deaf" in flaws:
    time.sleep(120)
server = listening()
if "workers" in flaws and not (fork() and fork()):
    time.sleep(120)
if "two_listeners" in flaws and not fork():
    listening().serve_forever()
if "parent_exits" in flaws and fork():
    sys.exit(3 if "badly" in flaws else 0)
if "daemon" in flaws:
    os.setsid()
server.serve_forever()
