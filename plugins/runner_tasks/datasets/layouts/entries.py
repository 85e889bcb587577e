"""Reads a `Layout`: checks its entries, and cuts them into blocks that workers read through it."""

import operator
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice, zip_longest
from typing import NamedTuple

from runner import Failed, File, Refused
from runner_tasks.datasets.dataset import Dataset, add_labels
from runner_tasks.datasets.files import Listing, distinct_keys
from runner_tasks.datasets.labels import Tag, as_text, plural
from runner_tasks.datasets.layout import Entry, Layout
from runner_tasks.datasets.layouts.reader import Claim, Reader
from runner_tasks.datasets.splits import splits_of_files
from runner_tasks.shards.samples import SYSTEM_FILES, Field, Sample


class _Listed(NamedTuple):
    """An entry that has been checked."""

    key: str
    sample_key: str
    """Distinct, and fit for a shard."""
    file: File
    tag: Tag
    fields: Mapping[str, bytes]


@dataclass(frozen=True)
class EntryBlock:
    """Consecutive entries. As it holds the layout's class, its fingerprint covers that code."""

    layout: type[Layout]
    entries: tuple[_Listed, ...]

    def count_tags(self) -> tuple[Counter[Tag], dict[Tag, str]]:
        keys = {each.tag: each.sample_key for each in reversed(self.entries)}
        return Counter(each.tag for each in self.entries), keys

    def resolved(self, tags: dict[Tag, Tag]) -> "EntryBlock":
        kept = (each._replace(tag=tags[each.tag]) for each in self.entries if each.tag in tags)
        return replace(self, entries=tuple(kept))

    def read(self) -> Iterator[tuple[Tag, Sample]]:
        for number, (entry, fields) in enumerate(self._stored()):
            sample = Sample(entry.sample_key, progress=number / len(self.entries))
            for name, data in (*fields.items(), *entry.fields.items()):
                if not (name and isinstance(data, bytes)) or "/" in name:
                    shape = 'bytes under a plain name, as in {"jpg": data}'
                    raise Failed(f"the field {name!r} of {entry.key} must be {shape}")
                if name.lower() != "cls":  # which could contradict the entry's label
                    sample.put(Field(name.lower(), data))
            yield entry.tag, sample

    def source(self, position: int) -> File:
        return self.entries[position].file

    def __str__(self) -> str:
        return f"{plural(len(self.entries), 'sample')} from {self.entries[0].file}"

    def _stored(self) -> Iterator[tuple[_Listed, Mapping[str, bytes]]]:
        layout = self.layout()
        for file, group in groupby(self.entries, lambda entry: entry.file):
            entries = list(group)
            found = layout.read(file, [entry.key for entry in entries])
            for entry, fields in zip_longest(entries, found):
                # With one too few, every later image would have another's label.
                if entry is None or not isinstance(fields, Mapping):
                    raise Failed(f"{self.layout.__name__}.read must yield one dict for each key")
                yield entry, fields


@dataclass(frozen=True)
class EntryReader(Reader):
    name: str
    layout: Layout

    def claim(self, files: Sequence[File]) -> Sequence[File]:
        return list(self.layout.claim(files))

    def fill(self, dataset: Dataset, claim: Claim) -> None:
        for key in ("image", "label", "root"):
            if getattr(dataset.options, key) is not None:
                raise Refused(f"the layout {self.name} takes no data.{key}; leave it out")
        try:
            entries = _checked(list(self.layout.entries(claim.files)))
        except Refused:
            raise
        except Exception as error:
            why = f"{type(error).__name__}: {error}"
            raise Refused(f"the layout {self.name} can't read {claim.given}: {why}") from error
        if not entries:
            raise Refused(f"the layout {self.name} finds no samples in {claim.given}")
        dataset.layout = self.name
        dataset.blocks += _blocks(type(self.layout), entries, claim.block_size)
        add_labels(dataset, Listing(label_source="the layout", warnings=[*self._left_out(claim)]))

    def _left_out(self, claim: Claim) -> Iterator[str]:
        claimed = {file.location for file in claim.files}
        others = (file for file in claim.given.files() if file.location not in claimed)
        if left := [f for f in others if f.name.rpartition("/")[2].lower() not in SYSTEM_FILES]:
            yield f"the layout {self.name} leaves out {plural(len(left), 'file')}: {left[0]}"


def _checked(entries: Sequence[Entry]) -> list[_Listed]:
    """Raises ValueError for an entry that can't be a sample."""
    for entry in entries:
        if not isinstance(entry.key, str) or not entry.key.replace("\\", "/").rpartition("/")[2]:
            raise ValueError(f"the key {entry.key!r} must be text that ends in a name")
        if not isinstance(entry.file, File):
            raise ValueError(f"the file of {entry.key} must be a runner.File")
    files = dict.fromkeys(entry.file for entry in entries)
    splits = dict(zip(files, splits_of_files(file.name for file in files), strict=True))
    keys = distinct_keys((entry.key for entry in entries), lambda _: "2")
    tags: dict[Tag, Tag] = {}  # entries share them, to save memory
    listed = []
    for entry, key in zip(entries, keys, strict=True):
        tag = Tag(as_text(entry.split) or splits[entry.file], _label(entry))
        listed.append(_Listed(entry.key, key, entry.file, tags.setdefault(tag, tag), entry.fields))
    return listed


def _label(entry: Entry) -> int | str | None:
    if entry.label is None or isinstance(entry.label, str):
        return as_text(entry.label)
    try:
        return int(operator.index(entry.label))
    except TypeError:
        label = f"the label {entry.label!r:.80} of {entry.key}"
        raise ValueError(f"{label} must be a whole number or a name") from None


def _blocks(layout: type[Layout], entries: Sequence[_Listed], size: int) -> Iterator[EntryBlock]:
    """A file of many samples starts a block, so that a change to another leaves its units alone."""
    counts = Counter(entry.file for entry in entries)
    for _, group in groupby(entries, lambda each: each.file if counts[each.file] > 1 else None):
        while block := tuple(islice(group, size)):
            yield EntryBlock(layout, block)
