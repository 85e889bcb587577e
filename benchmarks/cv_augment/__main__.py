"""python -m benchmarks.cv_augment --help"""

import shutil
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks import photos
from benchmarks.cv_augment import object_cases
from benchmarks.cv_augment.presets import print_distances
from benchmarks.timing import DATA, Command, Timing, in_turns, machine, measure, print_ratios
from runner.machine import usable_cpus
from tests.support import RUNNER

SCRATCH = DATA / "cv_augment-output"


def class_folders(paths: list[Path], count: int) -> Path:
    """Ten classes of links that repeat the photos."""
    shutil.rmtree(root := DATA / f"classes-{count}", ignore_errors=True)
    for number, path in enumerate(islice(cycle(paths), count)):
        (folder := root / str(number * 10 // count)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number:06}.jpg").symlink_to(path)
    return root


def ours(root: Path, outputs: Path = SCRATCH, values: str = "mean=[104,117,124]") -> Command:
    return [RUNNER, "task=cv_augment", f"data.in={root}", values, f"outputs={outputs}"]


def script(kind: str, root: Path, *output: Path, python: str = sys.executable) -> Command:
    return [python, "-m", f"{__package__}.script", kind, root, str(usable_cpus()), *output]


def time_epochs(root: Path, count: int, peers: str, rounds: int) -> None:
    pythons = {
        kind: peers
        for kind, package in (("torchvision", "torchvision"), ("dali", "nvidia.dali"))
        if photos.has_peer(peers, package)
    } | dict.fromkeys(("loader", "cached"), sys.executable)
    runs: dict[str, list[Timing]] = {kind: [] for kind in pythons}
    for _ in range(rounds):
        for kind, python in pythons.items():
            runs[kind].append(
                measure([python, "-m", f"{__package__}.epochs", kind, root, str(usable_cpus())])
            )
    print(f"\nEpochs of {count:,} photos with RandomResizedCrop; medians of {rounds}")
    baseline = None
    for kind, own in runs.items():
        seconds = np.median([[*map(float, run.stdout.split())] for run in own], axis=0)
        baseline = seconds if baseline is None else baseline
        first, later = (f"{s:6.2f} s {b / s:5.2f}×" for s, b in zip(seconds, baseline, strict=True))
        memory = max(run.total_mb for run in own)
        print(f"{kind:12} first {first}  later {later}  all processes {memory:5.0f} MB")


def compare_presets(paths: list[Path], root: Path, python: str) -> None:
    print_distances(paths[:1000])
    if photos.has_peer(python, "torchvision"):
        print(measure([python, "-m", f"{__package__}.boxes", root]).stdout, end="")


def compare_objects(python: str) -> None:
    if photos.has_peer(python, "torchvision"):
        command = [python, "-m", f"{__package__}.objects"]
        subprocess.run(command, input=object_cases.as_json(), text=True, check=True)


def main() -> None:
    parser = photos.parser(("task", "disk", "loader", "epochs", "memory", "presets", "objects"))
    parser.add_argument("--disk", type=Path, default=DATA, help="where the task's batches go")
    parser.add_argument("--count", type=int, default=5120, help="photos, repeated as needed")
    options = parser.parse_args()
    count = options.count
    paths = photos.jpegs_in(options.photos)[:count]
    root = class_folders(paths, count)
    print(f"cv_augment on {machine()}")
    if "task" in options.work:
        scratch = options.disk / SCRATCH.name
        commands = {"usual script": script("queue", root, scratch), "runner": ours(root, scratch)}
        commands["runner, uint8"] = ours(root, scratch, "dtype=uint8")
        if "disk" in options.work:
            commands["writing alone"] = script("zeros", root, scratch)
        timings = in_turns(commands, rounds=options.rounds, scratch=scratch)
        print_ratios(f"{count:,} photos into batches on disk", timings, baseline="usual script")
    if "loader" in options.work:
        commands = {"usual queue": script("queue", root), "Loader": script("loader", root)}
        if photos.has_peer(options.peers, "torch"):
            commands["PyTorch's DataLoader"] = script("torch", root, python=options.peers)
        timings = in_turns(commands, rounds=options.rounds)
        print_ratios(f"{count:,} photos into batches in memory", timings, baseline="usual queue")
    if "epochs" in options.work:
        time_epochs(root, count, options.peers, options.rounds)
    if "memory" in options.work:
        folders = {count: class_folders(paths, count) for count in (1_500, 15_000)}
        commands = {f"runner, {n:,}": ours(folder) for n, folder in folders.items()}
        commands |= {f"Loader, {n:,}": script("loader", folder) for n, folder in folders.items()}
        timings = in_turns(commands, rounds=1, scratch=SCRATCH)
        print_ratios("Some photos, and ten times as many", timings, baseline="runner, 1,500")
    if "presets" in options.work:
        compare_presets(paths, root, options.peers)
    if "objects" in options.work:
        compare_objects(options.peers)
    for folder in DATA.glob("classes-*"):
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
