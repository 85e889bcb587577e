"""The ways to write a box, and the signs that boxes are read in the wrong one."""

import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

from runner_tasks.imaging.formats import BadImage, Size
from runner_tasks.imaging.geometry import Corners

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "xyxy_norm", "xywh_norm", "cxcywh_norm"]
BOX_FORMATS: tuple[str, ...] = get_args(BoxFormat)
BAD_BOX = "bad box"
MOST_NORMALISED = 2
"""An object may reach out of its image, but a larger number is in pixels."""
_MOST_BAD = 0.02


def is_normalised(box_format: str) -> bool:
    return box_format.endswith("_norm")


def are_numbers(values: Any) -> bool:
    return isinstance(values, list) and all(
        type(value) in (int, float) and abs(value) < math.inf for value in values
    )


def check_box(box: Any) -> None:
    if not (isinstance(box, list) and len(box) >= 4 and are_numbers(box[:4])):
        raise BadImage(BAD_BOX, f"a box is a list of four numbers, not {str(box)[:80]}")


def check_boxes(boxes: Sequence[Any], box_format: str) -> None:
    """Raises BadImage if one image's boxes can't be in this format."""
    for box in boxes:
        check_box(box)
    numbers = [number for box in boxes for number in box[:4]]
    if is_normalised(box_format):
        if max(numbers, default=0) > MOST_NORMALISED:
            raise BadImage(BAD_BOX, f"{max(numbers)} is no share of a side, as {box_format} has")
    elif numbers and 0 <= min(numbers) <= max(numbers) <= 1 and all(boxes[0][2:4]):
        raise BadImage(BAD_BOX, f"all values lie in 0..1, as in {boxes[0][:4]}, so none is a pixel")
    for box in boxes:
        left, top, right, bottom = corners(box, box_format, (1, 1))
        if right < left or bottom < top:
            raise BadImage(BAD_BOX, f"as {box_format}, {box[:4]} ends before it starts")


def is_misread(bad: int, samples: int) -> bool:
    """Returns whether so many samples have a bad box that the others' are likely nonsense too."""
    return bad > _MOST_BAD * samples


def corners(box: Sequence[float], box_format: str, size: Size) -> Corners:
    """Returns a box in the pixels of an image of `size`."""
    width, height = size if is_normalised(box_format) else (1, 1)
    x, y, right, bottom = box[0] * width, box[1] * height, box[2] * width, box[3] * height
    if box_format.startswith("cx"):
        x, y = x - right / 2, y - bottom / 2
    return (x, y, x + right, y + bottom) if "wh" in box_format else (x, y, right, bottom)


def written(box: Corners, box_format: str, size: Size) -> list[float]:
    """Undoes `corners`."""
    left, top, right, bottom = box
    start = ((left + right) / 2, (top + bottom) / 2) if box_format[0] == "c" else (left, top)
    end = (right - left, bottom - top) if "wh" in box_format else (right, bottom)
    return in_units([*start, *end], box_format, size)


def in_units(pixels: Sequence[float], box_format: str, size: Size) -> list[float]:
    """Returns x, y, x, y, … rounded, and for a normalised format as shares of `size`."""
    if is_normalised(box_format):
        return [round(value / size[place % 2], 6) for place, value in enumerate(pixels)]
    return [round(float(value), 3) for value in pixels]
