"""A loader that opens small files as fast as it can, observed and not."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.small_files import small_files
from benchmarks.timing import machine, measure
from runner import Record
from tests.support import RUNNER

LOADER = """
import time
def load(folder: str, files: int, epochs: int):
    times = [time.perf_counter()]
    for _ in range(epochs):
        for number in range(files):
            with open(f"{folder}/{number // 1000}/{number % 1000}", "rb") as file:
                file.read()
        times.append(time.perf_counter())
    return {"first epoch": times[1] - times[0], "all epochs": times[-1] - times[0]}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    keys = [f"folder={small_files(options.files)}", f"files={options.files}"]
    Path("loader.py").write_text(LOADER)
    ratios: dict[str, list[float]] = {}
    memory = []
    for _ in range(options.rounds):
        pair = []
        for observe in ("false", "true"):
            command = [RUNNER, "loader.py:load", *keys, f"epochs={options.epochs}"]
            timing = measure([*command, f"observe={observe}"])
            metrics = Record.load(timing.stdout.strip()).metrics
            pair.append({**metrics, "the whole command": timing.seconds, "MB": timing.total_mb})
        for name in pair[0].keys() - {"MB"}:
            ratios.setdefault(name, []).append(pair[1][name] / pair[0][name])
        memory.append(pair[1]["MB"] - pair[0]["MB"])
    print(f"{options.files:,} files, {options.epochs} epochs; {machine()}")
    seconds = pair[0]["all epochs"] / options.files / options.epochs
    print(f"An open and a read take {seconds * 1e6:.1f} µs")
    for name, each in sorted(ratios.items()):
        spread = f"{min(each):.2f} to {max(each):.2f}"
        print(f"{name}: {statistics.median(each):.3f} times as long ({spread})")
    print(f"All processes together take {statistics.median(memory):.0f} MB more")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
