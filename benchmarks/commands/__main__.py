"""How soon the everyday commands answer, beside the start of a bare Hydra app."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import in_turns, machine, measure, print_ratios
from tests.support import RUNNER

RUNS = 5000
BARE = "a bare Hydra app"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        few, many = Path(scratch, "few"), Path(scratch, "many")
        demo = measure([RUNNER, "demo", "--outputs", few])
        copy_record(few / "wds_resize" / "v0001", many / "wds_resize")
        bare = Path(__file__).with_name("bare_hydra.py")
        commands = {
            BARE: [sys.executable, bare, f"hydra.run.dir={scratch}/bare"],
            "runner tasks": [RUNNER, "tasks"],
            "runner ls, after the demo": [RUNNER, "ls", "--outputs", few],
            f"runner ls, {RUNS:,} runs": [RUNNER, "ls", "--outputs", many],
        }
        timings = in_turns(commands, rounds=7)
    assert len(timings[f"runner ls, {RUNS:,} runs"].stdout.splitlines()) == RUNS + 1
    print_ratios(f"Commands; {machine()}", {**timings, "runner demo": demo}, baseline=BARE)


def copy_record(run: Path, parent: Path) -> None:
    for number in range(1, RUNS + 1):
        (copy := parent / f"v{number:04}").mkdir(parents=True)
        shutil.copy(run / "run.json", copy)


if __name__ == "__main__":
    main()
