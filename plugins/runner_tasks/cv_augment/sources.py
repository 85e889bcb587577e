"""What a loader reads from: a dataset as the task has it, or the caller's own sequence."""

import hashlib
import json
import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from runner import File, Input, Refused
from runner_tasks.cv_augment.annotations import example_indices
from runner_tasks.datasets.annotations import FORMAT
from runner_tasks.datasets.index import UNLABELLED, Indexer, Wanted
from runner_tasks.datasets.layouts import open_dataset
from runner_tasks.datasets.refs import Annotations, Ref, ref_to
from runner_tasks.imaging.formats import EXTENSIONS


class DatasetSource:
    """An input, read as the task reads `data.in`. `keys` are the other `data.` keys."""

    def __init__(self, given: Input, keys: Mapping[str, Any], wanted: Wanted) -> None:
        for run in given.runs:
            if run.status != "succeeded":
                raise Refused(f"the run {run.name} has the status {run.status}; run it again")
        if given.damage:
            raise Refused(f"{given.damage[0]}; run its command again")
        self._index = index = Indexer(
            open_dataset(given, **keys, beside=wanted.masks), wanted
        ).build()
        self.labels = np.array(index.labels, np.int64)
        self.classes, self.summary = index.classes, index.summary
        self.descriptors = index.descriptors
        self.field, self.annotations = index.field, index.annotations
        logging.getLogger(__package__).info("%s", index.summary)
        for warning in index.warnings:
            warnings.warn(warning, stacklevel=4)

    def image(self, index: int) -> Ref:
        return self._index[index].image

    def name(self, index: int) -> str:
        source, key, *_ = self._index[index]
        return str(source) if _is_image(source.name) else f"{key} in {source}"

    def identity(self) -> str:
        return self._index.identity


class SequenceSource:
    """Encoded images, paths or rows. Each is fetched only when it is needed."""

    def __init__(self, items: Sequence[Any], labels: ArrayLike | None, wanted: Wanted) -> None:
        given = np.full(len(items), UNLABELLED) if labels is None else np.asarray(labels)
        if given.shape != (len(items),) or (given.size and given.dtype.kind not in "iub"):
            raise ValueError(f"labels must be {len(items):,} integers, one for each image")
        self._items, self.labels = items, given.astype(np.int64)
        self._wanted = wanted
        self.classes: dict[str, int] = {}
        self.descriptors: list[int] = []
        with_labels = "without labels" if labels is None else "with the labels given"
        self.summary = f"a sequence of {len(items):,} images, {with_labels}"

    def image(self, index: int) -> Ref:
        return ref_to(self._items[index])

    def name(self, index: int) -> str:
        image = self.image(index)
        return f"image {index}" + (f" ({image})" if isinstance(image, File) else "")

    def field(self, index: int, name: str) -> Any:
        row = self._items[index]
        return row.get(name) if isinstance(row, Mapping) else None

    def annotations(self, index: int) -> Annotations | None:
        wanted = self._wanted
        if not (wanted.masks or wanted.objects) or not isinstance(
            row := self._items[index], Mapping
        ):
            return None
        keys = ("objects", FORMAT, "width", "height") if wanted.objects else ()
        notes = json.dumps({key: row[key] for key in keys if key in row}, default=_as_list)
        masks = (None if row.get(name) is None else ref_to(row[name]) for name in wanted.masks)
        return Annotations(notes.encode(), None, tuple(masks), wanted.box_format)

    def identity(self) -> str:
        """Hashes the labels and some images: reading all could take as long as an epoch."""
        digest = hashlib.blake2b(self.labels.tobytes(), digest_size=16)
        for image in examples(self):
            name = image.name if isinstance(image, File) else ""
            digest.update(image if isinstance(image, bytes) else os.fsencode(name))
        return digest.hexdigest()


Source = DatasetSource | SequenceSource


def open_source(
    given: Any, labels: ArrayLike | None, keys: Mapping[str, Any], wanted: Wanted
) -> Source:
    """Returns the source for a loader's arguments, or raises ValueError if they don't fit it."""
    if hasattr(given, "iloc"):  # A pandas column is indexed by row name, not by position.
        given = list(given)
    source: Source
    if isinstance(given, str | os.PathLike) or (labels is None and _names_inputs(given)):
        if labels is not None:
            raise ValueError("labels go with a sequence of images; an input has its own")
        source = DatasetSource(Input(given), keys, wanted)
    elif unused := [key for key, value in keys.items() if value is not None and key != "root"]:
        raise ValueError(f"{unused[0]} is for a dataset's path, not for a sequence of images")
    else:
        source = SequenceSource(given, labels, wanted)
    return source


def examples(source: Source) -> list[Ref]:
    """Returns a few dozen images from all through the source."""
    return [source.image(index) for index in example_indices(len(source.labels))]


def _as_list(array: Any) -> Any:
    return array.tolist() if hasattr(array, "tolist") else str(array)


def _names_inputs(items: Sequence[Any]) -> bool:
    """Says whether the sequence names inputs, which get sorted, rather than single images."""
    if len(items) == 0 or not isinstance(items[0], str | os.PathLike):
        return False
    return not all(_is_image(path.name) and path.is_file() for path in map(Path, items))


def _is_image(name: str) -> bool:
    return name.rpartition(".")[2].lower() in EXTENSIONS
