"""Draws masks and objects over a picture, for a contact sheet."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from runner_tasks.imaging.masks import decode_rle
from runner_tasks.imaging.objects import Columns
from runner_tasks.imaging.sheet import CELL, plain_text

_COLOURS = (
    (230, 25, 75),
    (60, 180, 75),
    (0, 130, 200),
    (245, 130, 48),
    (145, 30, 180),
    (70, 240, 240),
    (240, 50, 230),
)


def annotated(
    picture: Image.Image,
    objects: Columns | None,
    masks: Iterable[NDArray[Any]],
    names: Mapping[int, str],
    mask_fill: int = 255,
) -> Image.Image:
    """Returns the picture at the size of a cell, with what lies in its pixels drawn over it."""
    width, picture = picture.width, picture.convert("RGB")
    picture.thumbnail((CELL, CELL))
    for ids in masks:
        _tint(picture, ids if ids.ndim == 2 else ids[..., :3].max(axis=2), mask_fill)
    scale, draw = picture.width / width, ImageDraw.Draw(picture, "RGBA")
    keys = ("bbox", "category", "segmentation", "keypoints")
    columns = [(objects or {}).get(key) for key in keys]
    count = len(columns[0] or ())
    lists = (c if isinstance(c, list) and len(c) == count else [None] * count for c in columns)
    for box, category, shape, keypoints in zip(*lists, strict=True):
        if not box:
            continue
        number = category if isinstance(category, int) else 0
        if isinstance(shape, dict):
            _tint(picture, decode_rle(shape).astype(int) * (number % len(_COLOURS) + 7), -1)
        elif shape and isinstance(shape, list):
            for ring in shape if isinstance(shape[0], list) else [shape]:
                draw.polygon([at * scale for at in ring], (*_COLOURS[number % len(_COLOURS)], 128))
        left, top, right, bottom = (at * scale for at in box[:4])
        draw.rectangle((left, top, right, bottom), outline="yellow", width=2)
        for at in range(0, len(keypoints) if isinstance(keypoints, list) else 0, 3):
            if keypoints[at + 2]:
                draw.circle((keypoints[at] * scale, keypoints[at + 1] * scale), 2, "white", "black")
        if isinstance(category, int | str):
            name = names.get(category, str(category)) if isinstance(category, int) else category
            outlined: dict[str, Any] = {"stroke_width": 1, "stroke_fill": "black"}
            font = ImageFont.load_default(11)
            draw.text((left + 3, top + 2), plain_text(name[:30]), "white", font, **outlined)
    return picture


def _tint(picture: Image.Image, ids: NDArray[Any], fill: int) -> None:
    """Gives each id a colour, but for 0 and the padding."""
    is_shown = (ids != 0) & (ids != (min(fill, 255) if ids.itemsize == 1 else fill))
    colours = np.array(_COLOURS, np.uint8)[ids.astype(np.int64) % len(_COLOURS)]
    layer = Image.fromarray(np.dstack([colours, is_shown * np.uint8(128)]))
    layer = layer.resize(picture.size, Image.Resampling.NEAREST)
    picture.paste(layer.convert("RGB"), mask=layer)
