"""Random access to a dataset's samples: each one's label, and where its image and fields lie."""

import json
import os
import tempfile
import weakref
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, overload

import xxhash

from runner import Failed, File, Refused
from runner_tasks.datasets.annotations import may_have_objects, text_of
from runner_tasks.datasets.block import Block
from runner_tasks.datasets.dataset import Dataset, Outline
from runner_tasks.datasets.download_rules import PASSING
from runner_tasks.datasets.files import Row, is_missing, unique_keys
from runner_tasks.datasets.labels import UNLABELLED, Tag, count_rows, stated_label
from runner_tasks.datasets.links import Links
from runner_tasks.datasets.refs import Annotations, Ref, Span, Unusable, read
from runner_tasks.datasets.tars import Survey, Tar
from runner_tasks.imaging.formats import BadImage
from runner_tasks.shards.samples import Field, Sample
from runner_tasks.shards.tar import is_plain_file

if TYPE_CHECKING:
    from runner import Run

__all__ = ["UNLABELLED", "Index", "Indexer", "Item", "Wanted"]

_SPOOL, _ENTRIES = "images", "entries.jsonl"

_Place = Sequence[Any]
"""An offset, a size and a header's CRC."""


class Item(NamedTuple):
    source: File
    key: str
    label: int
    image: Ref
    split: str | None = None


class Wanted(NamedTuple):
    """What is needed of each sample besides its image and label."""

    fields: Sequence[str] = ()
    masks: Sequence[str] = ()
    objects: bool = False
    box_format: str | None = None

    @property
    def places(self) -> int:
        return 1 + len(self.fields) + len(self.masks) + 2 * self.objects


class _Entry(NamedTuple):
    """A sample of a tar or of a block, as JSON can hold it."""

    key: str
    tag: Sequence[Any]
    fault: Sequence[str] | None
    places: Sequence[_Place | None] = ()
    """Of its image, each field and mask that is wanted, and the `json` and `txt` of objects."""


class _Scan(NamedTuple):
    entries: list[_Entry]
    survey: Survey
    holder: File
    """The file that the offsets count in."""
    modified: int | None = None
    retried: Mapping[int, File] = {}
    """The holders of links that arrived at a later attempt, by their position."""


class Indexer:
    """Indexes a dataset in two steps: plain tars at once, and what must be unpacked in `build`."""

    def __init__(self, dataset: Dataset, wanted: Wanted | None = None) -> None:
        self._dataset, self._wanted = dataset, wanted or Wanted()
        self._scans: dict[int, _Scan] = {}
        self._parts: list[Tar | Block] = [*dataset.tars, *dataset.blocks]
        try:
            for number, tar in enumerate(dataset.tars):
                if is_plain_file(tar.file) and not tar.categories:
                    modified, survey = os.stat(tar.file.location).st_mtime_ns, Survey()  # noqa: PTH116
                    entries = list(_entries(tar, survey, dataset.options.image, self._wanted))
                    self._scans[number] = _Scan(entries, survey, tar.file, modified)
        except Failed as error:
            raise Refused(str(error)) from None
        if len(self._scans) == len(dataset.tars):  # an unknown split or class is refused early
            dataset.outline({tar: self._scans[n].survey for n, tar in enumerate(dataset.tars)})

    @property
    def known(self) -> int:
        """The number of samples, without those of compressed and remote tars."""
        return self._dataset.counts.total() + sum(len(s.entries) for s in self._scans.values())

    def build(self, run: "Run | None" = None, retry: bool = False) -> "Index":
        """Unpacks what allows no random access: in a run's units, or else into a nameless file.

        `retry` is as `data.retry`.
        """
        packed = {n: part for n, part in enumerate(self._parts) if n not in self._scans}
        scans, spool, image = dict(self._scans), None, self._dataset.options.image
        if run:
            scans = {number: scan._replace(modified=None) for number, scan in scans.items()}
            scans |= self._unpack_in(run, packed, retry) if packed else {}
        elif packed:
            spool = tempfile.TemporaryFile()  # noqa: SIM115
            holder = File(f"/dev/fd/{spool.fileno()}", "unpacked images")
            for number, part in packed.items():
                entries = list(_entries(part, survey := Survey(), image, self._wanted, spool))
                scans[number] = _Scan(entries, survey, holder)
            spool.flush()
        ordered = [(part, scans[number]) for number, part in enumerate(self._parts)]
        return Index(self._dataset, ordered, self._wanted, spool)

    def _unpack_in(
        self, run: "Run", packed: dict[int, Tar | Block], retry: bool
    ) -> dict[int, _Scan]:
        scans, reused = self._unpacked(run, packed)
        while retry and (failed := {n: at for n in reused if (at := _passing_faults(scans[n]))}):
            asked: dict[int, Tar | Block] = {}
            for number, positions in failed.items():
                links, last = self._parts[number], packed[number]
                assert isinstance(links, Links) and isinstance(last, Links)
                asked[number] = replace(links, attempt=last.attempt).again(positions)
            later, reused = self._unpacked(run, packed := asked)
            for number, scan in later.items():
                for position, entry in zip(failed[number], scan.entries, strict=True):
                    scans[number].entries[position] = entry
                holders = {**scans[number].retried, **dict.fromkeys(failed[number], scan.holder)}
                scans[number] = scans[number]._replace(retried=holders)
        return scans

    def _unpacked(
        self, run: "Run", packed: dict[int, Tar | Block]
    ) -> tuple[dict[int, _Scan], list[int]]:
        """Also returns the numbers of the parts that an earlier run had unpacked."""
        scans, reused, numbers, image = {}, [], list(packed), self._dataset.options.image
        for done in run.map(unpack, list(packed.values()), image=image, wanted=self._wanted):
            with (done.folder / _ENTRIES).open() as lines:
                entries = [_Entry(*json.loads(line)) for line in lines]
            scans[numbers[done.index]] = _Scan(entries, Survey.load(done.folder), done.file(_SPOOL))
            reused += [numbers[done.index]] if done.reused else []
        if lost := [part for number, part in packed.items() if number not in scans]:
            # Every later sample would get another index.
            raise Failed(f"nothing was made, since {lost[0]} couldn't be read")
        return scans, reused


def _passing_faults(scan: _Scan) -> list[int]:
    return [
        at for at, entry in enumerate(scan.entries) if entry.fault and entry.fault[0] in PASSING
    ]


class Index(Sequence[Item]):
    """Every sample of a dataset, unreadable ones too, in order."""

    def __init__(
        self,
        dataset: Dataset,
        scans: Sequence[tuple[Tar | Block, _Scan]],
        wanted: Wanted,
        spool: IO[bytes] | None,
    ) -> None:
        outline = dataset.outline({p: scan.survey for p, scan in scans if isinstance(p, Tar)})
        self.classes, self.summary, self.warnings = (
            outline.classes,
            outline.summary,
            outline.warnings,
        )
        self.counts = count_rows(outline.counts, outline.classes)
        self.descriptors = [spool.fileno()] if spool else []
        """The open files that a process needs in order to read the references."""
        if spool:
            weakref.finalize(self, spool.close)
        self._wanted, self._rows, self._beside = wanted, dataset.rows, dataset.beside
        self._items: list[Item] = []
        self._fields: dict[int, list[Span | None]] = {}
        """Of the items that have any that is wanted."""
        for part, scan in scans:
            self._add(part, scan, outline)
        is_table = bool(self._rows) and isinstance(self._rows[0].place, str)
        self._keys = None if is_table else list(unique_keys(self._rows))
        self.labels = array("q", (item.label for item in self._items))
        self.labels.extend(_label(row.tag) for row in self._rows)

    def __len__(self) -> int:
        return len(self.labels)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        if (number := range(len(self))[index] - len(self._items)) < 0:
            return self._items[number]
        row = self._rows[number]
        image = row.image
        key = image.name if self._keys is None else self._keys[number]
        fault = Unusable("missing file") if is_missing(image) else None
        if row.fault or row.bad_label:
            fault = Unusable(*row.fault or ("bad label", row.bad_label))
        return Item(image, key, _label(row.tag), fault or image, row.tag.split)

    def field(self, index: int, name: str) -> Any:
        """Returns a field that was asked for, or None: `txt` as text, `json` parsed, or bytes."""
        name, data = name.lower(), None
        if name == "cls":
            return self.labels[index]
        if (number := index - len(self._items)) >= 0:
            found = self._rows[number].load("").read([name]).get(name)
            data = found.data if found else None
        elif spans := self._fields.get(index):
            span = spans[[each.lower() for each in self._wanted.fields].index(name)]
            data = read(span) if span else None
        kind = name.rpartition(".")[2]
        if data is None or kind not in ("txt", "json"):
            return data
        try:
            return json.loads(data) if kind == "json" else data.decode("utf-8-sig", "replace")
        except ValueError as error:
            source, key, *_ = self[index]
            raise ValueError(f"the {name} of {key} in {source} is not JSON: {error}") from None

    def annotations(self, index: int) -> Annotations | None:
        """Returns the objects and masks that are wanted, or None if it can have neither."""
        wanted, notes, text = self._wanted, None, None
        masks: Sequence[Ref | None] = [None] * len(wanted.masks)
        if (number := index - len(self._items)) >= 0:
            row = self._rows[number]
            if wanted.masks:
                masks = list(map(row.load("", self._beside).companion, wanted.masks))
            if wanted.objects:
                notes, text = _notes_of(row)
        elif spans := self._fields.get(index):
            masks = spans[len(wanted.fields) :][: len(wanted.masks)]
            if wanted.objects:
                notes, data = (read(span) if span else b"" for span in spans[-2:])
                text = data.decode("utf-8-sig", "replace")
        if may_have_objects(notes, text):
            return Annotations(notes, text, tuple(masks), wanted.box_format)
        return Annotations(masks=tuple(masks)) if wanted.masks else None

    @cached_property
    def identity(self) -> str:
        """A hash of the samples' keys, labels and sizes. It stays when the dataset is moved."""
        hasher = xxhash.xxh3_128()
        for item in self:
            hasher.update(ascii((item.key, item.label, getattr(item.image, "size", None))).encode())
        return hasher.hexdigest()

    def _add(self, part: Tar | Block, scan: _Scan, outline: Outline) -> None:
        for position, (key, stated, fault, places) in enumerate(scan.entries):
            tag = outline.resolve(part, Tag(*stated)) if isinstance(part, Tar) else Tag(*stated)
            if tag:
                holder = scan.retried.get(position, scan.holder)
                image, *fields = (
                    Span(holder, at[0], at[1], at[2], scan.modified) if at else None
                    for at in places or [None] * self._wanted.places
                )
                ref = image or Unusable(*fault or ())
                if any(fields):
                    self._fields[len(self._items)] = fields
                self._items.append(Item(part.source(position), key, _label(tag), ref, tag.split))


def unpack(part: Tar | Block, folder: Path, image: str | None, wanted: Wanted) -> None:
    """Copies a part's images into one file. Their list may be too long for a unit's value."""
    survey = Survey()
    with (folder / _SPOOL).open("wb") as spool, (folder / _ENTRIES).open("w") as lines:
        entries = _entries(part, survey, image, wanted, spool, scratch=folder)
        lines.writelines(json.dumps(entry) + "\n" for entry in entries)
    survey.save(folder)


def _entries(
    part: Tar | Block,
    survey: Survey,
    image: str | None,
    wanted: Wanted,
    spool: IO[bytes] | None = None,
    scratch: Path | None = None,
) -> Iterator[_Entry]:
    """Yields a part's samples. With `spool`, their bytes are appended to that."""

    def place(found: Field | None) -> _Place | None:
        if found and spool:
            return spool.tell(), spool.write(found.data), None
        member = found.member if found else None
        return (member.offset, member.size, member.header_crc) if member else None

    is_tar = isinstance(part, Tar)
    if isinstance(part, Tar):
        samples = part.read(survey, scratch, bool(spool))
    else:
        samples = part.read(scratch) if isinstance(part, Links) else part.read()
    tags: dict[Tag, Tag] = {}  # samples share them, to save memory
    for tag, sample in samples:
        tag = tags.setdefault(tag, tag)
        try:
            found = _wanted_fields(sample, image if is_tar else None, wanted)
            if is_tar and tag.label is None and sample.get("cls"):
                stated_label(sample, None)
        except BadImage as fault:
            yield _Entry(sample.key, tag, (fault.reason, fault.detail))
        else:
            yield _Entry(sample.key, tag, None, tuple(map(place, found)))


def _wanted_fields(sample: Sample, image: str | None, wanted: Wanted) -> list[Field | None]:
    masks, notes = [sample.find(name) for name in wanted.masks], sample.get("json")
    own = sample.image(image, [mask.name for mask in masks if mask])
    found = [own, *(sample.get(name.lower()) for name in wanted.fields), *masks]
    if not wanted.objects:
        return found
    has_objects = may_have_objects(notes.data if notes else None, text_of(sample))
    return found + ([notes, sample.get("txt")] if has_objects else [None, None])


def _notes_of(row: Row) -> tuple[bytes | None, str | None]:
    """Returns a row's `json` and `txt`."""
    if not any(name in ("json", "txt") for name, _ in row.companions):
        return row.columns, row.caption
    sample = row.load("").read(["json", "txt"])
    return notes.data if (notes := sample.get("json")) else None, text_of(sample)


def _label(tag: Tag) -> int:
    return tag.label if isinstance(tag.label, int) else UNLABELLED
