"""What the layouts for detection share: their images as rows, and their classes."""

import os
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from runner import File, Input, Refused
from runner_tasks.datasets.dataset import Dataset, add_labels
from runner_tasks.datasets.files import Listing, Row, look_up
from runner_tasks.datasets.folders import image_rows
from runner_tasks.datasets.labels import Classes, Tag, plural, some
from runner_tasks.datasets.layouts.folders import is_image_file
from runner_tasks.datasets.layouts.reader import Claim, Reader
from runner_tasks.datasets.tables import Options


class Annotated(Reader):
    """Reads annotations as the dataset is opened, so that each unit gets its own as values."""

    name: str

    def takes(self, options: Options) -> bool:
        return not (options.image or options.label)

    def fill(self, dataset: Dataset, claim: Claim) -> None:
        listing = self.read(dataset, claim)
        if not listing.rows and not dataset.split:
            raise Refused(f"the annotations in {claim.given} name no image")
        dataset.layout, dataset.has_objects = self.name, True
        add_labels(dataset, listing)

    @abstractmethod
    def read(self, dataset: Dataset, claim: Claim) -> Listing:
        """Returns the rows. Its one class list has the classes of their objects."""


class Images:
    """An input's images, each with the files beside it. Others are looked up on the disk."""

    def __init__(self, files: Sequence[File], beside: Collection[str] = ()) -> None:
        images, others = list[File](), list[File]()
        for file in files:
            if is_image_file(file):
                images.append(File(file.location, file.name, file.size, file.stamp))
            else:
                others.append(file)
        self.rows = {row.image.location: row for row in image_rows(images, others, beside)}
        self._beside, self._taken = beside, set[str]()

    def has(self, folder: str, name: str) -> bool:
        location = f"{folder}/{name}"
        return location in self.rows or (folder[:1] == "/" and os.path.isfile(location))  # noqa: PTH113

    def take(self, folder: str, name: str, tag: Tag) -> Row:
        """Returns a new row for an image, which may be missing."""
        name = name.replace("\\", "/").removeprefix("./")
        if row := self.rows.get(location := f"{folder}/{name}"):
            self._taken.add(location)
            return msgspec.structs.replace(row, tag=tag)
        loaded = Row(name, folder, tag).load("", self._beside)
        self._taken.add(loaded.image.location)
        return Row(name, loaded.image, tag, companions=loaded.companions)

    def left_out(self, why: str) -> Iterator[str]:
        if left := [location for location in self.rows if location not in self._taken]:
            yield f"{why} leave out {plural(len(left), 'image')}: {left[0]}"


def folder_of(file: File) -> str:
    return file.location.rpartition("/")[0]


def parent_of(folder: str) -> str:
    return folder.rpartition("/")[0]


def base_of(location: str) -> str:
    return location.rpartition("/")[2]


def files_in(folder: str) -> Sequence[File]:
    """Returns the files of a local folder that was not given itself, if it is there."""
    return Input(folder).files() if folder[:1] == "/" and Path(folder).is_dir() else ()


def missing_image(folder: str, name: str, tag: Tag, why: str) -> Row:
    return Row(name, look_up(folder, name), tag, fault=("missing image", why))


def label_of(name: str, own: Mapping[str, int], given: Classes) -> int:
    """Returns a class's label: by `data.classes`, if that is given."""
    labels = given.labels if given.fixed else own
    if name not in labels:
        raise Refused(f"the class {name!r} is not in data.classes, which has {some(labels)}")
    return labels[name]
