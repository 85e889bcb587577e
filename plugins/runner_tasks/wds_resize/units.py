"""What runs in the workers first: one part of the dataset is resized into shards of its own."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from runner import Failed, spread, tick
from runner_tasks.datasets.block import Block
from runner_tasks.datasets.files import Files
from runner_tasks.datasets.labels import Tag, stamp
from runner_tasks.datasets.links import Links
from runner_tasks.datasets.tars import Survey, Tar
from runner_tasks.shards.rejections import Rejection
from runner_tasks.shards.samples import Sample
from runner_tasks.shards.writer import Shard, write_shards
from runner_tasks.wds_resize.recipe import Recipe

Part = Tar | Block | Files

TAGS = "tags.jsonl"
"""A line for each sample that a unit wrote."""
HASHES = "hashes.bin"
"""For each of those, its position among the samples read, in 64 bits, and its hashes."""
_MAX_WARNINGS = 100


@dataclass
class Resized:
    shards: list[Shard] = field(default_factory=list)
    warnings: dict[str, tuple[int, str]] = field(default_factory=dict)
    """How many samples each is about, and the key of the first."""
    objects: int = 0


def resizing(part: Part, folder: Path, recipe: Recipe, max_samples: int) -> Resized:
    # The driver imports this module too, and has no use for the codecs.
    from runner_tasks.imaging.decode import disable_pillow_limits
    from runner_tasks.wds_resize.convert import convert

    def resize(tagged: tuple[Tag, Sample]) -> tuple[Tag, Sample]:
        tag, sample = tagged
        stamp(sample, provisional(tag))
        try:
            return tag, convert(sample, recipe)
        except MemoryError:
            advice = "lower workers or image.max_pixels, and run the command again"
            raise Failed(f"out of memory on {sample.key}; {advice}") from None

    disable_pillow_limits()
    result, survey = Resized(), Survey()
    if isinstance(part, Tar):
        samples = part.read(survey, folder)
    else:
        samples = part.read(folder) if isinstance(part, Links) else part.read()
    with (folder / TAGS).open("w") as tags, (folder / HASHES).open("wb") as hashes:
        kept = _keep_good(spread(resize, samples), folder, tags, hashes, result)
        result.shards = write_shards(kept, folder, max_samples)
    if isinstance(part, Tar):
        survey.save(folder)
    return result


def provisional(tag: Tag) -> Tag:
    """Returns what can be written of a tag before the whole dataset's classes are known."""
    return Tag(tag.split, tag.number)


def tags_in(folder: Path) -> list[Tag]:
    """Returns the tag of each sample that a unit wrote."""
    lines = (folder / TAGS).read_text().splitlines()
    parsed = {line: Tag(*json.loads(line)) for line in dict.fromkeys(lines)}
    return [parsed[line] for line in lines]


def _keep_good(
    samples: Iterable[tuple[Tag, Sample]],
    folder: Path,
    tags: IO[str],
    hashes: IO[bytes],
    result: Resized,
) -> Iterator[Sample]:
    for position, (tag, sample) in enumerate(samples):
        tick(sample.progress)
        if sample.fault:
            Rejection(position, sample.key, sample.fault.reason, sample.fault.detail).note(folder)
            continue
        for warning in sample.warnings:
            count, key = result.warnings.get(warning, (0, sample.key))
            if count or len(result.warnings) < _MAX_WARNINGS:
                result.warnings[warning] = (count + 1, key)
        tags.write(json.dumps(tag) + "\n")
        hashes.write(position.to_bytes(8, "little") + sample.hashes)
        result.objects += sample.objects
        yield sample
