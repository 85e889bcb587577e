"""The live page in Chromium: a new point, a huge table, long curves, and the start."""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Page

from benchmarks.history.__main__ import PARTS, generated
from benchmarks.history.growth import RUNS, grown_project
from benchmarks.network import isolate
from benchmarks.timing import machine, measure
from benchmarks.ui.start import time_start
from benchmarks.ui.tabs import new_tab, wait_for_lines
from tests.support import RUNNER
from tests.support.browser import LivePage, chromium

# It writes a point for each line that it is given, in one of two ways.
TRAINING = """
import os, sys
from runner import log_metrics

table = open(os.environ["RUNNER_FILES"] + "/metrics.csv", "w", buffering=1)
print("step,found", file=table)
for step, way in enumerate(open(sys.argv[1])):
    if way.strip() == "logged":
        log_metrics({"logged": step}, step)
    else:
        print(step, step, sep=",", file=table)
"""
_PAINTED_AND_READY = """new Promise(done => new PerformanceObserver(paints => done(Math.max(
    paints.getEntries().at(-1).startTime,
    performance.getEntriesByType("navigation")[0].domContentLoadedEventEnd,
))).observe({type: "paint", buffered: true}))"""


def time_point(browser: Browser, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, LivePage(Path(folder, "outputs")) as site:
        Path(folder, "train.py").write_text(TRAINING)
        os.mkfifo(pipe := Path(folder, "pipe"))
        command = [RUNNER, "train.py", pipe]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, **quiet), pipe.open("w", buffering=1) as orders:
            (tab := new_tab(browser)).goto(site.url("/runs/train/v0001"))
            for way in ("logged", "found"):
                seconds = []
                for count in range(1, rounds + 3):
                    time.sleep(count * 0.37 % 1)  # so that points fall at any phase of the polling
                    start = time.perf_counter()
                    print(way, file=orders)
                    if count > 1:  # One row isn't known to be a log yet.
                        wait_for_lines(tab, way, 1, points=count)
                    seconds.append(time.perf_counter() - start)
                report(f"A new point, {way}", seconds[2:], 3)
            tab.context.close()


def time_table(browser: Browser, rounds: int) -> None:
    outputs = grown_project() / "full"
    measure([RUNNER, "ls", "-n", "1", "--outputs", outputs])  # which builds the index
    with LivePage(outputs) as site:

        def opened(query: str) -> float:
            """Goes by the browser's clock, since it loads Plotly once the table is there."""
            with (tab := new_tab(browser)).context:
                tab.goto(site.url(f"/{query}"))
                assert tab.locator("tbody tr").count() == 50
                return float(tab.evaluate(_PAINTED_AND_READY)) / 1000

        report(f"The table of {RUNS:,} runs", [opened("") for _ in range(1 + rounds)][1:], 1)
        search = "?where=optim.lr<0.1&sort=metrics.loss"
        report("  filtered and sorted", [opened(search) for _ in range(rounds)])


def time_curves(browser: Browser, rounds: int) -> None:
    runs, points = PARTS["overlay"]
    path = "/compare?find=loss" + "".join(f"&run=train/v{n + 1:04}" for n in range(runs))
    with LivePage(generated("overlay")) as site:

        def opened(tab: Page, more: str = "") -> None:
            tab.goto(site.url(path + more))
            wait_for_lines(tab, "loss", runs)

        unread = in_new_tabs(browser, 1, opened, warm_up=False)
        report(f"{runs} curves of {points:,} points", in_new_tabs(browser, rounds, opened), 2)
        report("  smoothed", in_new_tabs(browser, rounds, lambda tab: opened(tab, "&smooth=0.9")))
        report("  before they were read", unread)


def in_new_tabs(
    browser: Browser, rounds: int, act: Callable[[Page], None], warm_up: bool = True
) -> list[float]:
    """Returns the seconds until each is painted, in a browser that has nothing in its cache."""
    seconds = []
    for _ in range(warm_up + rounds):
        tab, start = new_tab(browser), time.perf_counter()
        act(tab)
        tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        seconds.append(time.perf_counter() - start)
        tab.context.close()
    return seconds[warm_up:]


def report(title: str, seconds: list[float], limit: float | None = None) -> None:
    figures = f"{median(seconds):5.2f} s, at most {max(seconds):5.2f} s"
    print(f"{title:32} {figures}{f'; the limit is {limit} s' * bool(limit)}", flush=True)


def main() -> None:
    parts = {"point": time_point, "table": time_table, "curves": time_curves, "start": time_start}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    isolate("benchmarks.ui")
    print(f"Medians of {options.rounds}; {machine()}")
    with chromium() as browser:
        for name in [options.only] if options.only else parts:
            parts[name](browser, options.rounds)


if __name__ == "__main__":
    main()
