"""A sweep of 27 points over a real training, in full and with `early_stop`, for several seeds."""

import argparse
import os
import random
import shutil
import tempfile
from pathlib import Path

from benchmarks.timing import machine, measure
from runner import Record
from runner.storage.sweep import Sweep
from tests.support import RUNNER

GRID = {"--lr": [0.001, 0.01, 0.1], "--width": [8, 24, 64], "--decay": [0, 0.0003, 0.003]}
MOST_STEPS = 0.4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rule", choices=["asha", "median"], default="asha")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--values", type=int, default=3, help="of each key; 2 is a quick trial")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    print(f"{options.rule}, jobs={options.jobs}; {machine()}")
    print("seed  its winner's rank  of the steps  of the time")
    met = 0
    for seed in range(options.seeds):
        # The order matters to a rule that goes by the jobs so far, so each seed has its own.
        rng = random.Random(seed)
        grid = [
            f"{flag}={','.join(map(str, rng.sample(values, options.values)))}"
            for flag, values in rng.sample([*GRID.items()], len(GRID))
        ]
        words = [f"jobs={options.jobs}", "train.py", *grid, f"--draw={seed}"]
        full, all_steps = sweep(words)
        cut, steps = sweep([f"early_stop={options.rule}", *words])
        losses = {point.label: point.metrics["loss"].median for point in full.points}
        assert cut.verdict.best is not None and cut.ended and full.ended
        winner = losses[cut.points[cut.verdict.best].label]
        rank = 1 + sum(loss < winner for loss in losses.values())
        took = (cut.ended - cut.started) / (full.ended - full.started)
        met += rank <= 3 and steps <= MOST_STEPS * all_steps
        print(f"{seed:4}  {rank:17}  {steps / all_steps:12.0%}  {took:11.0%}", flush=True)
    print(
        f"One of the best three in {MOST_STEPS:.0%} of the steps: {met} of {options.seeds} seeds."
    )


def sweep(words: list[str]) -> tuple[Sweep, int]:
    """Returns the sweep, and how many steps its jobs took together."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("train.py"), folder)
        os.chdir(folder)
        done = measure([RUNNER, "-m", "outputs=outputs", "objective=min:loss", *words])
        os.chdir("/")
        *runs, path = done.stdout.splitlines()
        return Sweep.load(Path(path)), sum(len(Record.load(run).curve("loss")) for run in runs)


if __name__ == "__main__":
    main()
