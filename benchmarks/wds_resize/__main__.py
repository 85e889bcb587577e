"""python -m benchmarks.wds_resize --help"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import photos
from benchmarks.timing import DATA, Command, in_turns, machine, measure, print_ratios
from benchmarks.wds_resize import coco, duplicates, layouts, links, tars
from runner.machine import usable_cpus
from tests.support import RUNNER

INPUT, SCRATCH = DATA / "wds_resize-input", DATA / "wds_resize-output"
RIVALS = ("pillow", "img2dataset", "pyvips", "floor")


def ours(source: Path, *settings: str) -> Command:
    return [RUNNER, "task=wds_resize", f"data.in={source}", f"outputs={SCRATCH}", *settings]


def module(python: str, name: str, *arguments: str | Path) -> Command:
    return [python, "-m", f"{__package__}.{name}", *arguments, str(usable_cpus())]


def race(title: str, images: list[bytes], count: int, options: argparse.Namespace) -> None:
    shards, commands = photos.write_shards(INPUT.name, images, count), {}
    for rival in options.against:
        if rival == "floor":
            commands[rival] = module(sys.executable, "floor", shards, str(count))
        elif rival == "pillow":
            commands["usual script"] = module(sys.executable, "script", rival, shards, SCRATCH)
        elif photos.has_peer(options.peers, rival):
            commands[f"with {rival}"] = module(options.peers, "script", rival, shards, SCRATCH)
    commands |= {"runner": ours(shards), "image.draft=true": ours(shards, "image.draft=true")}
    timings = in_turns(commands, rounds=options.rounds, scratch=SCRATCH)
    print_ratios(f"{count:,} {title} in 8 shards", timings, baseline=next(iter(timings)))


def parquet(images: list[bytes], options: argparse.Namespace) -> None:
    shards = photos.write_shards(f"{INPUT.name}/tars", images, options.count)
    files = layouts.write_parquet(INPUT / "parquet", images, options.count, files=8)
    commands = {
        "from tars": ours(shards),
        "from Parquet": ours(files),
        "from Parquet, draft": ours(files, "image.draft=true"),
        "shards.shuffle=true": ours(shards, "shards.shuffle=true"),
    }
    if photos.has_peer(options.peers, "datasets"):
        commands["datasets.map"] = module(options.peers, "hugging_face", files, SCRATCH)
    timings = in_turns(commands, rounds=options.rounds, scratch=SCRATCH)
    print_ratios(f"{options.count:,} photos in 8 files", timings, baseline="from tars")


def download(images: list[bytes], options: argparse.Namespace) -> None:
    count, cpus, commands = options.count, usable_cpus(), dict[str, Command]()
    size = -(-count // (2 * cpus))
    with links.served(images, count, INPUT) as table:
        if photos.has_peer(options.peers, "img2dataset"):
            for threads in (256, 32):  # its default, and what may suit few cores better
                numbers = map(str, (cpus, size, threads, count))
                command = [options.peers, "-c", links.IMG2DATASET, table, SCRATCH, *numbers]
                commands[f"img2dataset, {threads} threads"] = command
        keys = ["data.download=true", "data.private=true", f"shards.max_samples={size}"]
        commands["runner"] = ours(table, *keys, "image.drop_below=0", f"require=written=={count}")
        timings = in_turns(commands, rounds=options.rounds, scratch=SCRATCH)
    print_ratios(f"{count:,} links on {links.HOSTS} hosts", timings, baseline=next(iter(timings)))


def memory(images: list[bytes], count: int) -> None:
    print(f"\nThe worker's peak MB for one unit of {count // 10:,} photos, and of {count:,}")
    for name, write in layouts.WRITERS.items():
        peaks = []
        for size in (count // 10, count):
            shutil.rmtree(INPUT, ignore_errors=True)
            keys = ["workers=1", "image.draft=true", f"shards.shuffle={name == 'shuffled'}"]
            peaks.append(worker_peak(ours(write(INPUT, images, size), *keys)))
            shutil.rmtree(SCRATCH)
        print(f"{name:14} {peaks[0] / 1e6:5.0f} {peaks[1] / 1e6:5.0f}", flush=True)


def worker_peak(command: Command) -> int:
    peak, silent = 0, subprocess.DEVNULL
    with psutil.Popen([str(word) for word in command], stdout=silent, stderr=silent) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max([peak, *(child.memory_info().rss for child in process.children())])
            time.sleep(0.05)
    if process.wait():
        raise SystemExit(f"{command} failed")
    return peak


def tables() -> None:
    print("\nOpening a table of a million rows: a path, a class, a split and two more columns")
    code = (
        "import sys; from runner import Input; from runner_tasks.datasets.layouts import "
        "open_dataset; assert open_dataset(Input(sys.argv[1])).counts.total() == 1_000_000"
    )
    for table in layouts.write_tables(INPUT, 1_000_000):
        timing = measure([sys.executable, "-c", code, table])
        print(f"{table.name:14} {timing.seconds:5.1f} s {timing.largest_mb:5.0f} MB", flush=True)


def main() -> None:
    layout_works = ("parquet", "memory", "tables", "tar", "labels", "coco")
    parser = photos.parser(("small", "large", *layout_works, "copies", "hashes", "links"))
    parser.add_argument("--images", type=int, default=118_000, help="how many in the COCO file")
    parser.add_argument("--hashes", type=int, default=1_000_000, help="how many to match")
    parser.add_argument("--against", nargs="+", choices=RIVALS, default=RIVALS)
    parser.add_argument("--count", type=int, default=8000, help="how many small photos")
    options = parser.parse_args()
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing img2dataset asks PyPI for news
    paths = photos.jpegs_in(options.photos)[: options.count]
    images, count = [path.read_bytes() for path in paths], options.count
    works = {
        "small": lambda: race("photos", images, count, options),
        "large": lambda: race("photos of 6 MP", photos.camera_sized(paths), count // 10, options),
        "parquet": lambda: parquet(images, options),
        "memory": lambda: memory(images, count),
        "tables": tables,
        "tar": lambda: tars.compare(layouts.write_tar(INPUT, images, 1000), 1000, options.rounds),
        "labels": lambda: labels(options.peers),
        "coco": lambda: coco.compare(INPUT, options.images, options.rounds),
        "copies": lambda: duplicates.rates(images),
        "hashes": lambda: duplicates.cost(images, options.hashes, options.rounds),
        "links": lambda: download(images, options),
    }
    print(f"wds_resize on {machine()}")
    for work in options.work:
        shutil.rmtree(INPUT, ignore_errors=True)
        works[work]()
    shutil.rmtree(INPUT, ignore_errors=True)


def labels(python: str) -> None:
    if photos.has_peer(python, "torchvision") and photos.has_peer(python, "datasets"):
        subprocess.run([python, "-m", f"{__package__}.labels", INPUT], check=True)


if __name__ == "__main__":
    main()
