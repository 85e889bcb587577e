"""Every sample of an input, in order: its label, and where its image lies."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from runner import Failed, File, Input, Refused
from runner_tasks.cv_augment.lists import UNLABELLED, as_number, labels_of, parse_list
from runner_tasks.cv_augment.stored import Span, Stored, Unusable
from runner_tasks.imaging.formats import BadImage
from runner_tasks.shards.folders import ImageFile, extension, gather, read_file
from runner_tasks.shards.samples import read_samples
from runner_tasks.shards.sources import classes_in, input_warnings, sources_of
from runner_tasks.shards.tar import is_plain_file, open_archive


class Item(NamedTuple):
    source: File
    key: str
    label: int
    image: Stored


class Entry(NamedTuple):
    """A shard's sample."""

    key: str
    label: int = UNLABELLED
    offset: int = 0
    size: int = 0
    fault: Unusable | None = None

    def item(self, shard: File, holder: File) -> Item:
        """`holder` is the file that the offset counts in."""
        return Item(shard, self.key, self.label, self.fault or Span(holder, self.offset, self.size))


@dataclass(frozen=True)
class Catalog:
    parts: list[list[Item] | File]
    """A file is a compressed or streamed shard, whose samples are known once it is unpacked."""
    classes: dict[str, int]
    doubts: Sequence[str] = ()

    @property
    def packed(self) -> list[File]:
        return [part for part in self.parts if isinstance(part, File)]

    def items(self, unpacked: Mapping[File, list[Item]]) -> list[Item]:
        lists = (unpacked.get(part, []) if isinstance(part, File) else part for part in self.parts)
        return [item for part in lists for item in part]


def catalog_of(given: Input, root: Path | None = None) -> Catalog:
    """Raises Refused if the input holds no images, or a list or a plain tar can't be read."""
    sources = sources_of(given)
    if not sources.shards and not sources.images:
        if not (lists := [file for file in sources.others if not file.listed]):
            raise Refused(f"{given} holds no images and no tars; a list file must be named itself")
        return _from_lists(lists, root)
    try:
        shards = [
            [entry.item(shard, shard) for entry in entries_of(shard)]
            if is_plain_file(shard)
            else shard
            for shard in sources.shards
        ]
    except Failed as error:
        raise Refused(str(error)) from None
    loose = [_from_loose(each) for each in gather(sources.images, sources.others)]
    return Catalog([*shards, loose], classes_in(given, sources), [*input_warnings(sources)])


def entries_of(
    shard: File, spool: IO[bytes] | None = None, scratch: Path | None = None
) -> Iterator[Entry]:
    """With `spool`, the images are appended to that, and the offsets count in it."""
    with open_archive(shard, scratch) as archive:
        for sample in read_samples(archive, lambda name: bool(spool) or name.lower() == "cls"):
            try:
                image, label = sample.image(), sample.get("cls")
                number = _label(label.data) if label else UNLABELLED
            except BadImage as fault:
                yield Entry(sample.key, fault=Unusable(fault.reason, fault.detail))
                continue
            yield Entry(sample.key, number, spool.tell() if spool else image.offset, image.size)
            if spool:
                spool.write(image.data)


def _label(text: bytes) -> int:
    number = as_number(text.decode("utf-8-sig", "replace").strip())
    if number is None:
        raise BadImage("bad label", f"cls should be a whole number, not {text[:40]!r}")
    return number


def _from_loose(loose: ImageFile) -> Item:
    label = UNLABELLED if loose.label is None else loose.label
    try:
        if beside := [file for file in loose.companions if extension(file) == "cls"]:
            label = _label(read_file(beside[0]))
    except BadImage as fault:
        return Item(loose.image, loose.key, label, Unusable(fault.reason, fault.detail))
    return Item(loose.image, loose.key, label, loose.image)


def _from_lists(lists: Sequence[File], root: Path | None) -> Catalog:
    lines, images = [], []
    for file in lists:
        if not (folder := root or (file.path and file.path.parent)):
            raise Refused(f"{file} isn't a local file; say where its images lie with data.root")
        try:
            own = list(parse_list(file.read_text()))
            labels_of(own)
        except UnicodeDecodeError:
            raise Refused(f"{file} is no image, tar or UTF-8 list of `path label` lines") from None
        except ValueError as error:
            raise Refused(f"{file}: {error}") from None
        if not own:
            raise Refused(f"{file} lists no images; each line should be a path and a label")
        found = [_listed_image(folder, line.path) for line in own]
        if all(image.size is None for image in found):
            raise Refused(
                f"{file}: none of its images exists; line {own[0].number} stands for {found[0]}. "
                "Paths come first on a line, and start at the list's folder or at data.root"
            )
        lines += own
        images += found
    try:
        labels, classes = labels_of(lines)
    except ValueError:
        raise Refused("some of the lists have numbers for labels, and some have names") from None
    items = [
        Item(image, image.name, label, Unusable("missing file") if image.size is None else image)
        for image, label in zip(images, labels, strict=True)
    ]
    return Catalog([items], classes)


def _listed_image(folder: Path, name: str) -> File:
    """One that has no size is missing. A list from Windows has backslashes."""
    for spelling in dict.fromkeys([name, name.replace("\\", "/")]):
        location = str(folder / spelling)
        try:
            status = os.stat(location)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISREG(status.st_mode):
            return File(location, spelling, status.st_size, str(status.st_mtime_ns))
    return File(location, name)
