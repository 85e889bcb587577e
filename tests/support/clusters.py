"""A real Ray cluster and a real S3 server, on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests

from tests.support import ROOT
from tests.support.watching import alive, wait_until

RAY = Path(sys.executable).with_name("ray")
WEED = ROOT / "build/seaweedfs/bin/weed"


class Service:
    def __init__(self, command, log, **environment):
        self.log = log
        with log.open("w") as out:
            self.process = psutil.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                cwd=log.parent,
                env=os.environ | environment,
            )

    def wait_for(self, condition):
        def ready():
            assert self.process.poll() is None, self.log.read_text()
            return condition()

        wait_until(ready, 120)

    def kill(self):
        """As when the machine loses power."""
        if self.process.poll() is None:
            family = [self.process, *self.process.children(recursive=True)]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            wait_until(lambda: not alive(family))


class Cluster:
    """A head with one CPU, and a worker node with two and, as Ray is told, a GPU.

    The worker has its own, empty file system at `private`, like a machine's local disk.
    """

    def __init__(self, folder):
        (port,) = free_ports(1)
        self.folder, self.address = folder, f"127.0.0.1:{port}"
        self.private, self.faults = folder / "private", folder / "faults"
        self.private.mkdir()
        self.faults.mkdir()
        self.nodes = []
        self._head = ["--head", "--num-cpus=1", f"--port={port}", "--include-dashboard=false"]
        self._head += ['--system-config={"health_check_period_ms": 500}']

    def start(self):
        self._start_node(self._head)
        self.add_worker()

    def add_worker(self):
        mount = f'mount -t tmpfs tmpfs {self.private} && exec "$@"'
        apart = ["unshare", "--mount", "sh", "-c", mount, "sh"]
        self.worker = self._start_node(
            [f"--address={self.address}", "--num-cpus=2", "--num-gpus=1"], apart
        )

    def _start_node(self, options, prefix=()):
        command = [*prefix, RAY, "start", *options, "--node-ip-address=127.0.0.1"]
        command += ["--object-store-memory=100000000", "--disable-usage-stats", "--block"]
        log = self.folder / f"node{len(self.nodes)}.log"
        node = Service(command, log, TOY_FAULTS=str(self.faults), PYTHONUNBUFFERED="1")
        self.nodes.append(node)
        node.wait_for(lambda: "Ray runtime started" in log.read_text())
        return node


@contextmanager
def s3_server(folder, users):
    """SeaweedFS. `users` gives each one's actions; its secret key is its name and "-s3cr3t"."""
    if not WEED.exists():
        pytest.skip("needs `make seaweedfs`")
    identities = [
        {"name": n, "credentials": [{"accessKey": n, "secretKey": f"{n}-s3cr3t"}], "actions": may}
        for n, may in users.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    parts = [
        f"{p}.port{kind}" for p in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    command = [WEED, "server", "-s3", "-ip=127.0.0.1", f"-dir={folder}", "-s3.config=s3.json"]
    command += [f"-{part}={port}" for part, port in ports.items()]
    command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=100"]
    command += ["-master.telemetry=false", "-master.peers=none"]
    command += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")]
    server, url = Service(command, folder / "weed.log"), f"http://127.0.0.1:{ports['s3.port']}"
    try:
        server.wait_for(lambda: _answers(f"{url}/status"))
        yield url
    finally:
        server.kill()


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def _answers(url):
    with suppress(requests.RequestException):
        return requests.get(url, timeout=5).ok
