import json
import shlex
import socket
import sys
from pathlib import Path

import pytest

from tests.support.serving.verdicts import ROWS


@pytest.fixture
def files(tmp_path):
    """The settings for five samples and their truth, y = 2x + 1, sent one request at a time."""
    feed, truth = tmp_path / "feed.jsonl", tmp_path / "truth.jsonl"
    feed.write_text("".join(json.dumps({"x": row}) + "\n" for row in ROWS))
    truth.write_text("".join(json.dumps({"y": [2 * x + 1 for x in row]}) + "\n" for row in ROWS))
    return {"data.in": feed, "truth.file": truth, "concurrency": 1}


@pytest.fixture
def check(run_task, files):
    return lambda settings: run_task("serving_check", files | settings)


@pytest.fixture
def port():
    """Bound but not listening, so that no other test is given it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def own(tmp_path, port):
    """The settings that start `flawed_server.py` with these flaws, in a folder of its own."""
    (folder := tmp_path / "server").mkdir()
    script = Path(__file__).with_name("flawed_server.py")
    return lambda *flaws: {
        "endpoints": f"feed+http://127.0.0.1:{port}/model",
        "server.command": shlex.join([sys.executable, "-S", str(script), str(port), *flaws]),
        "server.dir": folder,
    }
