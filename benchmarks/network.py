"""Keeps a benchmark and its peers off every network but loopback. Linux only."""

import os
import shlex
import sys


def isolate(module: str) -> None:
    """Starts the benchmark again where there is only loopback, as real servers need."""
    if not os.environ.get("BENCHMARK_ISOLATED"):
        rootless = ["--map-root-user"] if os.geteuid() else []
        script = (
            f"ip link set lo up && exec {shlex.join([sys.executable, '-m', module, *sys.argv[1:]])}"
        )
        os.environ["BENCHMARK_ISOLATED"] = "1"
        os.execvp("unshare", ["unshare", "--net", *rootless, "sh", "-c", script])
