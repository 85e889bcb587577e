"""A dataset in any layout: its parts, and their splits and labels."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from runner import Refused
from runner_tasks.datasets.block import Block
from runner_tasks.datasets.files import Files, Listing, Row, unique_keys
from runner_tasks.datasets.labels import (
    UNLABELLED,
    Classes,
    Tag,
    class_warnings,
    named_tags,
    plural,
    some,
)
from runner_tasks.datasets.links import Link, in_blocks
from runner_tasks.datasets.splits import same_split, split_meant
from runner_tasks.datasets.tables import Options
from runner_tasks.datasets.tars import Survey, Tar, label_source, name_tags


@dataclass(frozen=True)
class Outline:
    """What a dataset turned out to hold."""

    classes: dict[str, int]
    tags: dict[Tar, dict[Tag, Tag | None]]
    counts: Counter[Tag]
    summary: str
    warnings: list[str]

    def resolve(self, tar: Tar, tag: Tag) -> Tag | None:
        """Returns a tar's tag resolved, or None if it is not in the wanted split."""
        return self.tags[tar].get(tag, Tag(tag.split))


@dataclass
class Dataset:
    """The samples of the wanted split, in order: those of `tars`, `blocks`, and `rows`.

    The last two have their labels. Those of tars come from `outline`, once they have been read.
    """

    layout: str
    options: Options
    split: str | None
    tars: list[Tar] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    beside: Collection[str] = ()
    classes: Classes = field(default_factory=Classes)
    has_class_list: bool = False
    """Whether the classes came with their labels, from the user or with the data."""
    counts: Counter[Tag] = field(default_factory=Counter)
    """The resolved tags of `blocks` and `rows`."""
    splits: set[str] = field(default_factory=set)
    label_source: str = ""
    warnings: list[str] = field(default_factory=list)
    unlabelled: str | None = None
    """The first sample without a label."""
    other_tars: list[Tar] = field(default_factory=list)
    """Those whose names put them in other splits. They may hold further classes."""
    tar_classes: dict[str, dict[str, int]] = field(default_factory=dict)
    """The classes of the run that a tar lies in, by the tar's location."""
    has_objects: bool = False
    """Whether the classes are those of objects, as far as is known before any sample is read."""

    def files(self, size: int) -> Iterator[Files]:
        """Yields `rows` in parts of `size` images, which are looked up only now."""
        keyed = zip(self.rows, unique_keys(self.rows), strict=True)
        while part := tuple(row.load(key, self.beside) for row, key in islice(keyed, size)):
            yield Files(part)

    def outline(self, surveys: Mapping[Tar, Survey]) -> Outline:
        """Resolves the tars' tags. Raises Refused for a split, label or class that can't be."""
        named, unused = name_tags(surveys, self.tar_classes)
        has_names = any(t.folder or (t.label and t.number is None) for t in _values(named))
        if has_names and self.other_tars and not self.classes.fixed and not self.tar_classes:
            others = {tar: tar.survey() for tar in self.other_tars}
            named, unused = name_tags({**surveys, **others}, {})
        tags = dict.fromkeys(_values(named))
        splits = self.splits | {tag.split for tag in tags if tag.split}
        splits |= {tar.split for tar in self.other_tars if tar.split}
        classes, resolved = _resolve(self.classes, tags, unused, self.split)
        by_tar = {
            tar: {raw: resolved.get(tag) for raw, tag in named[tar].items()} for tar in surveys
        }
        counts, unlabelled = self.counts.copy(), self.unlabelled
        for tar, survey in surveys.items():
            for raw, tag in by_tar[tar].items():
                if tag:
                    counts[tag] += survey.counts[raw]
                    unlabelled = unlabelled or (None if _has_label(tag) else survey.keys[raw])
        if self.split and not counts:
            raise _no_such_split(self.split, splits)
        source = self.label_source or label_source(surveys.values(), self.options.label)
        warnings = [
            *self.warnings,
            *self._class_warnings(classes, splits),
            *_unlabelled(counts, unlabelled),
        ]
        summary = self._summary(counts, splits, classes, source)
        return Outline(classes.labels, by_tar, counts, summary, warnings)

    def _class_warnings(self, classes: Classes, splits: Collection[str]) -> Iterator[str]:
        if self.has_class_list or not classes.labels:
            return
        yield from class_warnings(classes)
        if splits and not any(same_split(split, "train") for split in splits):
            yield (
                f"the classes are numbered from {some(sorted(splits))} alone, so labels may differ "
                "from those of training; give all splits and data.split, or data.classes"
            )

    def _summary(
        self, counts: Counter[Tag], splits: set[str], classes: Classes, source: str
    ) -> str:
        listed = f"splits {some(sorted(splits))}" if splits else "no splits"
        parts = [f"{plural(counts.total(), 'sample')} in {self.layout}"]
        parts.append(f"{listed}, of which {self.split} is read" if self.split else listed)
        if labels := {tag.label for tag in counts if _has_label(tag)}:
            number = len(classes.labels or labels)
            parts.append(f"{plural(number, 'class', 'classes')}, with labels from {source}")
        elif self.has_objects:
            named = plural(len(classes.labels), "class", "classes") if classes.labels else None
            parts.append(f"objects of {named}" if named else "objects, whose classes have no names")
        else:
            parts.append("no sample has a label")
        return "; ".join(parts)


def add_labels(dataset: Dataset, listing: Listing) -> None:
    """Numbers the classes of all splits, and keeps the rows and blocks of the wanted one."""
    counted, named = [block.count_tags() for block in dataset.blocks], []
    for block, (tags, _) in zip(dataset.blocks, counted, strict=True):
        own = listing.block_classes.get(block.source(0))
        named.append(named_tags(tags, own) if own else {tag: tag for tag in tags})
        listing.class_lists += [own] if own else []
    row_counts = Counter(row.tag for row in listing.rows)
    found = dict.fromkeys([*row_counts, *(tag for each in named for tag in each.values())])
    dataset.splits.update(tag.split for tag in found if tag.split)
    dataset.split = dataset.split and split_meant(dataset.split, dataset.splits)

    classes, unused = dataset.classes, listing.unused_classes
    if (lists := listing.class_lists) and not classes.fixed:
        if all(each == lists[0] for each in lists):
            classes = Classes(lists[0])
        else:
            unused = unused.union(*lists)
            listing.warnings.append("the inputs have different classes, which are numbered anew")
    dataset.classes, resolved = _resolve(classes, found, unused, dataset.split)
    dataset.has_class_list = bool(classes.labels)
    dataset.label_source, dataset.warnings = listing.label_source, listing.warnings
    _keep_wanted(dataset, listing.rows, resolved)
    parts, dataset.blocks = dataset.blocks, []
    for part, (counts, keys), tags_of_part in zip(parts, counted, named, strict=True):
        if own_tags := {raw: resolved[tag] for raw, tag in tags_of_part.items() if tag in resolved}:
            dataset.blocks.append(part.resolved(own_tags))
        for raw, tag in own_tags.items():
            dataset.counts[tag] += counts[raw]
            dataset.unlabelled = dataset.unlabelled or (None if _has_label(tag) else keys[raw])
    if dataset.split and not dataset.counts and not dataset.tars:
        raise _no_such_split(dataset.split, dataset.splits)


def add_table(dataset: Dataset, listing: Listing, block_size: int) -> None:
    """Does as `add_labels`. Rows that are URLs become blocks first."""
    if listing.has_urls and (limits := dataset.options.download):
        rows, listing.rows = enumerate(listing.rows), []
        links = [Link(f"{n:09}", row.name, row.tag, row.columns, row.caption) for n, row in rows]
        dataset.blocks += in_blocks(links, limits, block_size)
    add_labels(dataset, listing)


def _keep_wanted(dataset: Dataset, rows: Sequence[Row], resolved: Mapping[Tag, Tag]) -> None:
    dataset.rows = [row for row in rows if row.tag in resolved]
    for row in dataset.rows:
        row.tag = resolved[row.tag]
    dataset.counts.update(row.tag for row in dataset.rows)
    if not all(map(_has_label, dataset.counts)):
        dataset.unlabelled = next(row.name for row in dataset.rows if not _has_label(row.tag))


def _resolve(
    classes: Classes, tags: Collection[Tag], unused: Collection[str], split: str | None
) -> tuple[Classes, dict[Tag, Tag]]:
    """Resolves the tags of one split. Classes that aren't fixed come from all splits."""
    wanted = [tag for tag in tags if _is_wanted(tag, split)]
    classes, resolved = classes.resolve(wanted if classes.fixed else tags, unused)
    return classes, {tag: resolved[tag] for tag in wanted}


def _is_wanted(tag: Tag, split: str | None) -> bool:
    return split is None or same_split(tag.split, split)


def _has_label(tag: Tag) -> bool:
    return tag.label not in (None, UNLABELLED)


def _values(named: Mapping[Tar, Mapping[Tag, Tag]]) -> Iterator[Tag]:
    return (tag for tags in named.values() for tag in tags.values())


def _no_such_split(split: str, splits: Collection[str]) -> Refused:
    has = f"the splits {some(sorted(splits))}" if splits else "no splits"
    return Refused(f"data.split={split} is not there; the dataset has {has}")


def _unlabelled(counts: Counter[Tag], example: str | None) -> Iterator[str]:
    """Warns if only some samples have a label: as an index, -1 would mean the last class."""
    bare = sum(count for tag, count in counts.items() if not _has_label(tag))
    if 0 < bare < counts.total():
        yield f"the label is -1 (none) for {bare:,} of {counts.total():,} images: {example}"
