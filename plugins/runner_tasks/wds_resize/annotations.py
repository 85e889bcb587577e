"""Moves a sample's masks and boxes with the pixels of its image."""

import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from runner_tasks.imaging.decode import exif_orientation
from runner_tasks.imaging.formats import BadImage, Size
from runner_tasks.imaging.pillow import as_bad_image, load
from runner_tasks.wds_resize.recipe import Layout, Recipe

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Geometry:
    """What was done to an image."""

    size: Size
    """The original's, upright."""
    orientation: int
    layout: Layout

    @property
    def is_on_its_side(self) -> bool:
        """Whether the stored pixels have the upright image's sides exchanged."""
        return self.orientation in range(5, 9) and self.size[0] != self.size[1]

    def move(self, x: float, y: float) -> tuple[float, float]:
        """Returns where a point of the stored original lies in the result's picture."""
        if self.orientation in range(5, 9):
            x, y = y, x
        if self.orientation in (2, 3, 6, 7):
            x = self.size[0] - x
        if self.orientation in (3, 4, 7, 8):
            y = self.size[1] - y
        scaled, window, corner = self.layout.scaled, self.layout.window, self.layout.corner
        x, y = (
            corner[axis]
            + min(max(at * scaled[axis] / self.size[axis] - window[axis], 0), window[axis + 2])
            for axis, at in enumerate((x, y))
        )
        return x, y


def resize_mask(data: bytes, geometry: Geometry, recipe: Recipe) -> tuple[bytes, str]:
    """Returns the mask and its extension: PNG, or TIFF for 32-bit ids, which PNG can't hold."""
    try:
        mask = load(data, recipe.max_pixels)
    except BadImage as fault:
        raise BadImage("unreadable mask", str(fault)) from None
    with as_bad_image(data, mask.size):
        orientation = exif_orientation(mask)
        if orientation == 1 and not (geometry.is_on_its_side and mask.size == geometry.size):
            orientation = geometry.orientation
        kept = {key: mask.info[key] for key in ("transparency",) if key in mask.info}
        if mask.mode == "1":
            mask = Image.fromarray(np.asarray(mask).astype(np.uint8))
        elif mask.mode == "I" and mask.format != "TIFF":  # Pillow widens these formats' 16 bits
            mask = mask.convert("I;16")
        elif mask.mode == "I;16B":
            mask = Image.fromarray(np.asarray(mask).astype(np.uint16))
        if orientation in _TURNS:
            mask = mask.transpose(_TURNS[orientation])
        if mask.size != geometry.size:
            sizes = "it is {}×{}, and the image {}×{}".format(*mask.size, *geometry.size)
            raise BadImage("mask of another size", sizes)
        kind = "TIFF" if mask.mode in ("I", "F", "CMYK") else "PNG"
        _placed(mask, geometry.layout, recipe.mask_fill).save(stream := io.BytesIO(), kind, **kept)
    return stream.getvalue(), kind[:3].lower()


def move_boxes(value: Any, path: Sequence[str], geometry: Geometry, box_format: str) -> Any:
    """Returns JSON with the boxes at `path` moved. The path may lead through lists."""
    if isinstance(value, list) and (path or not value or isinstance(value[0], list)):
        return [move_boxes(each, path, geometry, box_format) for each in value]
    if path:
        if not isinstance(value, dict) or path[0] not in value:
            return value
        return {**value, path[0]: move_boxes(value[path[0]], path[1:], geometry, box_format)}
    if isinstance(value, str) and value.startswith("["):  # a cell of a CSV file
        try:
            return move_boxes(json.loads(value), path, geometry, box_format)
        except ValueError:
            pass
    return None if value in (None, "") else _move_box(value, geometry, box_format)


def _move_box(box: Any, geometry: Geometry, box_format: str) -> list[Any]:
    numbers = box[:4] if isinstance(box, list) else []
    if len(numbers) < 4 or not all(type(n) in (int, float) and abs(n) < math.inf for n in numbers):
        raise BadImage("bad box", f"a box is a list of four numbers, not {str(box)[:80]}")
    x0, y0, x1, y1 = numbers
    if box_format == "xywh":
        x1, y1 = x0 + x1, y0 + y1
    if x1 < x0 or y1 < y0:
        raise BadImage("bad box", f"{numbers} ends before it starts; check image.box_format")
    xs, ys = zip(geometry.move(x0, y0), geometry.move(x1, y1), strict=True)
    x0, y0, x1, y1 = min(xs), min(ys), max(xs), max(ys)
    moved = (x0, y0, x1 - x0, y1 - y0) if box_format == "xywh" else (x0, y0, x1, y1)
    return [*(round(float(number), 3) for number in moved), *box[4:]]


def _placed(mask: Image.Image, layout: Layout, fill: int) -> Image.Image:
    left, top, width, height = layout.window
    content = mask.resize(layout.scaled, Image.Resampling.NEAREST)
    level = fill if mask.mode.startswith(("I", "F")) else (min(fill, 255),) * len(mask.getbands())
    canvas = Image.new(mask.mode, layout.canvas, level[0] if mask.mode == "P" else level)  # type: ignore[index]
    canvas.paste(content.crop((left, top, left + width, top + height)), layout.corner)
    if palette := mask.getpalette():
        # With a short palette, PNG would store too few bits for the fill.
        canvas.putpalette(palette + [0] * (768 - len(palette)))
    return canvas
