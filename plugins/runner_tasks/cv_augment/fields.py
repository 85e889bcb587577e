"""A batch's third item: objects and masks that follow the pixels, and other fields."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from runner_tasks.cv_augment.annotations import Moved, check_box_format, example_indices
from runner_tasks.cv_augment.sources import Source
from runner_tasks.datasets import yolo_text
from runner_tasks.datasets.annotations import box_key
from runner_tasks.datasets.index import Wanted
from runner_tasks.datasets.refs import Annotations
from runner_tasks.imaging.formats import BadImage
from runner_tasks.shards.samples import is_image

OBJECTS = "objects"
_CANNOT_FOLLOW = "can follow only a Transform, as what a function does to the pixels is unknown"


class Fields:
    """Raises ValueError for what no sample has, and warns of what won't fit the pixels."""

    def __init__(self, source: Source, wanted: Wanted, is_function: bool) -> None:
        self._source, self._masks, self._warned = source, wanted.masks, set[str]()
        self._moves_objects = wanted.objects and any(map(_has_objects, self._every()))
        self._plain = [n for n in wanted.fields if n != OBJECTS or not self._moves_objects]
        if is_function and (self._masks or self._moves_objects):
            raise ValueError(f"objects and masks {_CANNOT_FOLLOW}")
        examples = example_indices(len(source.labels))
        if wanted.box_format:
            check_box_format(filter(None, map(source.annotations, examples)), wanted.box_format)
        for number, name in enumerate(self._masks):
            if all(own.masks[number] is None for own in self._every()):
                raise ValueError(f"masks: no sample has a field {name!r} ({source.summary})")
        for name in self._plain:
            self._check_present(name)
            unmoved = (_unmoved(name, source.field(index, name)) for index in examples)
            if why := next(filter(None, unmoved), None):
                warnings.warn(f"the field {name!r} {why}", stacklevel=3)

    def __bool__(self) -> bool:
        return bool(self._plain or self._masks or self._moves_objects)

    def annotations(self, index: int) -> Annotations | None:
        return self._source.annotations(index) if self._masks or self._moves_objects else None

    def of_batch(self, indices: Sequence[int], moved: Sequence[Moved | None]) -> dict[str, Any]:
        fields = {name: [self._source.field(i, name) for i in indices] for name in self._plain}
        if self._moves_objects:
            fields[OBJECTS] = [each and each.objects for each in moved]
        for number, name in enumerate(self._masks):
            fields[name] = [each and each.masks[number] for each in moved]
        for index, each in zip(indices, moved, strict=True):
            for doubt in {*(each.doubts if each else ())} - self._warned:
                self._warned.add(doubt)
                warnings.warn(f"samples such as {self._source.name(index)} {doubt}", stacklevel=5)
        return fields

    def _every(self) -> Iterator[Annotations]:
        return filter(None, map(self._source.annotations, range(len(self._source.labels))))

    def _check_present(self, name: str) -> None:
        if any(self._source.field(i, name) is not None for i in range(len(self._source.labels))):
            return
        if name == OBJECTS and any(b'"objects"' in (own.notes or b"") for own in self._every()):
            raise ValueError("fields: json.objects doesn't say how to read a box; give box_format")
        raise ValueError(f"fields: no sample has a field {name!r} ({self._source.summary})")


def _has_objects(annotations: Annotations) -> bool:
    try:
        return annotations.objects() is not None
    except BadImage:
        return True


def _unmoved(name: str, value: Any) -> str | None:
    """Returns why a field's value won't fit the cropped pixels, if it won't."""
    advice = "fields=['objects'] follows them, with box_format if the dataset doesn't state one"
    if (
        box_key(value)
        or box_key({name: value})
        or (isinstance(value, str) and yolo_text.is_labels(value))
    ):
        return f"has boxes that are not moved with the pixels; {advice}"
    if value is not None and "." in name and is_image(name):
        return f"is not moved with the pixels; if it is a mask, give masks=[{name!r}]"
    return None
