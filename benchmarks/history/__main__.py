"""`ls` and `report` on many runs and long curves, beside a script that only parses their files."""

import argparse
import json
import math
import random
import shutil
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.history.growth import time_growth
from benchmarks.timing import DATA, in_turns, machine, print_ratios
from runner.storage.record import Record, write_record
from tests.support import RUNNER

FLOOR = "json.loads alone"
# For each part, its runs and the lines that each has logged.
PARTS = {"many": (5000, 0), "overlay": (20, 100_000), "long": (1, 1_000_000)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*PARTS, "growth"])
    parser.add_argument("--rounds", type=int, default=5, help="0 only generates the runs")
    options = parser.parse_args()
    if options.only in (None, "growth"):
        time_growth(options.rounds)
    for part in PARTS.keys() & [options.only] if options.only else PARTS:
        outputs = generated(part)
        if options.rounds:
            time_part(outputs, *PARTS[part], options.rounds)


def time_part(outputs: Path, runs: int, lines: int, rounds: int) -> None:
    page = outputs / "page.html"
    names = [f"train/v{number + 1:04}" for number in range(runs)] if lines else []
    commands = {
        FLOOR: [sys.executable, Path(__file__).with_name("floor.py"), outputs],
        "runner report": [RUNNER, "report", *names, "--outputs", outputs, "--to", page],
    }
    if not lines:
        search = ["--where", "optim.lr<0.1", "--sort", "loss"]
        commands["runner ls --where --sort"] = [RUNNER, "ls", *search, "--outputs", outputs]
    timings = in_turns(commands, rounds=rounds)
    if lines:
        assert page.read_text().count('class="line"') == 2 * runs
    else:
        assert page.read_text().count("<tr id=") == runs
        assert len(timings["runner ls --where --sort"].stdout.splitlines()) == 1 + runs * 4 // 5
    print_ratios(f"{runs:,} runs of {lines:,} logged lines; {machine()}", timings, baseline=FLOOR)
    print(f"The page has {page.stat().st_size / 1e6:.2f} MB, and {opening(page)}.")


def opening(page: Path) -> str:
    """Returns how long Chromium takes to load and paint the page."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        return "Chromium is missing"
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        tab = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return f"opens in {time.perf_counter() - start:.2f} s"


def generated(part: str) -> Path:
    outputs, (runs, lines) = DATA / "history" / part, PARTS[part]
    if not (outputs / "whole").exists():
        shutil.rmtree(outputs, ignore_errors=True)
        for number in range(1, runs + 1):
            write_run(outputs / "train" / f"v{number:04}", number, lines)
        (outputs / "whole").touch()
    return outputs


def write_run(path: Path, number: int, lines: int) -> None:
    """Writes the record of a training with 43 settings, 4 metrics, a commit and an input."""
    path.mkdir(parents=True)
    draw = random.Random(number)
    changed = {"optim.lr": 0.1 ** (number % 5) / 2, "model": f"resnet{number % 4}", "seed": number}
    source = {"run": "shards/v0001", "path": "/data/outputs/shards/v0001", "status": "succeeded"}
    started = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=number)
    commit = draw.randbytes(20).hex()
    record = Record(
        path=path,
        task="train",
        status="succeeded",
        settings={f"group{n % 5}.key{n}": n for n in range(40)} | changed,
        changed=list(changed),
        metrics={name: draw.random() for name in ("loss", "accuracy", "val.loss", "val.accuracy")},
        inputs={
            "data": {"spec": ["x"], "files": 9, "size": 9, "fingerprint": "", "runs": [source]}
        },
        command=["runner", "train.py", *(f"{key}={value}" for key, value in changed.items())],
        code={"commit": commit, "branch": "main", "dirty": False, "diff": None, "checksum": None},
        versions={f"library{n}": "1.2.3" for n in range(15)},
        curves="metrics.jsonl" if lines else None,
        started=started,
        ended=started + timedelta(minutes=40),
    )
    write_record(record, path / "run.json")
    if lines:
        with (path / "metrics.jsonl").open("w") as file:
            for step in range(lines):
                loss = 2 * math.exp(-step * (4 + number % 7) / lines) + draw.uniform(0.1, 0.2)
                print(json.dumps({"step": step, "loss": loss, "accuracy": 1 - loss / 3}), file=file)


if __name__ == "__main__":
    main()
