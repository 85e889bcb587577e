"""Push and pull against a real S3 server, through a relay that counts requests and can be cut."""

import os
import re
import socket
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import botocore.session
import pytest

from tests.support.clusters import free_ports, s3_server
from tests.support.remotes import runs_in, saved_run
from tests.support.watching import all_text, bytes_in, computed

USERS = {"admin": ["Admin"], "guest": ["Read:team", "List:team"]}


class Relay:
    """Passes bytes on until `allowance` is used up, and then drops every connection."""

    def __init__(self, port):
        self.allowance, self.requests, self._port = float("inf"), [], port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = (
                    self.listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self._port)),
                )
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, target):
        with source, suppress(OSError):
            while (data := source.recv(1 << 16)) and self.allowance > 0:
                self.allowance -= len(data)
                self.requests += re.findall(rb"\A([A-Z]+) /team\S* HTTP/1.1\r\n", data)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory() as folder, s3_server(Path(folder), USERS) as url:
        keys = {"aws_access_key_id": "admin", "aws_secret_access_key": "admin-s3cr3t"}
        client = botocore.session.Session().create_client(
            "s3", "us-east-1", endpoint_url=url, **keys
        )
        client.create_bucket(Bucket="team")
        yield url


@pytest.fixture(autouse=True)
def relay(server, monkeypatch, tmp_path):
    relay = Relay(int(server.rpartition(":")[2]))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
    monkeypatch.setenv("RUNNER_REMOTE", f"s3://team/{tmp_path.name}")
    log_in(monkeypatch, "admin")
    with relay.listener:
        yield relay
        relay.listener.shutdown(socket.SHUT_RDWR)


def log_in(monkeypatch, user):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", user)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{user}-s3cr3t")


def test_runs_travel_and_a_push_with_nothing_new_makes_four_requests(
    cli, relay, tmp_path, monkeypatch
):
    files = {f"é/{n}": os.urandom(n) for n in range(100)} | {"big": os.urandom(20_000_000)}
    run = saved_run(tmp_path / "outputs", "my task/v0001", files, {"last": "big"})
    cli("tag", run.path, "prod")
    assert cli("push").returncode == 0
    relay.requests.clear()
    assert cli("push").returncode == 0
    assert relay.requests == [b"GET"] * 4
    log_in(monkeypatch, "guest")
    pulled = cli("pull", "my task/prod", "--outputs", "b")
    assert bytes_in(tmp_path / "b/my task/prod/files") == bytes_in(run.path / "files"), (
        pulled.stderr
    )
    saved_run(tmp_path / "b", "other/v0001", {"x": b"x"})
    refused = cli("push", "--outputs", "b")
    assert (refused.returncode, "denied access" in refused.stderr) == (1, True)
    assert "s3cr3t" not in refused.stderr + pulled.stderr + all_text(tmp_path / "b")


def test_after_a_cut_connection_no_run_shows_and_the_same_command_finishes(cli, relay, tmp_path):
    run = saved_run(tmp_path / "outputs", "train/v0001", {"big": os.urandom(20_000_000)})
    for words in (["push"], ["pull", "--outputs", "b"]):
        relay.allowance = 12_000_000
        cut = cli(*words)
        assert (cut.returncode, "Traceback" in cut.stderr) == (1, False), cut.stderr
        relay.allowance = float("inf")
        assert not runs_in(tmp_path / "b")
        assert words != ["push"] or "no runs" in cli("ls", "--remote").stderr
        assert cli(*words).returncode == 0
    assert bytes_in(tmp_path / "b/train/v0001/files") == bytes_in(run.path / "files")


def test_a_pipeline_reuses_from_the_bucket_and_computes_when_that_is_down(
    cli, tmp_path, monkeypatch
):
    (tmp_path / "flow.yaml").write_text("steps:\n  a:\n    command: cp flow.yaml {files}")
    assert computed(cli("flow.yaml", "remote=null")) == ["a"]
    cli("push")
    assert computed(cli("flow.yaml", "outputs=b")) == []
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    done = cli("flow.yaml", "outputs=c")
    assert (computed(done), "no answer from the store" in done.stderr) == (["a"], True)
