"""How soon a queued run follows the one before it, and what the waiting ones cost."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.timing import machine
from runner import Record
from tests.support import RUNNER

# It notes when its first and its last line ran.
SCRIPT = """import os, sys, time
started = time.time()
while os.path.exists("hold"):
    time.sleep(0.1)
time.sleep(float(sys.argv[1]))
print(started, time.time(), file=open("times", "a"))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiting", type=int, default=100)
    parser.add_argument("--handovers", type=int, default=10, help="how many of them get to run")
    parser.add_argument("--seconds", type=float, default=60, help="how long their cost is watched")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"RUNNER_QUEUE": f"{folder}/queue", "RUNNER_OUTPUTS": f"{folder}/outputs"}
        Path("job.py").write_text(SCRIPT)
        Path("hold").touch()
        runs: list[str] = []
        try:
            runs.extend(runner("--queue", "job.py", "2") for _ in range(options.waiting + 1))
            print(machine())
            measure_waiting(runs[1:], options.seconds)
            for run in reversed(runs[options.handovers + 1 :]):
                runner("stop", run)
            Path("hold").unlink()
            runner("wait")
        finally:
            runner("stop", *runs)
        times = [[*map(float, line.split())] for line in Path("times").read_text().splitlines()]
        gaps = [after[0] - before[1] for before, after in pairwise(times)]
        print(
            f"From one script's last line to the next one's first, over {len(gaps)} handovers: "
            f"{statistics.median(gaps):.2f} s in the median, and {max(gaps):.2f} s at most."
        )


def measure_waiting(runs: list[str], seconds: float) -> None:
    time.sleep(3)  # The first in line loads runner.
    records = list(map(Record.load, runs))
    assert all(record.status == "queued" for record in records)
    processes = [psutil.Process(record.pid) for record in records]
    before = sum(map(cpu_seconds, processes))
    time.sleep(seconds)
    share = (sum(map(cpu_seconds, processes)) - before) / seconds
    resident = sum(each.memory_info().rss for each in processes) / 1e6
    print(f"{len(runs)} waiting runs use {share:.2%} of a core, and {resident:,.0f} MB resident.")


def cpu_seconds(process: psutil.Process) -> float:
    """Returns the scheduler's own count, since clock ticks are too coarse for a sleeper."""
    files = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    counted = sum(int(file.read_text().split()[0]) for file in files) / 1e9
    return counted or float(sum(process.cpu_times()[:2]))


def runner(*words: str) -> str:
    done = subprocess.run(
        [RUNNER, *words], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout.strip()


if __name__ == "__main__":
    main()
