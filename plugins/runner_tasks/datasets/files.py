"""Samples that are image files, whether a folder or a table lists them."""

import errno
import json
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import msgspec

from runner import File, spread
from runner_tasks.datasets.labels import Tag, json_of
from runner_tasks.imaging.formats import EXTENSIONS, BadImage
from runner_tasks.shards.samples import MAX_SAMPLE_BYTES, Field, Sample, too_large

_MISSING = "missing"
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)


@dataclass(frozen=True, slots=True)
class ImageFile:
    """One image file and all that belongs to it."""

    key: str
    image: File
    tag: Tag
    companions: tuple[tuple[str, File], ...] = ()
    """The files beside it, each with its field's name."""
    columns: bytes = b""
    """A JSON object of its row's other columns."""
    caption: str | None = None
    field: str = ""
    """The name of the image's own field, where that isn't its extension."""
    fault: tuple[str, str] | None = None
    """Why its annotations can't be used: a reason and a detail."""

    def companion(self, name: str) -> File | None:
        """Returns the file of the field `name`, which may lack its extension."""
        named = (file for own, file in self.companions if name.lower() in (own, stem(own)))
        return next(named, None)

    def read(self, only: Collection[str] | None = None) -> Sample:
        """Returns the sample, with all its fields or `only` these."""
        ending = extension(self.image.name)
        own = (self.field or (ending if ending in EXTENSIONS else "jpg"), self.image)
        files = [each for each in (own, *self.companions) if only is None or each[0] in only]
        sample = Sample(self.key)
        try:
            if self.fault:
                raise BadImage(*self.fault)
            if sum(file.size or 0 for _, file in files) > MAX_SAMPLE_BYTES:
                raise too_large()
            for name, file in files:
                if sample.get(name):
                    raise BadImage("duplicate field", f"{file.name} is a second {name} file")
                if file is not self.image and is_missing(file):
                    raise BadImage("missing file", f"its {name}, {file}")
                sample.fields.append(Field(name, read_file(file)))
        except BadImage as fault:
            sample.fault = fault
        if self.caption is not None:
            sample.put(Field("txt", self.caption.encode(errors="replace")))
        if self.columns and (only is None or "json" in only):
            merged = (json_of(sample) or {}) | json.loads(self.columns)
            sample.put(Field("json", json.dumps(merged).encode()))
        return sample


class Row(msgspec.Struct, gc=False):
    """An ImageFile in little memory, since a table may have millions."""

    name: str
    place: File | str
    """The file, or the folder in which `name` has yet to be looked up."""
    tag: Tag
    columns: bytes = b""
    caption: str | None = None
    companions: tuple[tuple[str, File], ...] = ()
    field: str = ""
    bad_label: str = ""
    """What is wrong with its label's file. Only those who need labels reject it for that."""
    fault: tuple[str, str] | None = None

    @property
    def image(self) -> File:
        return self.place if isinstance(self.place, File) else look_up(self.place, self.name)

    def load(self, key: str, beside: Collection[str] = ()) -> ImageFile:
        """Looks up the image and, for a table's, the fields `beside` it, such as `seg.png`."""
        image, companions = self.image, self.companions
        if isinstance(self.place, str):
            found = ((name, look_up(self.place, f"{stem(image.name)}.{name}")) for name in beside)
            companions += tuple(e for e in found if not is_missing(e[1]) and e[1] != image)
        notes = (self.columns, self.caption, self.field, self.fault)
        return ImageFile(key, image, self.tag, companions, *notes)


@dataclass
class Listing:
    """The image files of a folder or of tables, with what was learnt in reading them."""

    rows: list[Row] = field(default_factory=list)
    label_source: str = ""
    unused_classes: set[str] = field(default_factory=set)
    """Classes that need have no sample, such as empty folders."""
    class_lists: list[dict[str, int]] = field(default_factory=list)
    """Class names that came with their numbers."""
    block_classes: dict[File, dict[str, int]] = field(default_factory=dict)
    """The classes that the labels of a block stand for, by its file."""
    warnings: list[str] = field(default_factory=list)
    has_urls: bool = False
    """Whether the rows' names are URLs."""


@dataclass(frozen=True)
class Files:
    """Consecutive image files, as one part of a dataset."""

    images: tuple[ImageFile, ...]

    def read(self) -> Iterator[tuple[Tag, Sample]]:
        is_remote = self.images[0].image.path is None  # then the reading is mostly waiting
        samples = (spread if is_remote else map)(ImageFile.read, self.images)
        for number, (image, sample) in enumerate(zip(self.images, samples, strict=True)):
            sample.progress = number / len(self.images)
            yield image.tag, sample

    def source(self, position: int) -> File:
        return self.images[position].image

    def __str__(self) -> str:
        return f"the {len(self.images):,} images from {self.images[0].image}"


def look_up(folder: str, name: str) -> File:
    """Returns the local file at a table's path, which is never a pattern or a command."""
    for spelling in dict.fromkeys([name, name.replace("\\", "/")]):  # a table from Windows
        location = os.path.join(folder, spelling.removeprefix("./"))  # noqa: PTH118
        try:
            with suppress(ValueError):  # a null byte
                status = os.stat(location)  # noqa: PTH116
                if stat.S_ISREG(status.st_mode):
                    return File(location, spelling, status.st_size, str(status.st_mtime_ns))
        except OSError as error:
            if error.errno not in _NO_SUCH_FILE:
                raise
    return File(location, name, None, _MISSING)


def is_missing(file: File) -> bool:
    return file.stamp == _MISSING


def read_file(file: File) -> bytes:
    """Returns a file's bytes. Only its absence is BadImage: other errors may be the machine's."""
    if not is_missing(file):
        with suppress(FileNotFoundError):
            return file.read_bytes()
    raise BadImage("missing file")


def extension(name: str) -> str:
    before, _, last = name.rpartition("/")[2].rpartition(".")
    return last.lower() if before else ""


def stem(name: str) -> str:
    return name.rpartition(".")[0] if extension(name) else name


def unique_keys(rows: Sequence[Row]) -> Iterator[str]:
    """Yields each row's WebDataset key: its path without the extension, made distinct."""
    stems = (row.name[: -len(row.field) - 1] if row.field else stem(row.name) for row in rows)
    return distinct_keys(stems, lambda number: extension(rows[number].name))


def distinct_keys(names: Iterable[str], suffix: Callable[[int], str]) -> Iterator[str]:
    """Yields a WebDataset key for each name. One that repeats gets the suffix for its position."""
    plain = list(map(_plain_key, names))
    reserved, given = set(plain), set[str]()
    repeats: dict[str, Iterator[int]] = {}
    for number, key in enumerate(plain):
        if key in given:
            key = longer = f"{key}_{suffix(number)}"
            while key in given or key in reserved:
                key = f"{longer}_{next(repeats.setdefault(longer, count(2)))}"
        given.add(key)
        yield key


def _plain_key(path: str) -> str:
    """WebDataset ends a key at the file name's first dot, and skips `__folders__` like this."""
    *folders, base = path.replace("\\", "/").split("/")
    inside = [folder for folder in folders if folder not in ("", ".", "..")]  # safe to unpack
    return re.sub(r"^__+(?=[^/]*/)", "_", "/".join([*inside, base.replace(".", "_")]))
