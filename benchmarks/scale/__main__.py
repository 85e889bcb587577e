"""What the driver and Ray cost: python -m benchmarks.scale [units|history|ray_units|throughput]"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import runner
from benchmarks.scale import tiny
from benchmarks.timing import DATA, machine, measure
from runner_tasks.imaging.scenes import draw_class_folders
from tests.support import RUNNER

EARLIER_RUNS = 1000
SHARDS, SHARD_IMAGES = 64, 400

# Ray looks for outside addresses when it starts.
_LOOPBACK = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]


def units(folder: Path) -> None:
    for count in (5_000, 50_000):
        settings = {"source": _files(folder, count), "outputs": folder / f"outputs{count}"}
        for _ in ("computed", "reused"):
            _report(f"{count:,} units", settings)


def ray_units(folder: Path) -> None:
    settings = {"source": _files(folder, 5_000), "outputs": folder / "outputs", "engine": "ray"}
    _report("5,000 units on Ray", settings)


def history(folder: Path) -> None:
    many, few = _files(folder, 5_000), _files(folder, 3)
    first = runner.run(tiny.TASK, {"source": few, "outputs": folder / "old", "salt": 1}).path
    for number in range(2, EARLIER_RUNS + 1):
        shutil.copytree(first, first.with_name(f"v{number:04}"), copy_function=os.link)
    for outputs, earlier in (("new", 0), ("old", EARLIER_RUNS)):
        for _ in ("computed", "reused"):
            _report(f"5,000 after {earlier} runs", {"source": many, "outputs": folder / outputs})


def throughput(folder: Path) -> None:
    """wds_resize, timed over the last three quarters of its shards, which leaves start-up aside."""
    draw_class_folders(folder / "photos", each=20)
    photos = sorted(folder.glob("photos/*/*.jpg"))
    with tarfile.open(folder / "shard", "w") as tar:
        for number in range(SHARD_IMAGES):
            tar.add(photos[number % len(photos)], f"{number}.jpg")
    for number in range(SHARDS):
        (folder / f"{number}.tar").hardlink_to(folder / "shard")
    command = [RUNNER, "task=wds_resize", f"data.in={folder}/*.tar", f"outputs={folder}/outputs"]
    rates = {}
    for engine in ("local", "ray"):
        timing = measure([*_LOOPBACK, *command, "reuse=false", f"engine={engine}"])
        shards = Path(timing.stdout.strip(), "shards").glob("*.tar")
        ends = sorted(shard.stat().st_mtime for shard in shards)[SHARDS // 4 :]
        rates[engine] = rate = (len(ends) - 1) * SHARD_IMAGES / (ends[-1] - ends[0])
        ratio = rate / rates["local"]
        print(f"{engine:<6} {rate:6,.0f} images/s  {ratio:.2f}×  {timing.seconds:.1f} s in all")


def _files(folder: Path, count: int) -> Path:
    (files := folder / f"files{count}").mkdir()
    for number in range(count):
        (files / f"{number}.txt").write_text(str(number))
    return files


def _report(title: str, settings: dict[str, object]) -> None:
    program = [sys.executable, "-c", "from benchmarks.scale.tiny import main; main()"]
    os.sync()
    said = measure([*_LOOPBACK, *program, json.dumps(settings, default=str)]).stdout
    cost = json.loads(said.splitlines()[-1])
    count, how = max((cost[how], how) for how in ("computed", "reused"))
    print(
        f"{title:<22} {how:<9} {cost['seconds']:6.1f} s  {cost['seconds'] / count * 1e3:.2f} ms a "
        f"unit; the driver: {cost['cpu_seconds'] / count * 1e3:.2f} ms of CPU, {cost['mb']:.0f} MB",
        flush=True,
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (units, history, ray_units, throughput)}
    os.environ.pop("RAY_ADDRESS", None)
    DATA.mkdir(parents=True, exist_ok=True)
    print(machine())
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(dir=DATA) as scratch:
            parts[name](Path(scratch))
