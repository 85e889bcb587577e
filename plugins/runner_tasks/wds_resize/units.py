"""What runs in the workers first: one part of the dataset is resized into shards of its own."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from runner import Failed, spread, tick
from runner_tasks.datasets.block import Block
from runner_tasks.datasets.files import Files
from runner_tasks.datasets.labels import Tag, stamp
from runner_tasks.datasets.tars import Survey, Tar
from runner_tasks.shards.rejections import Rejection
from runner_tasks.shards.samples import Sample
from runner_tasks.shards.writer import Shard, write_shards
from runner_tasks.wds_resize.recipe import Recipe

Part = Tar | Block | Files

TAGS = "tags.jsonl"
"""A line for each sample that a unit wrote."""
_MAX_WARNINGS = 100


@dataclass
class Resized:
    shards: list[Shard] = field(default_factory=list)
    warnings: dict[str, tuple[int, str]] = field(default_factory=dict)
    """How many samples each is about, and the key of the first."""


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
    samples = part.read(survey, folder) if isinstance(part, Tar) else part.read()
    with (folder / TAGS).open("w") as tags:
        kept = _keep_good(spread(resize, samples), folder, tags, result)
        result.shards = write_shards(kept, folder, max_samples)
    if isinstance(part, Tar):
        survey.save(folder)
    return result


def provisional(tag: Tag) -> Tag:
    """Returns what can be written of a tag before the whole dataset's classes are known."""
    return Tag(tag.split, tag.number)


def written_tags(folder: Path) -> Counter[Tag]:
    with (folder / TAGS).open() as lines:
        return Counter({Tag(*json.loads(line)): count for line, count in Counter(lines).items()})


def _keep_good(
    samples: Iterable[tuple[Tag, Sample]], folder: Path, tags: IO[str], result: Resized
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
        yield sample
