"""A contact sheet: a run's first pictures at a glance."""

import math
import unicodedata
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

PICTURES = 24
CELL = 224
_COLUMNS, _GAP, _CAPTION_HEIGHT, _CAPTION_WIDTH = 6, 6, 18, 96
_BACKGROUND = (64, 64, 64)  # neither white nor black, so that padding shows


def save_contact_sheet(
    pictures: Iterable[Image.Image], path: Path, captions: Iterable[str] = ()
) -> None:
    """Lays out the first `PICTURES` pictures in rows, each over its caption if it has one."""
    cells = [_shrunk(picture) for picture in islice(pictures, PICTURES)]
    texts = list(islice(captions, len(cells)))
    side = max((max(cell.size) for cell in cells), default=CELL)
    width, height = (
        (max(side, _CAPTION_WIDTH), side + _CAPTION_HEIGHT) if any(texts) else (side,) * 2
    )
    columns, rows = min(len(cells), _COLUMNS), math.ceil(len(cells) / _COLUMNS)
    size = (columns * (width + _GAP) + _GAP, rows * (height + _GAP) + _GAP)
    sheet = Image.new("RGB", size, _BACKGROUND)
    for number, cell in enumerate(cells):
        row, column = divmod(number, _COLUMNS)
        left, top = _GAP + column * (width + _GAP), _GAP + row * (height + _GAP)
        sheet.paste(cell, (left + (side - cell.width) // 2, top + (side - cell.height) // 2))
        if number < len(texts) and texts[number]:
            sheet.paste(_caption(texts[number][:100], width), (left, top + side))
    sheet.save(path, "JPEG", quality=90)


def _shrunk(picture: Image.Image) -> Image.Image:
    picture.thumbnail((CELL, CELL))
    return picture.convert("RGB")


def _caption(text: str, width: int) -> Image.Image:
    strip = Image.new("RGB", (width, _CAPTION_HEIGHT), _BACKGROUND)
    ImageDraw.Draw(strip).text((0, 2), plain_text(text), "white", ImageFont.load_default(13))
    return strip


def plain_text(text: str) -> str:
    """Returns one line for Pillow's own font, which has no accents."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(plain.split()).encode("ascii", "replace").decode()
