"""Reading a large event file beside TensorBoard's reader, and the cost of following a training."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from benchmarks.timing import DATA, in_turns, machine, print_ratios
from runner import Record
from tests.support import RUNNER
from tests.support.trainings import ENVIRONMENT

TENSORBOARD = """
import sys
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

events = LegacyEventFileLoader(sys.argv[1]).Load()
print(sum(value.simple_value for event in events for value in event.summary.value))
"""
READER = """
import sys
from pathlib import Path
from runner.curves.readers.events import EventFile

reader, stream = EventFile(Path(sys.argv[1])), open(sys.argv[1], "rb")
blocks = iter(lambda: stream.read(1 << 18), b"")
print(sum(value for block in blocks for _, _, value in reader.feed(block)))
"""
TRAINING = """
import itertools, os, time
from tensorboardX import SummaryWriter

writer = SummaryWriter("logs", flush_secs=1)
table = open(os.environ["RUNNER_FILES"] + "/metrics.csv", "w", buffering=1)
print("step,val/loss,val/accuracy", file=table)
for step in itertools.takewhile(lambda _: not os.path.exists("stop"), itertools.count()):
    for name in ("loss", "accuracy", "lr", "grad_norm", "scale"):
        writer.add_scalar(f"train/{name}", 1 / (step + 1), step)
    print(step, 1 / (step + 1), 0.5, sep=",", file=table)
    time.sleep(0.1)
writer.close()
"""


def event_file(scalars: int) -> Path:
    file = DATA / "curves" / f"events.out.tfevents.{scalars}"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        writer = RecordWriter(str(draft := file.with_name("draft")))
        for number in range(scalars):
            value = {"tag": f"train/curve{number % 10}", "simple_value": number % 1000 / 8}
            event = Event(wall_time=number, step=number // 10, summary={"value": [value]})
            writer.write(event.SerializeToString())
        writer.close()
        draft.rename(file)
    return file


def reading(options: argparse.Namespace) -> None:
    file, tenth = event_file(options.scalars), event_file(options.scalars // 10)
    commands = {
        "TensorBoard's reader": [ENVIRONMENT / "bin/python", "-c", TENSORBOARD, file],
        "runner's reader": [sys.executable, "-c", READER, file],
        "a whole run that copies it": [RUNNER, "--", "cp", file, "{files}"],
        "the same with a tenth": [RUNNER, "--", "cp", tenth, "{files}"],
    }
    timings = in_turns(commands, rounds=options.rounds)
    theirs, ours, whole, _ = timings.values()
    assert theirs.stdout == ours.stdout, "the readers disagree"
    assert len(Record.load(whole.stdout.strip()).found) == 10
    print_ratios(f"{options.scalars:,} scalars", timings, baseline="TensorBoard's reader")


def following(options: argparse.Namespace) -> None:
    Path("training.py").write_text(TRAINING)
    process = psutil.Popen([RUNNER, "training.py"], stdout=subprocess.PIPE, text=True)
    try:
        time.sleep(10)  # past the imports
        ours = [process, *process.children()]  # the second is the supervisor
        before = sum(sum(each.cpu_times()[:2]) for each in ours)
        time.sleep(options.seconds)
        used = sum(sum(each.cpu_times()[:2]) for each in ours) - before
    finally:
        Path("stop").touch()
    run = Record.load(process.communicate(timeout=60)[0].strip())
    assert len(run.found) == 7
    print(f"\nFollowing 70 points a second, with usage: {used / options.seconds:.1%} of a core")


def main() -> None:
    works = {"reading": reading, "following": following}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", choices=works, action="append")
    parser.add_argument("--scalars", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=60, help="how long to follow")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.work or works:
            works[name](options)


if __name__ == "__main__":
    main()
