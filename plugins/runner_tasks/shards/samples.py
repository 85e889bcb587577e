"""A shard's members as samples, by WebDataset's rule: `dir/key.field`, cut at the first dot."""

import re
from collections.abc import Callable, Iterable, Iterator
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
    offset: int = 0
    size: int = 0


@dataclass
class Sample:
    key: str
    fields: list[Field] = field(default_factory=list)
    fault: BadImage | None = None
    """Why it can't be used, if that is plain before any decoding."""
    progress: float = 0.0
    """About how much of its source lies before it."""

    def get(self, name: str) -> Field | None:
        """Letter case aside, as WebDataset reads names."""
        return next((each for each in self.fields if each.name.lower() == name), None)

    def image(self, name: str | None = None) -> Field:
        """The field `name`, or else the first that is a plain image extension."""
        if self.fault:
            raise self.fault
        for each in self.fields:
            if each.name.lower() in ((name.lower(),) if name else EXTENSIONS):
                return each
        present = ", ".join(each.name for each in self.fields[:10])
        raise BadImage(f"no {name or 'image'} field", f"it has {present}")


def read_samples(
    archive: Archive, wanted: Callable[[str], bool] = lambda name: True
) -> Iterator[Sample]:
    """Samples in the order of their first members. Fields that aren't `wanted` have no data."""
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
                place = (member.offset, member.size)
                data = contents(archive.read, *place) if wanted(name) else b""
                sample.fields.append(Field(name, data, *place))
        first = sample.fields[0].offset if sample.fields else member.offset
        sample.progress = first / archive.size if archive.size else 0.0
        yield sample


def too_large() -> BadImage:
    return BadImage("too large", f"a sample may hold {MAX_SAMPLE_BYTES >> 30} GiB")


class _Unsorted(BadTar):
    pass


def _parts(archive: Archive) -> Iterator[_Part]:
    for member in members(archive.read):
        match = _NAME.fullmatch(member.name)
        if match and member.name.rpartition("/")[2].lower() not in SYSTEM_FILES:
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
    """The members with each sample's side by side. A large tar's are held only if they must be."""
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
