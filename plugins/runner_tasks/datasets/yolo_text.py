"""YOLO's label files: a line for each object, with its class and then normalised numbers."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from runner_tasks.datasets.labels import NUMBER, as_number
from runner_tasks.imaging import boxes
from runner_tasks.imaging.formats import BAD_ANNOTATION, BadImage, Size

if TYPE_CHECKING:
    from runner_tasks.imaging.objects import Columns

BOX_FORMAT = "cxcywh_norm"
_NUMBER = rf"(?:{NUMBER}|-?\.[0-9]+)"
_NUMBERS = re.compile(rf"(?:^|\r)[ \t]*((?:{_NUMBER}[ \t]+){{4}}{_NUMBER})", re.MULTILINE)
_LEAST, _MOST = -0.5, 1.5


def is_labels(text: str) -> bool:
    """Returns whether any line starts with a class and four shares of a side."""
    for start in _NUMBERS.findall(text):
        label, *shares = start.split()
        if "." in start and as_number(label) is not None and _are_shares([*map(float, shares)]):
            return True
    return False


def parse(text: str, kpt_shape: Sequence[int] | None = None) -> "Columns":
    """Reads boxes, with or without a score, polygons or poses. Raises BadImage with the line."""
    objects = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            objects += [_object(line.split(), kpt_shape)] if line.strip() else []
        except ValueError as error:
            raise BadImage(BAD_ANNOTATION, f"line {number} of its labels {error}") from None
    keys = dict.fromkeys(["bbox", "category", *(key for one in objects for key in one)])
    blank = {"segmentation": [], "keypoints": []}  # type: ignore[var-annotated]
    return {key: [one.get(key, blank.get(key)) for one in objects] for key in keys}


def write(columns: "Columns", size: Size, kpt_shape: Sequence[int] | None = None) -> str:
    """Undoes `parse`, for objects in the pixels of an image of `size`."""
    lines = []
    for place, box in enumerate(columns["bbox"]):
        one = {key: values[place] for key, values in columns.items()}
        numbers = boxes.written(box, BOX_FORMAT, size)
        if one.get("segmentation"):
            numbers = boxes.in_units(one["segmentation"][0], BOX_FORMAT, size)
        for at in range(0, len(points := one.get("keypoints") or ()), 3):
            point = [*boxes.in_units(points[at : at + 2], BOX_FORMAT, size), points[at + 2]]
            numbers += point[: kpt_shape[1] if kpt_shape else 3]
        numbers += [] if one.get("score") is None else [one["score"]]
        lines.append(" ".join([str(one["category"]), *(f"{value:.6f}" for value in numbers)]))
    return "".join(f"{line}\n" for line in lines)


def _object(words: Sequence[str], kpt_shape: Sequence[int] | None) -> dict[str, object]:
    try:
        label, *numbers = map(float, words)
    except ValueError:
        raise ValueError(f"should be numbers, not {' '.join(words)[:80]!r}") from None
    if label < 0 or not label.is_integer() or not all(map(math.isfinite, numbers)):
        raise ValueError(f"should be a class's number and a box, not {' '.join(words)[:80]!r}")
    one: dict[str, object] = {"bbox": (shares := numbers[:4]), "category": int(label)}
    if kpt_shape:
        one["keypoints"] = _keypoints(numbers[4:], *kpt_shape)
    elif len(numbers) == 5:
        one["score"], shares = numbers[4], numbers
    elif len(numbers) >= 6 and len(numbers) % 2 == 0:
        xs, ys, shares = numbers[::2], numbers[1::2], numbers
        start, end = (min(xs), min(ys)), (max(xs), max(ys))
        box = [(start[0] + end[0]) / 2, (start[1] + end[1]) / 2]
        one |= {"bbox": [*box, end[0] - start[0], end[1] - start[1]], "segmentation": [numbers]}
    elif len(numbers) != 4:
        advice = "a pose needs kpt_shape in data.yaml"
        raise ValueError(f"has {len(numbers)} numbers, which are no box or polygon; {advice}")
    if not _are_shares(shares):
        raise ValueError("has numbers far outside 0..1, which are no shares of a side")
    return one


def _keypoints(numbers: list[float], count: int, values: int) -> list[float]:
    if len(numbers) != count * values:
        raise ValueError(f"should have a box and {count} keypoints of {values} numbers")
    flat: list[float] = []
    for at in range(0, len(numbers), values):
        x, y = numbers[at : at + 2]
        seen = numbers[at + 2] if values == 3 else 2.0 * (min(x, y) >= 0 and max(x, y) > 0)
        flat += [x, y, int(seen) if seen.is_integer() else seen]
    return flat


def _are_shares(numbers: Sequence[float]) -> bool:
    return min(numbers) >= _LEAST and max(numbers) <= _MOST
