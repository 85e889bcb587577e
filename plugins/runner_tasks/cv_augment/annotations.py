"""Moves a sample's objects and masks with its crop, for the task and for the loader."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from runner_tasks.datasets.refs import Annotations, read
from runner_tasks.imaging.boxes import check_boxes, is_misread
from runner_tasks.imaging.formats import BadImage
from runner_tasks.imaging.geometry import Geometry

_EXAMPLES = 64
NO_MASK = 255
"""The id of every pixel of a sample that has no mask, in the task's batches."""


class Moved(NamedTuple):
    objects: dict[str, Any] | None
    masks: list[NDArray[Any] | None]
    doubts: list[str]
    """Each continues a sentence that starts with "samples"."""


def move(annotations: Annotations, geometry: Geometry) -> Moved:
    """Raises BadImage for annotations that don't fit the image."""
    from runner_tasks.imaging.masks import move_mask  # only workers need Pillow

    masks = [None if r is None else move_mask(read(r), geometry)[0] for r in annotations.masks]
    if objects := annotations.objects():
        return Moved(objects.moved(geometry), masks, [*objects.doubts(geometry)])
    return Moved(None, masks, [])


def example_indices(count: int) -> range:
    """Returns a few dozen indices from all through a dataset."""
    return range(0, count, count // _EXAMPLES + 1)


def check_box_format(examples: Iterable[Annotations], box_format: str) -> None:
    """Raises ValueError if some samples show that the others' boxes would be nonsense."""
    faults, count = [], 0
    for annotations in examples:
        try:
            if objects := annotations.objects():
                check_boxes(objects.columns["bbox"], objects.box_format)
                count += 1
        except BadImage as fault:
            faults.append(fault.detail)
    if is_misread(len(faults), count + len(faults)):
        raise ValueError(f"the boxes don't fit box_format={box_format}: {faults[0]}")
