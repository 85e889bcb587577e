"""ImageFile image files as samples: distinct keys, the files beside them, and classes by folder."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from runner import File
from runner_tasks.imaging.formats import BadImage
from runner_tasks.shards.samples import MAX_SAMPLE_BYTES, Field, Sample, too_large


@dataclass(frozen=True, slots=True)
class ImageFile:
    """One image file and what belongs to it."""

    key: str
    image: File
    companions: tuple[File, ...]
    label: int | None

    def read(self) -> Sample:
        sample, files = Sample(self.key), (self.image, *self.companions)
        try:
            if sum(file.size or 0 for file in files) > MAX_SAMPLE_BYTES:
                raise too_large()
            for file in files:
                if sample.get(name := extension(file)):
                    raise BadImage("duplicate field", f"{file.name} is a second {name} file")
                sample.fields.append(Field(name, read_file(file)))
        except BadImage as fault:
            sample.fault = fault
        if self.label is not None and not sample.get("cls"):
            sample.fields.append(Field("cls", b"%d" % self.label))
        return sample


def extension(file: File) -> str:
    stem, _, last = file.name.rpartition("/")[2].rpartition(".")
    return last.lower() if stem else ""


def read_file(file: File) -> bytes:
    """Other errors pass: they may be gone next time, so they must not be recorded for reuse."""
    try:
        return file.read_bytes()
    except FileNotFoundError:
        raise BadImage("missing file") from None


def classes_of(images: Iterable[File]) -> dict[str, int]:
    """The top-level folders, numbered in sorted order as torchvision's ImageFolder does."""
    folders = {file.name.partition("/")[0] for file in images if "/" in file.name}
    return {name: number for number, name in enumerate(sorted(folders))}


def gather(images: Sequence[File], others: Iterable[File]) -> Iterator[ImageFile]:
    """`a.jpg` is joined by `a.txt`, `a.json` and the like, and by `a.jpg.txt`."""
    beside: dict[str, list[File]] = {}
    for file in others:
        if extension(file):
            beside.setdefault(_stem(file.location), []).append(file)
    classes = classes_of(images)
    for key, image in zip(_keys(images), images, strict=True):
        companions = (*beside.get(_stem(image.location), ()), *beside.get(image.location, ()))
        folder, slash, _ = image.name.partition("/")
        yield ImageFile(key, image, companions, classes[folder] if slash else None)


def unattached(images: Iterable[File], others: Sequence[File]) -> list[File]:
    """Those of `others` that `gather` joins to no image."""
    owners = {name for image in images for name in (image.location, _stem(image.location))}
    return [file for file in others if not (extension(file) and _stem(file.location) in owners)]


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _keys(images: Sequence[File]) -> Iterator[str]:
    plain = [_plain_key(image.name) for image in images]
    reserved, given = set(plain), set[str]()
    repeats: dict[str, Iterator[int]] = {}
    for key, image in zip(plain, images, strict=True):
        if key in given:
            key = longer = f"{key}_{extension(image)}"
            while key in given or key in reserved:
                key = f"{longer}_{next(repeats.setdefault(longer, count(2)))}"
        given.add(key)
        yield key


def _plain_key(name: str) -> str:
    """WebDataset ends a key at the file name's first dot, and skips `__folders__` like this."""
    folder, slash, base = _stem(name).rpartition("/")
    return re.sub(r"^__+(?=[^/]*/)", "_", folder + slash + base.replace(".", "_"))
