"""Our tar reader and writer against `tarfile`, in CPU time on one core."""

import io
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

from runner import File
from runner_tasks.shards.samples import Field, Sample, read_samples
from runner_tasks.shards.tar import open_archive
from runner_tasks.shards.writer import write_shards
from runner_tasks.wds_resize.convert import convert
from runner_tasks.wds_resize.recipe import Recipe
from runner_tasks.wds_resize.settings import ImageSettings

Change = Callable[[Sample], Sample]


def ours(shard: Path, folder: Path, change: Change | None) -> None:
    with open_archive(File.of(shard)) as archive:
        if change:
            write_shards(map(change, read_samples(archive)), folder, 10_000)
        else:
            list(read_samples(archive, wanted=lambda name: False))


def library(shard: Path, folder: Path, change: Change | None) -> None:
    with tarfile.open(shard) as source:
        if not change:
            source.getmembers()
            return
        with tarfile.open(folder / "00000.tar", "w", format=tarfile.USTAR_FORMAT) as target:
            for sample in map(change, _samples(source)):
                for field in sample.fields:
                    member = tarfile.TarInfo(f"{sample.key}.{field.name}")
                    member.size = len(field.data)
                    target.addfile(member, io.BytesIO(field.data))


def _samples(tar: tarfile.TarFile) -> Iterator[Sample]:
    for key, group in groupby(tar, lambda member: member.name.partition(".")[0]):
        files = ((member.name.partition(".")[2], tar.extractfile(member)) for member in group)
        yield Sample(key, [Field(name, file.read()) for name, file in files if file])


def compare(shard: Path, count: int, rounds: int) -> None:
    recipe = Recipe(**ImageSettings().model_dump())
    jobs: dict[str, Change | None] = {
        "listing": None,
        "copying": lambda sample: sample,
        "resizing": lambda sample: convert(sample, recipe),
    }
    print(f"\nCPU microseconds a sample, for one tar of {count:,} photos; the best of {rounds}")
    for job, change in jobs.items():
        best = dict.fromkeys((library, ours), float("inf"))
        for contender in [*best] * rounds:
            with tempfile.TemporaryDirectory() as folder:
                start = time.process_time()
                contender(shard, Path(folder), change)
                best[contender] = min(best[contender], (time.process_time() - start) / count * 1e6)
        theirs, own = best.values()
        print(f"{job:9} tarfile {theirs:6.0f}   ours {own:6.0f}   {theirs / own:.2f}×")
