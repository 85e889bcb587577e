"""What runner adds to a script: start-up, logging, printing, and checking a large sweep."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from benchmarks.timing import DATA, in_turns, machine, measure, print_ratios
from tests.support import RUNNER

APP = """
import hydra

@hydra.main(config_path=".", config_name="config", version_base="1.3")
def main(cfg):
    return cfg.x

main()
"""
LOUD = """
import json, sys, time
from runner import log_metrics

def log(lines: int):
    start = time.perf_counter()
    for step in range(lines):
        log_metrics({"loss": 1 / (step + 1), "accuracy": step / lines}, step=step)
    return {"microseconds": (time.perf_counter() - start) / lines * 1e6}

def shout(megabytes: int):
    block = "".join(f"epoch 3, batch {n:6}: loss 0.123456, lr 0.001000\\n" for n in range(20_000))
    for _ in range(megabytes * 10**6 // len(block)):
        sys.stdout.write(block)
"""


def start_up() -> None:
    Path("app.py").write_text(APP)
    Path("config.yaml").write_text("x: 1\n")
    commands = {"python app.py": [sys.executable, "app.py"], "runner app.py": [RUNNER, "app.py"]}
    print_ratios("A trivial Hydra app", in_turns(commands, rounds=9), baseline="python app.py")


def guest() -> None:
    loop = ["sh", "-c", 'for n in $(seq "$1"); do "$0" -c pass; done', sys.executable]
    commands = {
        "sh, 1": [*loop, "1"],
        "sh, 101": [*loop, "101"],
        "runner, 1": [RUNNER, "--", *loop, "1"],
        "runner, 101": [RUNNER, "--", *loop, "101"],
    }
    bare, many, ours, our_many = (t.seconds for t in in_turns(commands, rounds=5).values())
    print(f"\nA Python process takes {(many - bare) * 10:.1f} ms, and ", end="")
    print(f"{(our_many - ours) * 10:.1f} ms with the guest and the observer")


def logging() -> None:
    Path("loud.py").write_text(LOUD)
    runs = {f"{n:,} lines": measure([RUNNER, "loud.py:log", f"lines={n}"]) for n in (10**5, 10**6)}
    runs["its report"] = measure([RUNNER, "report", "loud_log/latest"])
    print_ratios("log_metrics", runs, baseline="100,000 lines")
    print(measure([RUNNER, "ls", "loud_log", "-n", "1"]).stdout)


def printing() -> None:
    Path("loud.py").write_text(LOUD)
    quiet = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh", RUNNER, "loud.py:shout"]
    runs = {f"{n:,} MB": measure([*quiet, f"megabytes={n}"]) for n in (100, 1000)}
    print_ratios("Printed output", runs, baseline="100 MB")


def checking() -> None:
    (folder := DATA / "thousand").mkdir(parents=True, exist_ok=True)
    for number in range(len(os.listdir(folder)), 1000):  # noqa: PTH208
        Image.new("RGB", (8, 8)).save(folder / f"{number}.png")
    sweep = ["-m", "task=wds_resize", f"data.in={folder}", "image.size=range(8,108)"]
    start = time.perf_counter()
    with subprocess.Popen(
        [RUNNER, *sweep, "image.quality=range(80,90)"],
        stderr=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    ) as process:
        while not Path("outputs/wds_resize/v0001").exists() and process.poll() is None:
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        print(f"\nA sweep of 1,000 points starts its first job after {seconds:.1f} s")
        process.terminate()


PARTS = {each.__name__: each for each in (start_up, guest, logging, printing, checking)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=PARTS, default=PARTS)
    print(machine())
    for name in parser.parse_args().work:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            PARTS[name]()
