"""A sheet of some writers' characters, from the writer with most samples to the one with fewest."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .readers import writer_arrays
from .store import CLASSES, SIDE, Part, as_floats

_WRITERS, _CHARACTERS = 8, 14
_MARGIN, _CAPTION, _BAR = 12, 210, 190
_GLYPH = 2 * SIDE
_COLUMN, _ROW = _GLYPH + 4, _GLYPH + 26
_BLUE, _GREY = "#2563a8", "#d0d4da"

T = TypeVar("T")


def draw_preview(arrays: Path, parts: Sequence[Part]) -> Image.Image:
    training = [part for part in parts if part.split == "train"] or parts
    writers = [
        (count, name, part)
        for part in training
        for name, count in zip(part.writers, part.samples, strict=True)
        if count
    ]
    shown = _evenly(sorted(writers, key=lambda writer: -writer[0]), _WRITERS)
    size = (2 * _MARGIN + _CAPTION + _CHARACTERS * _COLUMN, 2 * _MARGIN + len(shown) * _ROW)
    sheet = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.load_default(14)
    for row, (count, name, part) in enumerate(shown):
        top = _MARGIN + row * _ROW
        caption = f"{name[:22]}\ntrainer {part.trainer}, {count:,} samples"
        pen.text((_MARGIN, top), caption, "black")
        pen.rectangle((_MARGIN, top + 42, _MARGIN + _BAR * count // shown[0][0], top + 50), _BLUE)
        x, y = writer_arrays(arrays, part, name)
        for column, sample in enumerate(_evenly(np.argsort(y, stable=True).tolist(), _CHARACTERS)):
            left = _MARGIN + _CAPTION + column * _COLUMN
            grey = np.rint(as_floats(x[sample]).clip(0, 1) * 255).astype(np.uint8)
            glyph = Image.fromarray(grey.reshape(SIDE, SIDE))
            sheet.paste(glyph.resize((_GLYPH, _GLYPH), Image.Resampling.NEAREST), (left, top))
            pen.rectangle((left, top, left + _GLYPH, top + _GLYPH), outline=_GREY)
            pen.text((left + SIDE, top + _GLYPH + 2), CLASSES[y[sample]], _BLUE, anchor="ma")
    return sheet


def _evenly(items: Sequence[T], most: int) -> list[T]:
    """Returns up to `most` items at even steps, the first and last among them."""
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(most, len(items)))]
