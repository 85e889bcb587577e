"""Finds a sample's objects and masks in its `json` and `txt`, whatever layout put them there.

Many datasets have a `json.objects`, and each has its own way to write a box. So objects count only
where `json.objects_format` or the user says how to read them.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from runner_tasks.datasets import yolo_text
from runner_tasks.datasets.labels import dig
from runner_tasks.imaging.boxes import BOX_FORMATS
from runner_tasks.imaging.formats import BAD_ANNOTATION, UNKNOWN_CLASS, BadImage
from runner_tasks.shards.samples import Sample

if TYPE_CHECKING:
    from runner_tasks.imaging.objects import Objects

FORMAT, MASKS = "objects_format", "mask_fields"
"""Keys of `json`: how `objects.bbox` is written, and the names of the fields that are masks."""
IN_TEXT = "yolo"
"""The format of objects that are in `txt`, even if that is empty."""
_BOX_KEYS = ("bbox", "bboxes", "box", "boxes")
_SHAPE_KEYS = ("points", "polygon", "polygons", "segmentation", "keypoints")
_CORNERS = ({"xmin", "ymin"}, {"x_min", "y_min"}, {"x1", "y1"})

Categories = Mapping[int, int | None]
"""The label that each of a source's own becomes. None is a class outside `data.classes`."""


def objects_of(known: Any, text: str | None, box_format: str | None = None) -> "Objects | None":
    """Returns the objects in a sample's parsed `json` or its `txt`. Raises BadImage."""
    known = known if isinstance(known, dict) else {}
    stated = known.get(FORMAT)
    if stated == IN_TEXT or (not stated and is_fresh_yolo(known, text)):
        from runner_tasks.imaging.objects import Objects  # most samples need no numpy here

        columns = yolo_text.parse(text or "", known.get("kpt_shape"))
        if "flip_idx" in known:
            columns["flip_idx"] = [known["flip_idx"]] * len(columns["bbox"])
        # Ultralytics and its labelling tools turn an image upright.
        return Objects(columns, yolo_text.BOX_FORMAT, is_upright=True)
    box_format = stated if stated in BOX_FORMATS else box_format
    if not box_format or (found := known.get("objects")) is None:
        return None
    from runner_tasks.imaging.objects import Objects

    width, height = (known.get(side) for side in ("width", "height"))
    has_size = isinstance(width, int | float) and isinstance(height, int | float)
    size = (width, height) if has_size and width and height else None
    return Objects(_as_columns(found), box_format, size)


def may_have_objects(notes: bytes | None, text: str | None) -> bool:
    """Tells most samples apart without parsing their `json`."""
    return b'"objects' in (notes or b"") or bool(text and yolo_text.is_labels(text))


def is_fresh_yolo(known: Mapping[str, Any], text: str | None) -> bool:
    """Returns whether `txt` has YOLO's labels, beside an image that no tool has resized."""
    same = all(known.get(f"original_{s}") in (None, known.get(s)) for s in ("width", "height"))
    return bool(text and same and yolo_text.is_labels(text))


def text_of(sample: Sample) -> str | None:
    return found.data.decode("utf-8-sig", "replace") if (found := sample.get("txt")) else None


def stated_masks(known: Any) -> list[str]:
    names = known.get(MASKS) if isinstance(known, dict) else None
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def box_key(known: Any) -> str | None:
    """Returns the path of what is named like boxes in parsed JSON, at most one level down."""
    if not isinstance(known, dict):
        return None
    for key, value in known.items():
        if key in _BOX_KEYS and isinstance(value, list | str) and value:
            return str(key)
        inner = value[0] if isinstance(value, list) and value else value
        if isinstance(inner, dict) and (name := next(filter(inner.get, _BOX_KEYS), None)):
            return f"{key}.{name}"
    return None


def coordinates_key(known: Any) -> str | None:
    """Returns a key that is named like other shapes or a corner, at most one level down."""
    if not isinstance(known, dict):
        return None
    inner = (each[0] if isinstance(each, list) and each else each for each in known.values())
    for values in (known, *(each for each in inner if isinstance(each, dict))):
        found = [key for key in _SHAPE_KEYS if isinstance(values.get(key), list) and values[key]]
        if found := found or [min(pair) for pair in _CORNERS if pair <= values.keys()]:
            return found[0]
    return None


def recategorised(notes: bytes, categories: Categories) -> bytes:
    """Returns the `json` of a run's sample with other labels for its objects. Raises BadImage."""
    known = json.loads(notes) if FORMAT.encode() in notes else {}
    if not (labels := dig(known, ["objects", "category"])):
        return notes
    if unknown := [label for label in labels if categories.get(label) is None]:
        raise BadImage(UNKNOWN_CLASS, f"the run's class {unknown[0]} is not in data.classes")
    known["objects"]["category"] = [categories[label] for label in labels]
    return json.dumps(known).encode()


def _as_columns(objects: Any) -> dict[str, Any]:
    if isinstance(objects, list) and all(isinstance(one, dict) for one in objects):
        keys = dict.fromkeys(["bbox", *(key for one in objects for key in one)])
        return {key: [one.get(key) for one in objects] for key in keys}
    if isinstance(objects, dict) and isinstance(objects.get("bbox"), list):
        return objects
    raise BadImage(BAD_ANNOTATION, f"json.objects should have a bbox, not {str(objects)[:80]}")
