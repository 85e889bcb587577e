"""Finds the samples that show one picture, across all units, from the hashes that they left."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from runner import Done, File
from runner_tasks.datasets.labels import Tag, plural
from runner_tasks.datasets.splits import plain_split
from runner_tasks.imaging.matching import HASH_BYTES, group_equal, join_near
from runner_tasks.shards.samples import Sample
from runner_tasks.wds_resize.repack import Piece, key_at, pieces_of, sample_at
from runner_tasks.wds_resize.units import HASHES, Resized, tags_in

_KEPT_FIRST = {"test": 0, "eval": 1, "evaluation": 1, "val": 2, "dev": 2, "train": 4, "trainval": 4}


@dataclass(frozen=True, slots=True)
class Copy:
    """A sample whose picture is there more than once."""

    unit: int
    number: int
    """Its place among the samples that the unit wrote."""
    position: int
    """Its place among those that the unit read."""
    tag: Tag
    digest: bytes


@dataclass(frozen=True, slots=True)
class Pair:
    kept: Copy
    repeat: Copy
    is_leak: bool

    @property
    def has_two_labels(self) -> bool:
        return len({self.kept.tag.label, self.repeat.tag.label} - {None}) > 1


@dataclass(frozen=True)
class Duplicates:
    pairs: list[Pair]
    """Each repeat, beside the copy that `duplicates.drop` keeps. Leaks come first."""
    units: Sequence[Done[Resized]]
    sources: Sequence[Callable[[int], File]]

    @classmethod
    def find(
        cls,
        units: Sequence[Done[Resized]],
        sources: Sequence[Callable[[int], File]],
        resolve: Callable[[Done[Resized], Tag], Tag | None],
        near: bool,
    ) -> "Duplicates":
        copies: dict[int, list[Copy]] = defaultdict(list)
        for unit, repeated in _repeated(units, near):
            tags = tags_in(units[unit].folder)
            for group, number, position, digest in repeated:
                if tag := resolve(units[unit], tags[number]):
                    copies[group].append(Copy(unit, number, position, tag, digest))
        pairs = [pair for group in copies.values() for pair in _pairs(group)]
        pairs.sort(key=lambda pair: (not pair.is_leak, not pair.has_two_labels))
        return cls(pairs, units, sources)

    @property
    def leaked(self) -> int:
        return sum(pair.is_leak for pair in self.pairs)

    def repeats_by_unit(self) -> dict[int, set[int]]:
        numbers: dict[int, set[int]] = defaultdict(set)
        for pair in self.pairs:
            numbers[pair.repeat.unit].add(pair.repeat.number)
        return numbers

    def sample(self, copy: Copy) -> Sample:
        return sample_at(self._shards[copy.unit], copy.number)

    @cached_property
    def _shards(self) -> list[list[Piece]]:
        return [pieces_of([done]) for done in self.units]

    def write(self, path: Path, classes: Mapping[str, int], dropped: bool) -> None:
        names: dict[object, str] = {label: name for name, label in classes.items()}

        @lru_cache(maxsize=2)  # A kept copy's repeats follow each other.
        def described(copy: Copy, prefix: str) -> dict[str, Any]:
            source, label = self.sources[copy.unit](copy.position), copy.tag.label
            key = key_at(self._shards[copy.unit], copy.number)
            row = {"source": str(source), "key": key, "split": copy.tag.split}
            return {prefix + k: v for k, v in (row | {"class": names.get(label, label)}).items()}

        with path.open("w") as lines:
            for pair in self.pairs:
                kind = "equal" if pair.kept.digest == pair.repeat.digest else "near"
                row = {"kind": kind, "leaked": pair.is_leak, "dropped": dropped}
                row |= described(pair.repeat, "") | described(pair.kept, "other_")
                lines.write(json.dumps(row) + "\n")

    def summary(self, dropped: bool) -> str:
        count, relabelled = len(self.pairs), sum(pair.has_two_labels for pair in self.pairs)
        found = [f"{plural(count, 'sample repeats', 'samples repeat')} another's picture"]
        found += [f"{self.leaked:,} in another split"] if self.leaked else []
        found += [f"{relabelled:,} under another label"] if relabelled else []
        action = "they were left out" if dropped else "duplicates.drop=true leaves them out"
        return f"{', '.join(found)}; duplicates.jsonl lists them, and {action}"


def _repeated(
    units: Sequence[Done[Resized]], near: bool
) -> Iterator[tuple[int, list[tuple[int, int, int, bytes]]]]:
    """Yields each unit's samples that aren't alone: their group, number, position and digest."""
    kind = np.dtype([("at", "<u8"), ("digest", "<u8", 2), ("near", "u1", (HASH_BYTES * near,))])
    each = [np.frombuffer((done.folder / HASHES).read_bytes(), kind) for done in units]
    hashes, start = np.concatenate([np.empty(0, kind), *each]), 0
    groups = group_equal(hashes["digest"])
    if near:
        join_near(groups, hashes["near"])
    is_repeated = np.bincount(groups, minlength=len(groups))[groups] > 1
    for unit, own in enumerate(each):
        if numbers := np.flatnonzero(is_repeated[start : start + len(own)]).tolist():
            yield (
                unit,
                [
                    (int(groups[start + n]), n, int(own["at"][n]), own["digest"][n].tobytes())
                    for n in numbers
                ],
            )
        start += len(own)


def _pairs(group: Sequence[Copy]) -> Iterator[Pair]:
    """Keeps the first copy in the split that evaluates, since that one must not change."""
    kept = min(
        group, key=lambda copy: _KEPT_FIRST.get(_split(copy) or "", 3 if _split(copy) else 5)
    )
    for copy in group:
        if copy is not kept:
            yield Pair(kept, copy, len({_split(kept), _split(copy)} - {None}) > 1)


def _split(copy: Copy) -> str | None:
    return copy.tag.split and plain_split(copy.tag.split)
