"""Joins a Ray cluster or starts an instance here, and tells what nodes it has."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import ray

from runner.errors import Failed, Refused


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: int
    gpus: int

    def slots(self, cpus: int, gpus: float) -> int:
        """Returns how many units of this size it can run at once."""
        by_cpus = self.cpus // cpus
        return min(by_cpus, self.gpus * int(1 / gpus)) if gpus else by_cpus


def nodes() -> list[Node]:
    return [
        Node(
            node["NodeID"],
            f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})",
            *(int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU")),
        )
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"]
    ]


def join_cluster() -> bool:
    """Joins the cluster at `RAY_ADDRESS`, and says whether this process is now in a cluster.

    The connection lasts as long as the process, so a sweep's jobs share it.
    """
    if ray.is_initialized():
        return True
    if (address := os.environ.get("RAY_ADDRESS") or "local") == "local":
        return False
    try:
        if (place := urlsplit(f"//{address}")).port:
            # Ray would keep trying for many minutes.
            socket.create_connection((place.hostname, place.port), timeout=10).close()
        _init(address=address)
    except Exception as error:
        raise Refused(f"can't join the Ray cluster at RAY_ADDRESS={address}: {error}") from None
    return True


def start_instance(cpus: int, gpus: int, environment: dict[str, str]) -> None:
    try:
        _init(
            address="local",
            num_cpus=cpus,
            num_gpus=gpus,
            include_dashboard=False,
            runtime_env={"env_vars": environment},
        )
    except Exception as error:
        raise Failed(f"can't start Ray on this machine: {error}") from None


def stop_instance() -> None:
    with _keeping_sigterm():
        ray.shutdown()


def last_line(error: BaseException) -> str:
    """Returns the message of an error that Ray has wrapped in a traceback."""
    return str(error).strip().rpartition("\n")[2]


def _init(**options: Any) -> None:
    # Ray lists a job under its command line, signed URLs and all, and has no option for that.
    # A Ray without this private function only shows the command line again.
    if hasattr(private := sys.modules.get("ray._private.utils"), "get_entrypoint_name"):
        vars(private)["get_entrypoint_name"] = lambda: "runner"
    with _keeping_sigterm():
        try:
            ray.init(logging_level=logging.ERROR, **options)
        except BaseException:
            ray.shutdown()
            raise


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Undoes Ray's SIGTERM handler, whose `sys.exit` would record a stopped run as failed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    ours = signal.getsignal(signal.SIGTERM)
    try:
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, ours)
    except SystemExit as stop:
        if stop.code == signal.SIGTERM:
            signal.raise_signal(signal.SIGTERM)
        raise
