"""Consecutive samples whose tags are known before their images are read."""

from collections import Counter
from collections.abc import Iterator
from typing import Protocol

from runner import File
from runner_tasks.datasets.labels import Tag
from runner_tasks.shards.samples import Sample


class Block(Protocol):
    """A part of a dataset that one unit reads from start to end, such as Parquet's row groups."""

    def count_tags(self) -> tuple[Counter[Tag], dict[Tag, str]]:
        """Returns how often each tag occurs, and the key of its first sample."""

    def resolved(self, tags: dict[Tag, Tag]) -> "Block":
        """Returns the block of the samples that have these tags, with each one resolved."""

    def read(self) -> Iterator[tuple[Tag, Sample]]: ...

    def source(self, position: int) -> File:
        """Returns the file that holds a sample, by its position among those that are read."""
