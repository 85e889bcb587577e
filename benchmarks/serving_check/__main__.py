"""Times serving_check on the real Paddle server against `floor.py`. Needs `make paddle`, Linux."""

import os
import shlex
import shutil
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.timing import DATA, RUNNER, in_turns, machine, print_ratios

PADDLE = DATA.parent / "paddle"
EXAMPLE = "lib/python3.9/site-packages/paddle_serving_server/env_check/simple_web_service"
ALLOWED_S = 3
ROUNDS = 5


def isolate() -> None:
    """Paddle listens on every interface, so start again where there is only loopback."""
    if sys.argv[1:] != ["--isolated"]:
        rootless = ["--map-root-user"] if os.geteuid() else []
        again = shlex.join([sys.executable, "-m", "benchmarks.serving_check", "--isolated"])
        script = f"ip link set lo up && exec {again}"
        os.execvp("unshare", ["unshare", "--net", *rootless, "sh", "-c", script])


def overhead(home: Path) -> None:
    python = PADDLE / "bin" / "python"
    example = shutil.copytree(PADDLE / EXAMPLE, home / "example")
    check = [RUNNER, "task=serving_check", "service=uci", f"server.python={python}", "device=cpu"]
    commands = {
        "floor": [sys.executable, Path(__file__).with_name("floor.py"), python, example],
        "serving_check": [*check, f"outputs={home / 'outputs'}"],
    }
    timings = in_turns(commands, rounds=ROUNDS, scratch=home / "outputs")
    print_ratios(f"The uci pipeline, median of {ROUNDS} ({machine()})", timings, baseline="floor")
    added = timings["serving_check"].seconds - timings["floor"].seconds
    print(f"serving_check adds {added:.2f} s; at most {ALLOWED_S} s is allowed")


def delay_after_exit(home: Path) -> float:
    """Seconds from a server's exit to the runner's."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (home / "feed.jsonl").write_text('{"x": 1}\n')
    settings = [f"endpoints=feed+http://127.0.0.1:{port}/m", "data.in=feed.jsonl"]
    settings += ["truth.skip=true", "server.command=sh -c 'sleep 1; touch exited; exit 1'"]
    ended = subprocess.run([RUNNER, "task=serving_check", *settings], cwd=home, capture_output=True)
    if ended.returncode != 1:
        raise SystemExit(ended.stderr.decode())
    return time.time() - (home / "exited").stat().st_mtime


def main() -> None:
    isolate()
    shutil.rmtree(home := DATA / "serving_check", ignore_errors=True)
    overhead(home)
    delay = statistics.median(delay_after_exit(home) for _ in range(ROUNDS))
    print(f"When the server exits, the runner has failed and exited {delay:.2f} s later")
    shutil.rmtree(home)


if __name__ == "__main__":
    main()
