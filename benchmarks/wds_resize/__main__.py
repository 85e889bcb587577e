"""python -m benchmarks.wds_resize --help"""

import argparse
import os
import shutil
import sys
from pathlib import Path

from benchmarks import photos
from benchmarks.timing import DATA, RUNNER, Command, cores, in_turns, machine, print_ratios
from benchmarks.wds_resize import tars

SCRATCH = DATA / "wds_resize-output"
RIVALS = ("pillow", "img2dataset", "pyvips", "floor")


def ours(shards: Path, *settings: str) -> Command:
    return [RUNNER, "task=wds_resize", f"data.in={shards}", f"outputs={SCRATCH}", *settings]


def race(title: str, shards: Path, count: int, options: argparse.Namespace) -> None:
    def module(python: str, name: str, *arguments: str | Path) -> Command:
        return [python, "-m", f"{__package__}.{name}", *arguments, str(cores())]

    commands = {}
    for rival in options.against:
        if rival == "floor":
            commands[rival] = module(sys.executable, "floor", shards, str(count))
        elif rival == "pillow":
            commands["usual script"] = module(sys.executable, "script", rival, shards, SCRATCH)
        elif photos.has_peer(options.peers, rival):
            commands[f"with {rival}"] = module(options.peers, "script", rival, shards, SCRATCH)
    timings = in_turns({**commands, "runner": ours(shards)}, rounds=options.rounds, scratch=SCRATCH)
    print_ratios(title, timings, baseline=next(iter(timings)))
    shutil.rmtree(shards)


def memory(images: list[bytes]) -> None:
    folders = {n: photos.write_shards(f"one-tar-{n}", images, n, shards=1) for n in (2_000, 20_000)}
    commands = {f"{count:,} photos": ours(tar) for count, tar in folders.items()}
    timings = in_turns(commands, rounds=1, scratch=SCRATCH)
    print_ratios("One tar, and one of ten times its size", timings, baseline="2,000 photos")
    for folder in folders.values():
        shutil.rmtree(folder)


def main() -> None:
    parser = photos.parser(("small", "large", "memory", "tar"))
    parser.add_argument("--against", nargs="+", choices=RIVALS, default=RIVALS)
    options = parser.parse_args()
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing img2dataset asks PyPI for news
    paths = photos.jpegs_in(options.photos)[:8000]
    images = [path.read_bytes() for path in paths]
    print(f"wds_resize on {machine()}")
    if "small" in options.work:
        shards = photos.write_shards("small-photos", images, 8000)
        race("8,000 photos in 8 shards", shards, 8000, options)
    if "large" in options.work:
        shards = photos.write_shards("large-photos", photos.camera_sized(paths), 800)
        race("800 photos of 6 megapixels in 8 shards", shards, 800, options)
    if "memory" in options.work:
        memory(images)
    if "tar" in options.work:
        folder = photos.write_shards("one-tar", images, 1000, shards=1)
        tars.compare(folder / "000.tar", 1000, options.rounds)
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
