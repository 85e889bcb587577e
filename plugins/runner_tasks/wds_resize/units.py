"""The work of one unit: a shard, or a run of loose files, into shards of its own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from runner import File, spread, tick
from runner_tasks.shards.folders import ImageFile
from runner_tasks.shards.rejections import Rejection
from runner_tasks.shards.samples import Sample, read_samples
from runner_tasks.shards.tar import open_archive
from runner_tasks.shards.writer import Shard, write_shards
from runner_tasks.wds_resize.recipe import Recipe


@dataclass(frozen=True)
class Files:
    images: tuple[ImageFile, ...]

    def __str__(self) -> str:
        return f"the {len(self.images):,} images from {self.images[0].image}"


def resizing(unit: File | Files, folder: Path, recipe: Recipe, max_samples: int) -> list[Shard]:
    # The driver imports this module too, and has no use for the codecs.
    from runner_tasks.imaging.decode import disable_pillow_limits
    from runner_tasks.wds_resize.convert import convert

    disable_pillow_limits()
    if isinstance(unit, Files):
        loaded = spread(lambda loose: convert(loose.read(), recipe), unit.images)
        results = (replace(s, progress=n / len(unit.images)) for n, s in enumerate(loaded))
        return write_shards(_kept(results, folder), folder, max_samples)
    with open_archive(unit, scratch=folder) as archive:
        converted = spread(lambda sample: convert(sample, recipe), read_samples(archive))
        return write_shards(_kept(converted, folder), folder, max_samples)


def source_of(unit: File | Files, rejection: Rejection) -> File:
    return unit.images[rejection.position].image if isinstance(unit, Files) else unit


def _kept(samples: Iterable[Sample], folder: Path) -> Iterator[Sample]:
    for position, sample in enumerate(samples):
        tick(sample.progress)
        if sample.fault:
            Rejection(position, sample.key, sample.fault.reason, sample.fault.detail).note(folder)
        else:
            yield sample
