"""A shard's members as samples, by WebDataset's rule: `dir/key.field`, cut at the first dot."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import NamedTuple

from runner_tasks.imaging.formats import EXTENSIONS, BadImage
from runner_tasks.shards.tar import Archive, BadTar, Member, contents, members

MAX_SAMPLE_BYTES = 1 << 30
# An unsorted tar repeats one of its first keys; remembering every key would grow with the tar.
_KEYS_REMEMBERED = 100_000
_MEMBERS_HELD = 10_000
_NAME = re.compile(r"(?:\./)*+(?!__[^/]*__(?:/|$)|__MACOSX/)((?:.*/)?[^./]+)\.([^/]*)", re.DOTALL)
SYSTEM_FILES = ("thumbs.db", "desktop.ini")

_Part = tuple[str, str, Member]
"""Key, field name and member."""


class Field(NamedTuple):
    name: str
    data: bytes
    member: Member | None = None
    """Where it lies, if it was read from a tar."""


@dataclass
class Sample:
    key: str
    fields: list[Field] = field(default_factory=list)
    fault: BadImage | None = None
    """Why it can't be used, if that is plain before any decoding."""
    progress: float = 0.0
    """About how much of its source lies before it."""
    warnings: list[str] = field(default_factory=list)
    """Each continues a sentence that starts with "samples"."""
    objects: int = 0
    """How many were moved with its pixels."""
    hashes: bytes = b""
    """Of its original image, once that has been resized: the bytes', and perhaps the pixels'."""

    def get(self, name: str) -> Field | None:
        """Returns the field of this lower-case name. WebDataset ignores letter case too."""
        return next((each for each in self.fields if each.name.lower() == name), None)

    def find(self, name: str) -> Field | None:
        """Returns the field `name`, or else the one with that name before its extension."""
        name = name.lower()
        named = (each for each in self.fields if each.name.lower().rpartition(".")[0] == name)
        return self.get(name) or next(named, None)

    def put(self, new: Field) -> None:
        """Replaces the data of the field of that name, or else adds the field."""
        old = self.get(new.name)
        replaced = [Field(each.name, new.data) if each is old else each for each in self.fields]
        self.fields = replaced if old else [*replaced, new]

    def image(self, name: str | None = None, masks: Collection[str] = ()) -> Field:
        """Returns the field `name`. By default: a plain image extension, else the only image."""
        if self.fault:
            raise self.fault
        if name:
            found = list(filter(None, [self.find(name)]))
        else:
            found = [f for f in self.fields if is_image(f.name) and f.name not in masks]
            found = [each for each in found if "." not in each.name][:1] or found
        if len(found) == 1:
            return found[0]
        present = ", ".join(each.name for each in self.fields[:10])
        if found:
            raise BadImage("several image fields", f"it has {present}; name one with data.image")
        raise BadImage(f"no {name or 'image'} field", f"it has {present}")


def is_image(name: str) -> bool:
    """Returns whether a field's name, such as `jpg` or `seg.png`, is that of an image."""
    return name.rpartition(".")[2].lower() in EXTENSIONS


def read_samples(
    archive: Archive, wanted: Callable[[str], bool] = lambda name: True
) -> Iterator[Sample]:
    """Yields samples in the order of their first members. Only `wanted` fields get data."""
    for key, group in _groups(_together(archive) if archive.seekable else _parts(archive)):
        sample, names, size = Sample(key), set(), 0
        for _, name, member in group:
            if name.lower() in names:
                sample.fault = BadImage("duplicate field", f"{member.name} appears twice")
            elif not member.regular:
                advice = "make the tar with --dereference --hard-dereference"
                sample.fault = BadImage("link instead of a file", f"{member.name}; {advice}")
            elif (size := size + member.size) > MAX_SAMPLE_BYTES:
                sample.fault = too_large()
            names.add(name.lower())
            if not sample.fault:
                data = contents(archive.read, member.offset, member.size) if wanted(name) else b""
                sample.fields.append(Field(name, data, member))
            if len(names) == 1 and archive.size:
                sample.progress = member.offset / archive.size
        yield sample


def first_key_in(archive: Archive) -> str:
    """Returns the key of the first sample, from its first header alone."""
    return next(_parts(archive))[0]


def too_large() -> BadImage:
    return BadImage("too large", f"a sample may hold {MAX_SAMPLE_BYTES >> 30} GiB")


class _Unsorted(BadTar):
    pass


def _parts(archive: Archive) -> Iterator[_Part]:
    for member in members(archive.read):
        folder, _, base = member.name.removeprefix("./").rpartition("/")
        if not base:
            archive.empty_folders.discard(folder.rpartition("/")[0])
            archive.empty_folders.add(folder)
        elif base[0] != "." and base.lower() not in SYSTEM_FILES:
            archive.empty_folders.discard(folder)
            if match := _NAME.fullmatch(member.name):
                yield match[1], match[2], member


def _groups(parts: Iterable[_Part]) -> Iterator[tuple[str, Iterator[_Part]]]:
    seen: set[int] = set()
    for key, group in groupby(parts, itemgetter(0)):
        if hash(key) in seen:
            raise _Unsorted(
                f"has the files of sample {key!r} apart, and a stream can't go back for them; "
                "sort it (tar --sort=name), or give it as a local file"
            )
        if len(seen) < _KEYS_REMEMBERED:
            seen.add(hash(key))
        yield key, group


def _together(archive: Archive) -> Iterator[_Part]:
    """Yields each sample's members side by side. A large tar's are held only if unsorted."""
    rest = _parts(archive)
    first = list(islice(rest, _MEMBERS_HELD))
    if len(first) < _MEMBERS_HELD:
        return _regrouped(first)
    try:
        for _ in _groups(chain(first, rest)):
            pass
    except _Unsorted:
        return _regrouped(_parts(archive))
    return _parts(archive)


def _regrouped(parts: Iterable[_Part]) -> Iterator[_Part]:
    by_key: dict[str, list[_Part]] = {}
    for part in parts:
        by_key.setdefault(part[0], []).append(part)
    return chain.from_iterable(by_key.values())
