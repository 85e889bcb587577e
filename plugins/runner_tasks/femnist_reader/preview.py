"""The run's two pictures: some writers' characters, and the classes that each client holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from .readers import writer_arrays
from .store import CLASSES, SIDE, Part, as_floats

_WRITERS, _CHARACTERS = 8, 14
_MARGIN, _CAPTION, _BAR = 12, 210, 190
_GLYPH = 2 * SIDE
_COLUMN, _ROW = _GLYPH + 4, _GLYPH + 26
_CLIENTS, _MAP_WIDTH, _CLASS_HEIGHT = 200, 800, 12
_BLUE, _GREY = "#2563a8", "#d0d4da"

T = TypeVar("T")


def draw_preview(arrays: Path, parts: Sequence[Part]) -> Image.Image:
    """Draws characters of some writers, from the one with most samples to the one with fewest."""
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
        for column, sample in enumerate(
            _evenly(np.argsort(y, kind="stable").tolist(), _CHARACTERS)
        ):
            left = _MARGIN + _CAPTION + column * _COLUMN
            grey = np.rint(as_floats(x[sample]).clip(0, 1) * 255).astype(np.uint8)
            glyph = Image.fromarray(grey.reshape(SIDE, SIDE))
            sheet.paste(glyph.resize((_GLYPH, _GLYPH), Image.Resampling.NEAREST), (left, top))
            pen.rectangle((left, top, left + _GLYPH, top + _GLYPH), outline=_GREY)
            pen.text((left + SIDE, top + _GLYPH + 2), CLASSES[y[sample]], _BLUE, anchor="ma")
    return sheet


def draw_classes(counts: NDArray[np.int64]) -> Image.Image:
    """Draws a heat map of training samples, with clients across and classes down."""
    shown = _evenly(range(len(counts)), _CLIENTS)
    left, top, height = 3 * _MARGIN, 3 * _MARGIN, len(CLASSES) * _CLASS_HEIGHT
    sheet = Image.new("RGB", (left + _MAP_WIDTH + 2 * _MARGIN, top + height + 44), "white")
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.load_default(14)
    if not shown:
        pen.text((left, _MARGIN), "There are no training samples, and so no clients.", "black")
        return sheet.crop((0, 0, sheet.width, top))
    most = counts[shown].max()
    # The square root keeps a few samples visible beside hundreds.
    shades = Image.fromarray(np.ceil(255 * np.sqrt(counts[shown].T / most)).astype(np.uint8))
    cells = ImageOps.colorize(shades, "white", "#08204a", mid=_BLUE, midpoint=170)
    sheet.paste(cells.resize((_MAP_WIDTH, height), Image.Resampling.NEAREST), (left, top))
    pen.rectangle((left - 1, top - 1, left + _MAP_WIDTH, top + height), outline=_GREY)
    pen.text((left, _MARGIN), f"Training samples: white is 0, darkest is {most:,}", "black")
    some = f" ({len(shown)} of {len(counts):,} are shown)" if len(shown) < len(counts) else ""
    pen.text((left + _MAP_WIDTH / 2, top + height + 22), f"client{some}", "black", anchor="ma")
    pen.font = ImageFont.load_default(11)
    for column in _evenly(range(len(shown)), 16):
        x = left + (column + 0.5) * _MAP_WIDTH / len(shown)
        pen.text((x, top + height + 4), str(shown[column]), "black", anchor="ma")
    for label, character in enumerate(CLASSES):
        y = top + (label + 0.5) * _CLASS_HEIGHT
        pen.text((left - _MARGIN, y), character, "black", anchor="mm")
    return sheet


def _evenly(items: Sequence[T], most: int) -> list[T]:
    """Returns up to `most` items at even steps, the first and last among them."""
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(most, len(items)))]
