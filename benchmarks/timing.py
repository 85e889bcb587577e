"""Time whole processes in turns, so that a machine's drift falls on every contender alike."""

import contextlib
import os
import platform
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from runner.machine import usable_cpus

DATA = Path(__file__).resolve().parent.parent / "build" / "bench"
"""Where benchmarks keep the data that they generate."""


Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    """What a command cost. Memory is sampled ten times a second, in MB."""

    seconds: float
    cpu_seconds: float
    largest_mb: float
    """The peak resident size of any one process."""
    total_mb: float
    """The peak of all its processes' resident sizes together; shared pages count in each."""
    stdout: str


def measure(command: Command, *, timeout: float = 1800) -> Timing:
    """Run a command to its end. A failure ends the benchmark with the command's own words."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        ended = threading.Event()
        sizes: list[list[int]] = []
        cpu_before, start = _children_cpu(), time.perf_counter()
        process = psutil.Popen([str(word) for word in command], stdout=stdout, stderr=stderr)
        watcher = threading.Thread(target=_watch, args=(process, ended, sizes, start + timeout))
        watcher.start()
        try:
            status = process.wait()
            seconds = time.perf_counter() - start
        finally:
            ended.set()
            watcher.join()
        stdout.seek(0)
        stderr.seek(0)
        if status:
            line = subprocess.list2cmdline(command)
            raise SystemExit(f"{line} ended with status {status}:\n{stderr.read()[-2000:]}")
        return Timing(
            seconds=seconds,
            cpu_seconds=_children_cpu() - cpu_before,
            largest_mb=max((size for sample in sizes for size in sample), default=0) / 1e6,
            total_mb=max(map(sum, sizes), default=0) / 1e6,
            stdout=stdout.read(),
        )


def in_turns(
    commands: Mapping[str, Command], *, rounds: int = 3, scratch: Path | None = None
) -> dict[str, Timing]:
    """Run each command once a round, and give each one's run of median duration.

    `scratch` is the folder that the commands write to; it is emptied before each of them.
    """
    timings: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            if scratch:
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir(parents=True)
            os.sync()  # nobody pays for the previous contender's unwritten pages
            timings[name].append(measure(command))
    if scratch:
        shutil.rmtree(scratch)
    return {name: _median(runs) for name, runs in timings.items()}


def print_ratios(title: str, timings: Mapping[str, Timing], *, baseline: str) -> None:
    """Print a table in which a speed of 2× means half the baseline's time."""
    width = max(map(len, timings))
    print(f"\n{title}")
    print(f"{'':{width}}  seconds  CPU seconds   speed  largest process  all processes")
    for name, timing in timings.items():
        print(
            f"{name:{width}}  {timing.seconds:7.2f}  {timing.cpu_seconds:11.2f}"
            f"  {timings[baseline].seconds / timing.seconds:5.2f}×"
            f"  {timing.largest_mb:12.0f} MB  {timing.total_mb:10.0f} MB",
            flush=True,
        )


def machine() -> str:
    """A line that says where the figures come from."""
    return f"{usable_cpus()} cores, {platform.machine()}, Python {platform.python_version()}"


def _median(runs: list[Timing]) -> Timing:
    middle = statistics.median_low(run.seconds for run in runs)
    return next(run for run in runs if run.seconds == middle)


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _watch(
    root: psutil.Process, ended: threading.Event, sizes: list[list[int]], deadline: float
) -> None:
    family = [root]
    while not ended.wait(0.1):
        with contextlib.suppress(psutil.Error):
            # Finding children reads the whole process table, so it is done less often.
            if len(sizes) % 5 == 0:
                family = [root, *root.children(recursive=True)]
        sizes.append([_resident(process) for process in family])
        if time.perf_counter() > deadline:
            for process in family:
                with contextlib.suppress(psutil.Error):
                    process.kill()


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
