"""A contact sheet: a run's first pictures at a glance."""

import math
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from PIL import Image

PICTURES = 24
_COLUMNS, _CELL, _GAP = 6, 224, 6
_BACKGROUND = (64, 64, 64)  # neither white nor black, so that padding shows


def save_contact_sheet(pictures: Iterable[Image.Image], path: Path) -> None:
    """Lay out the first `PICTURES` pictures in rows, shrinking those that are over a cell."""
    cells = [_shrunk(picture) for picture in islice(pictures, PICTURES)]
    pitch = max((max(cell.size) for cell in cells), default=_CELL) + _GAP
    columns, rows = min(len(cells), _COLUMNS), math.ceil(len(cells) / _COLUMNS)
    sheet = Image.new("RGB", (columns * pitch + _GAP, rows * pitch + _GAP), _BACKGROUND)
    for number, cell in enumerate(cells):
        row, column = divmod(number, _COLUMNS)
        left = column * pitch + (pitch + _GAP - cell.width) // 2
        top = row * pitch + (pitch + _GAP - cell.height) // 2
        sheet.paste(cell, (left, top))
    sheet.save(path, "JPEG", quality=90)


def _shrunk(picture: Image.Image) -> Image.Image:
    picture.thumbnail((_CELL, _CELL))
    return picture.convert("RGB")
