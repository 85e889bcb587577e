"""Write shards whose bytes depend on their samples alone."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path

from runner_tasks.shards import tar
from runner_tasks.shards.samples import Sample


@dataclass(frozen=True)
class Shard:
    name: str
    samples: int
    size: int


def shard_name(number: int) -> str:
    return f"{number:05}.tar"


def write_shards(samples: Iterable[Sample], folder: Path, max_samples: int) -> list[Shard]:
    """As many shards as it takes, and none for no samples."""
    rest, numbers = iter(samples), count()
    return [
        _write(chain([first], islice(rest, max_samples - 1)), folder / shard_name(next(numbers)))
        for first in rest
    ]


def write_indexes(shards: Sequence[Shard], folder: Path) -> None:
    """`index.json` for wids, and `sizes.json` for OpenCLIP and its relatives."""
    listing = [{"url": s.name, "nsamples": s.samples, "filesize": s.size} for s in shards]
    index = {"__kind__": "wids-shard-index-v1", "wids_version": 1, "shardlist": listing}
    sizes = {shard.name: shard.samples for shard in shards}
    for name, content in (("index.json", index), ("sizes.json", sizes)):
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")


def _write(samples: Iterable[Sample], path: Path) -> Shard:
    written = 0
    with path.open("wb", buffering=1 << 20) as stream:
        for sample in samples:
            written += 1
            for field in sample.fields:
                size = len(field.data)
                name = f"{sample.key}.{field.name}"
                stream.writelines((tar.header(name, size), field.data, tar.padding(size)))
        stream.write(tar.end_mark(stream.tell()))
        return Shard(path.name, written, stream.tell())
