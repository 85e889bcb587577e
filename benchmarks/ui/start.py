"""From the command to the first curve on the screen, beside TensorBoard on the same event files."""

import math
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import requests
from playwright.sync_api import Browser, Page
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from benchmarks.timing import DATA, measure
from benchmarks.ui.tabs import new_tab, wait_for_lines
from tests.support import ROOT, RUNNER
from tests.support.browser import LivePage

TENSORBOARD = ROOT / "build/tensorboard/bin/tensorboard"
RUNS, CURVES, STEPS = 4, 5, 5000
_PORT = 6006  # The benchmark has a network of its own.
_COMPARE_ALL = "['[data-choose-all]', '#chosen a'].map(s => document.querySelector(s).click())"
_HAS_CHART = """new Promise(function look(done) {
    if (document.querySelector("scalar-card line-chart :is(canvas, path)")) done();
    else setTimeout(look, 10, done);
})"""


def time_start(browser: Browser, rounds: int) -> None:
    if not TENSORBOARD.exists():
        raise SystemExit("TensorBoard is missing; run `make build/tensorboard/installed`")
    folder = _generated()
    seconds: dict[str, list[float]] = {"TensorBoard": [], "runner ui": []}
    for _ in range(1 + rounds):  # The first fills the disk's cache and writes bytecode.
        for name, first_curve in zip(seconds, (_tensorboard, _runner), strict=True):
            seconds[name].append(first_curve(new_tab(browser), folder))
    print(f"From the command to the first curve, of {RUNS} runs with {CURVES} × {STEPS:,} points")
    for name, each in seconds.items():
        share = median(each[1:]) / median(seconds["TensorBoard"][1:])
        print(f"  {name:30} {median(each[1:]):5.2f} s, {share:.2f} of TensorBoard's", flush=True)


def _runner(tab: Page, folder: Path) -> float:
    """Opens the printed address, ticks every run in the table, and compares them."""
    start = time.perf_counter()
    with LivePage(folder / "outputs") as site, tab.context:
        tab.goto(site.url())
        tab.evaluate(_COMPARE_ALL)
        wait_for_lines(tab, "train/", RUNS)
        return time.perf_counter() - start


def _tensorboard(tab: Page, folder: Path) -> float:
    """Opens the page as soon as it has a curve, since it would look again only after 30 s."""
    command = [TENSORBOARD, "--logdir", folder / "logs", "--host=127.0.0.1", f"--port={_PORT}"]
    start, address = time.perf_counter(), f"http://127.0.0.1:{_PORT}"
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL, process_group=0) as server,
        tab.context,
    ):
        try:
            while not _has_curves(address):
                assert server.poll() is None and time.perf_counter() < start + 60
                time.sleep(0.05)
            with tab.expect_response("**/timeseries/timeSeries*"):
                tab.goto(address, wait_until="commit")
            tab.evaluate(_HAS_CHART)
            return time.perf_counter() - start
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def _has_curves(address: str) -> bool:
    with suppress(requests.ConnectionError), requests.Session() as session:
        session.trust_env = False
        return "train/" in session.get(f"{address}/data/plugin/timeseries/tags", timeout=60).text
    return False


def _generated() -> Path:
    """Writes event files, and has a run each leave one, as a training under runner would."""
    if not ((folder := DATA / "ui") / "whole").exists():
        shutil.rmtree(folder, ignore_errors=True)
        for number in range(RUNS):
            (file := folder / f"logs/run{number}/events.out.tfevents.1").parent.mkdir(parents=True)
            writer, draw = RecordWriter(str(file)), random.Random(number)
            writer.write(Event(wall_time=1, file_version="brain.Event:2").SerializeToString())
            for step in range(STEPS):
                for curve in range(CURVES):
                    y = math.exp(-step * (2 + number) / STEPS) + draw.uniform(0, 0.1)
                    summary = {"value": [{"tag": f"train/curve{curve}", "simple_value": y}]}
                    event = Event(wall_time=1 + step, step=step, summary=summary)
                    writer.write(event.SerializeToString())
            writer.close()
            measure(
                [RUNNER, "name=train", f"outputs={folder}/outputs", "--", "cp", file, "{files}"]
            )
        (folder / "whole").touch()
    return folder
