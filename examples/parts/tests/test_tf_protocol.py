import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Doubler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["instances"]
        reply = {"predictions": [2 * row["x"] for row in rows]}
        if self.path != "/v1/models/doubler:predict":
            reply = {"error": "no such model"}
        self.send_response(200)
        self.send_header("Content-Length", str(len(body := json.dumps(reply).encode())))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "feed.jsonl").write_text('{"x": 1}\n{"x": 4}\n')
    (tmp_path / "truth.jsonl").write_text('{"predictions": 2}\n{"predictions": 8}\n')
    with ThreadingHTTPServer(("127.0.0.1", 0), Doubler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "endpoints": f"tf+http://127.0.0.1:{server.server_port}/doubler",
            "data.in": tmp_path / "feed.jsonl",
            "truth.file": tmp_path / "truth.jsonl",
        }
        server.shutdown()


def test_serving_check_speaks_it(run_task, settings):
    assert run_task("serving_check", settings).status == "succeeded"


def test_the_workers_of_serving_bench_speak_it(run_task, settings):
    assert run_task("serving_bench", settings | {"duration": 0.3}).status == "succeeded"
