"""python -m benchmarks.wds_resize [--photos DIR] [--peers PYTHON] [--rounds N] [WORK ...]"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks import photos
from benchmarks.timing import DATA, RUNNER, Command, cores, in_turns, machine, print_ratios

SCRATCH = DATA / "wds_resize-output"
WORK = ("small", "large", "memory")


def ours(shards: Path, *settings: str) -> Command:
    return [RUNNER, "task=wds_resize", f"data.in={shards}", f"outputs={SCRATCH}", *settings]


def race(title: str, shards: Path, count: int, options: argparse.Namespace) -> None:
    def script(python: str, resizer: str) -> Command:
        return [python, "-m", f"{__package__}.script", resizer, shards, SCRATCH, str(cores())]

    commands = {"usual script": script(sys.executable, "pillow"), "runner": ours(shards)}
    for peer in ("img2dataset", "pyvips"):
        if subprocess.run([options.peers, "-c", f"import {peer}"], capture_output=True).returncode:
            print(f"{peer} is left out: {options.peers} can't import it (see --peers)")
        else:
            commands[f"script with {peer}"] = script(options.peers, peer)
    floor = [sys.executable, "-m", f"{__package__}.floor", str(shards), str(count), str(cores())]
    timings = in_turns({**commands, "floor": floor}, rounds=options.rounds, scratch=SCRATCH)
    print_ratios(title, timings, baseline="usual script")
    print(f"runner takes {timings['runner'].seconds / timings['floor'].seconds:.2f}× the floor")
    shutil.rmtree(shards)


def memory(images: list[bytes]) -> None:
    tars = {n: photos.write_shards(f"one-tar-{n}", images, n, shards=1) for n in (2_000, 20_000)}
    commands = {f"{count:,} photos": ours(tar) for count, tar in tars.items()}
    timings = in_turns(commands, rounds=1, scratch=SCRATCH)
    print_ratios("One tar, and one of ten times its size", timings, baseline="2,000 photos")
    for folder in tars.values():
        shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; by default all")
    parser.add_argument("--photos", type=Path, default=photos.DEFAULT, help="a folder of JPEGs")
    parser.add_argument("--peers", default=sys.executable, help="a Python with the peers")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not set(work := options.work or WORK) <= set(WORK):
        parser.error(f"the work is any of {', '.join(WORK)}")
    paths = photos.jpegs_in(options.photos)[:8000]
    images = [path.read_bytes() for path in paths]
    print(f"wds_resize on {machine()}")
    if "small" in work:
        shards = photos.write_shards("small-photos", images, 8000)
        race("8,000 photos in 8 shards", shards, 8000, options)
    if "large" in work:
        shards = photos.write_shards("large-photos", photos.camera_sized(paths), 800)
        race("800 photos of 6 megapixels in 8 shards", shards, 800, options)
    if "memory" in work:
        memory(images)


if __name__ == "__main__":
    main()
