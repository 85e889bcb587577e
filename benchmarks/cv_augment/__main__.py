"""python -m benchmarks.cv_augment --help"""

import shutil
import sys
from itertools import cycle, islice
from pathlib import Path

from benchmarks import photos
from benchmarks.cv_augment.presets import print_distances
from benchmarks.timing import DATA, RUNNER, Command, cores, in_turns, machine, print_ratios

SCRATCH = DATA / "cv_augment-output"
COUNT = 5000


def class_folders(paths: list[Path], count: int) -> Path:
    """Ten classes of links that repeat the photos."""
    shutil.rmtree(root := DATA / f"classes-{count}", ignore_errors=True)
    for number, path in enumerate(islice(cycle(paths), count)):
        (folder := root / str(number * 10 // count)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number:06}.jpg").symlink_to(path)
    return root


def ours(root: Path, outputs: Path = SCRATCH) -> Command:
    keys = [f"data.in={root}", "mean=[104,117,124]", f"outputs={outputs}"]
    return [RUNNER, "task=cv_augment", *keys]


def script(kind: str, root: Path, *output: Path, python: str = sys.executable) -> Command:
    return [python, "-m", f"{__package__}.script", kind, root, str(cores()), *output]


def main() -> None:
    parser = photos.parser(("task", "loader", "memory", "presets"))
    parser.add_argument("--disk", type=Path, default=DATA, help="where the task's batches go")
    options = parser.parse_args()
    paths = photos.jpegs_in(options.photos)[:COUNT]
    root = class_folders(paths, COUNT)
    print(f"cv_augment on {machine()}")
    if "task" in options.work:
        scratch = options.disk / SCRATCH.name
        commands = {"usual script": script("queue", root, scratch), "runner": ours(root, scratch)}
        commands["writing alone"] = script("zeros", root, scratch)
        timings = in_turns(commands, rounds=options.rounds, scratch=scratch)
        print_ratios(f"{COUNT:,} photos into batches on disk", timings, baseline="usual script")
    if "loader" in options.work:
        commands = {"usual queue": script("queue", root), "Loader": script("loader", root)}
        if photos.has_peer(options.peers, "torch"):
            commands["PyTorch's DataLoader"] = script("torch", root, python=options.peers)
        timings = in_turns(commands, rounds=options.rounds)
        print_ratios(f"{COUNT:,} photos into batches in memory", timings, baseline="usual queue")
    if "memory" in options.work:
        folders = {count: class_folders(paths, count) for count in (1_500, 15_000)}
        commands = {f"runner, {n:,}": ours(folder) for n, folder in folders.items()}
        commands |= {f"Loader, {n:,}": script("loader", folder) for n, folder in folders.items()}
        timings = in_turns(commands, rounds=1, scratch=SCRATCH)
        print_ratios("Some photos, and ten times as many", timings, baseline="runner, 1,500")
    if "presets" in options.work:
        print_distances(paths[:1000])
    for folder in DATA.glob("classes-*"):
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
