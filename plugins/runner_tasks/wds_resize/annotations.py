"""Moves what a sample's `json` and `txt` say of its pixels: objects, and the user's own boxes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from runner_tasks.datasets import yolo_text
from runner_tasks.datasets.annotations import (
    FORMAT,
    IN_TEXT,
    box_key,
    coordinates_key,
    objects_of,
    text_of,
)
from runner_tasks.imaging.boxes import check_box, check_boxes
from runner_tasks.imaging.formats import BadImage
from runner_tasks.imaging.geometry import Geometry
from runner_tasks.imaging.objects import SHAPES, Mover, Objects
from runner_tasks.shards.samples import Field, Sample
from runner_tasks.wds_resize.recipe import NO_BOXES, Recipe

_OBJECTS = ["objects", "bbox"]


def move_annotations(sample: Sample, known: Any, geometry: Geometry, recipe: Recipe) -> Any:
    """Returns the sample's parsed `json` with all moved. Rewrites its `txt`, and adds warnings."""
    text, stated = text_of(sample), (known or {}).get(FORMAT)
    names_objects = recipe.box_path == _OBJECTS
    # Boxes that the user names keep their format and their places.
    are_named = (
        names_objects and known and "objects" in known and stated in (None, recipe.box_format)
    )
    objects = None if are_named or known is None else objects_of(known, text)
    if objects:
        known = _with_objects(sample, known, objects, geometry)
    if recipe.boxes and not (objects and names_objects):
        known = _with_boxes(sample, known, geometry, recipe)
        if are_named and recipe.boxes_in(known):
            known[FORMAT] = recipe.box_format
    elif not objects:
        sample.warnings += _unmoved(sample, known, text)
    return known


def _with_objects(
    sample: Sample, known: dict[str, Any], objects: Objects, geometry: Geometry
) -> dict[str, Any]:
    columns = objects.moved(geometry)
    sample.objects = len(columns["bbox"])
    sample.warnings += objects.doubts(geometry)
    if objects.is_upright or known.get("txt_format") == IN_TEXT:
        text = yolo_text.write(columns, geometry.canvas, known.get("kpt_shape"))
        sample.put(Field("txt", text.encode()))
        known = known | {"txt_format": IN_TEXT}
    elif yolo_text.is_labels(text_of(sample) or ""):
        sample.warnings.append("have YOLO's labels in txt besides their objects; txt is not moved")
    return known | {"objects": columns, FORMAT: "xyxy"}


def _with_boxes(sample: Sample, known: Any, geometry: Geometry, recipe: Recipe) -> Any:
    if not recipe.boxes_in(known):
        sample.warnings.append(NO_BOXES.format(recipe.boxes))
        return known
    geometry = geometry.for_size((known.get("width"), known.get("height")))
    boxes = _Boxes(mover := Mover(geometry, recipe.box_format, recipe.box_format))
    try:
        known = boxes.move(known, recipe.box_path)
        check_boxes(boxes.found, recipe.box_format)
    except BadImage as fault:
        raise BadImage(fault.reason, f"{fault.detail}; check image.box_format") from None
    if any(map(mover.overhangs_image, boxes.found)):
        sample.warnings.append(
            "have a box that reaches far out of the image; check image.box_format"
        )
    return known


def _unmoved(sample: Sample, known: Any, text: str | None) -> Iterator[str]:
    if (document := sample.get("xml")) and b"<bndbox" in document.data:
        yield "have boxes in xml, which are left as they are; only VOC's own layout moves them"
    if key := box_key(known):
        yield f"have boxes that were left as they are; image.boxes={key} moves them"
    elif key := coordinates_key(known):
        yield f"have {key} in json, which is left as it is, and so no longer fits the picture"
    if text and yolo_text.is_labels(text):
        yield "have YOLO's labels in txt that may be of another size, and are left as they are"


@dataclass
class _Boxes:
    """Moves the boxes at a path of keys, also through lists, and the shapes beside them."""

    mover: Mover
    found: list[Any] = field(default_factory=list)

    def move(self, value: Any, path: Sequence[str]) -> Any:
        if isinstance(value, list):
            return [self.move(each, path) for each in value]
        if not isinstance(value, dict) or (key := path[0]) not in value:
            return value
        if path[1:]:
            return value | {key: self.move(value[key], path[1:])}
        shapes = {
            name: _parsed(value[name]) for name in (*SHAPES, "num_keypoints") if name in value
        }
        return value | self._moved(shapes | {key: _parsed(value[key])}, key)

    def _moved(self, columns: dict[str, Any], key: str) -> dict[str, Any]:
        """Takes one box and its shapes, or lists of each. Returns only what it has moved."""
        if (boxes := columns[key]) in (None, ""):
            return {key: None}
        if not isinstance(boxes, list) or (boxes and not isinstance(boxes[0], list)):
            self.found.append(boxes)
            check_box(boxes)
            shapes = {name: each for name, each in columns.items() if not isinstance(each, str)}
            return self.mover.move(shapes, key)[0]
        lists = {k: v for k, v in columns.items() if isinstance(v, list) and len(v) == len(boxes)}
        rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        moved = [row | self._moved(row, key) for row in rows]
        return {name: [row[name] for row in moved] for name in lists}


def _parsed(value: Any) -> Any:
    """A cell of a CSV file is text."""
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return value
