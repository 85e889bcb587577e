"""Times serving_check on the real Paddle server against `floor.py`, and counts its verdicts.

Needs Linux and `make paddle mlserver llama web`.
"""

import argparse
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.network import isolate
from benchmarks.serving_check import verdicts
from benchmarks.timing import DATA, in_turns, machine, print_ratios
from tests.support import RUNNER

PADDLE = DATA.parent / "paddle"
EXAMPLE = "lib/python3.9/site-packages/paddle_serving_server/env_check/simple_web_service"
ALLOWED_S = 3


def overhead(home: Path, rounds: int) -> None:
    python = PADDLE / "bin" / "python"
    example = shutil.copytree(PADDLE / EXAMPLE, home / "example")
    check = [RUNNER, "task=serving_check", "service=uci", f"server.python={python}", "device=cpu"]
    check.append(f"outputs={home / 'outputs'}")
    commands = {
        "floor": [sys.executable, Path(__file__).with_name("floor.py"), python, example],
        "concurrency=1": [*check, "concurrency=1"],
        "serving_check": check,
    }
    timings = in_turns(commands, rounds=rounds, scratch=home / "outputs")
    print_ratios(f"The uci pipeline, median of {rounds} ({machine()})", timings, baseline="floor")
    floor, one_at_a_time, whole = (timing.seconds for timing in timings.values())
    print(f"The task adds {one_at_a_time - floor:.2f} s; at most {ALLOWED_S} s is allowed")
    print(f"Its concurrent check adds {whole - one_at_a_time:.2f} s; the same is allowed")
    delay = statistics.median(delay_after_exit(home) for _ in range(rounds))
    print(f"When the server exits, the runner has failed and exited {delay:.2f} s later")


def delay_after_exit(home: Path) -> float:
    """Returns the seconds from a server's exit to the runner's."""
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
    parser, parts = argparse.ArgumentParser(description=__doc__), ["overhead", *verdicts.PARTS]
    parser.add_argument("--work", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=5, help="of the timings")
    parser.add_argument("--runs", type=int, default=20, help="of each count")
    options = parser.parse_args()
    isolate("benchmarks.serving_check")
    for name in options.work:
        with tempfile.TemporaryDirectory() as scratch:
            if name == "overhead":
                overhead(Path(scratch), options.rounds)
            else:
                verdicts.PARTS[name](Path(scratch), options.runs)


if __name__ == "__main__":
    main()
