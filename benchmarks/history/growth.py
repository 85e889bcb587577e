"""What commands cost in a root with 100,000 runs, beside a root with one."""

import json
import os
import random
import shutil
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.timing import DATA, in_turns, machine, measure, print_ratios
from tests.support import RUNNER

RUNS = 100_000
SEARCH = ["--where", "optim.lr<0.1", "--sort", "loss", "-n", "20"]


def grown_project() -> Path:
    """Returns a folder with the roots `empty` and `full`, whose index is kept there too."""
    (project := DATA / "history/growth").mkdir(parents=True, exist_ok=True)
    os.environ["XDG_CACHE_HOME"] = str(project / "cache")
    with chdir(project):
        if not Path("whole").exists():
            _generate()
    return project


def time_growth(rounds: int) -> None:
    with chdir(grown_project()):
        for title, words in {
            "ls -n 20": ["ls", "-n", "20", "--outputs={}"],
            "ls --where --sort -n 20": ["ls", *SEARCH, "--outputs={}"],
            "A pipeline with nothing to do": ["flow.yaml", "outputs={}"],
            "A trivial run": ["name=train", "outputs={}", "--", "true"],
        }.items():
            commands = {r: [RUNNER, *(w.format(r) for w in words)] for r in ("empty", "full")}
            in_turns(commands, rounds=1)
            if rounds:
                timings = in_turns(commands, rounds=rounds)
                print_ratios(f"{title}; {machine()}", timings, baseline="empty")


def _generate() -> None:
    """Makes the runs from a real step's, each with other settings and metrics."""
    Path("flow.yaml").write_text("steps: {train: {command: 'true', name: train}}")
    for root in ("empty", "full"):
        shutil.rmtree(root, ignore_errors=True)
    measure([RUNNER, "flow.yaml", "outputs=empty"])
    record, key = (
        json.loads(Path(f"empty/train/v0001/{n}").read_text()) for n in ("run.json", ".step.json")
    )
    draw, start = random.Random(0), datetime.now(UTC) - timedelta(minutes=RUNS + 1)
    for number in range(1, RUNS + 1):
        settings = {f"group{n % 5}.key{n}": n for n in range(40)} | {"optim.lr": draw.random()}
        fields = {
            "id": draw.randbytes(16).hex(),
            "settings": settings,
            "metrics": {name: draw.random() for name in ("loss", "accuracy", "val.loss")},
            **dict.fromkeys(["started", "ended"], str(start + timedelta(minutes=number))),
        }
        (run := Path(f"full/train/v{number:04}")).mkdir(parents=True)
        (run / "run.json").write_text(json.dumps(record | fields, indent=2))
        other = {"arguments": str(number), "settings": {"optim.lr": str(number)}}
        (run / ".step.json").write_text(json.dumps(key | other))
    Path("empty/train/v0001/run.json").write_text(json.dumps(record | fields))
    Path("whole").touch()
