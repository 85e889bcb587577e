"""Which columns of a table hold the image, the label, the split and the caption."""

import os
import re
import string
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from runner_tasks.datasets.files import extension
from runner_tasks.datasets.labels import Tag, as_text, dig, some
from runner_tasks.imaging.formats import EXTENSIONS

PATH_COLUMN = re.compile(r"(?:image|img|file)?[ _]?(?:path|file|filename|name)|image|img", re.I)
LABEL_COLUMN = re.compile(r"(?:labels?|class|cls|target|category)(?:[ _]?(?:id|idx|index))?", re.I)
URL_COLUMN = re.compile(r"(?:image|img|photo)?[ _]?(?:url|link)", re.I)
URL = re.compile(r"https?://", re.I)
CAPTION_COLUMNS = ("text", "caption", "txt")
_ENCODER = msgspec.json.Encoder(enc_hook=str)

Cells = dict[str, Any]
"""One row, by column name."""


class BadTable(Exception):
    """An unreadable table. The message follows the table's name and a colon."""


@dataclass(frozen=True)
class Columns:
    """What a table's columns other than the image mean."""

    label: tuple[str, ...] = ()
    """A column, and then the keys that lead to the label inside it."""
    split: str | None = None
    caption: str | None = None

    @classmethod
    def choose(
        cls,
        first: Cells,
        label: str | None,
        preferred: Sequence[str] = (),
        taken: Collection[str] = (),
    ) -> "Columns":
        """Picks them by the user's `label`, else among the `preferred`, else by their names."""
        names = [name for name in first if name not in taken]
        lowered = {name.lower(): name for name in reversed(names)}
        captions = (lowered[name] for name in CAPTION_COLUMNS if name in lowered)
        caption = next((name for name in captions if isinstance(first[name], str | None)), None)
        if label:
            return cls(_label_path(label, list(first)), lowered.get("split"), caption)
        found = preferred or [n for n in names if LABEL_COLUMN.fullmatch(n) and _is_label(first[n])]
        if len(found) > 1:
            raise BadTable(f"the label could be in any of {some(found)}; name one with data.label")
        return cls(tuple(found), lowered.get("split"), caption)

    def reader(self, default_split: str | None) -> Callable[[Cells], tuple[Tag, str | None]]:
        """Returns a function that removes a row's tag and caption, and leaves the rest for JSON.

        It raises ValueError, whose message follows the row's number, for an odd label.
        """
        path, split_column, caption_column = self.label, self.split, self.caption
        own_column = (
            path[0] if len(path) == 1 and path[0] not in (self.split, self.caption) else None
        )

        def new_tag(split: object, label: object) -> Tag:
            try:
                return Tag(as_text(split) or default_split, as_text(label))
            except ValueError as error:
                raise ValueError(f"has the label {error}") from None

        shared_tag = lru_cache(1 << 16, typed=True)(new_tag)

        def take(cells: Cells) -> tuple[Tag, str | None]:
            label = (
                cells.pop(own_column, None) if own_column else dig(cells, path) if path else None
            )
            split = cells.pop(split_column, None) if split_column else None
            is_text = caption_column and isinstance(cells.get(caption_column), str | None)
            caption = cells.pop(caption_column, None) if caption_column and is_text else None
            try:
                return shared_tag(split, label), caption
            except TypeError:  # a list or an object
                return new_tag(split, label), caption

        return take


def as_json(cells: Cells) -> bytes:
    return _ENCODER.encode(cells) if cells else b""


def column(wanted: str, names: Sequence[str], key: str) -> str:
    """Returns the column that a name or a number from 1 stands for."""
    for name in (
        *(n for n in names if n == wanted),
        *(n for n in names if n.lower() == wanted.lower()),
    ):
        return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise BadTable(f"{key} names the column {wanted!r}, but the columns are {some(names)}")


def path_column(first: Cells, prefers_urls: bool = False) -> str:
    """Returns the one column that holds paths or URLs, by its name and by its first cell."""
    named = [name for name in first if PATH_COLUMN.fullmatch(name)]
    likely = [name for name in first if extension(_path(first[name])) in EXTENSIONS]
    paths = [[name for name in named if name in likely], likely, named]
    paths.append([name for name in likely if name.lower() == "image_file_name"])
    links = [name for name in first if URL.match(_path(first[name]))]
    urls = [
        [name for name in links if name in likely],
        [*filter(URL_COLUMN.fullmatch, first)],
        links,
    ]
    for found in [*urls, *paths] if prefers_urls else [*paths, *urls]:
        if len(found) == 1:
            return found[0]
    raise BadTable(
        f"can't tell which of the columns {some(first)} names the image; "
        "give data.image, as a column or as a template such as '{id}.jpg'"
    )


def path_reader(image: str, names: Sequence[str]) -> Callable[[Cells], str]:
    """Returns a function that gives a row's path. It removes a column that holds just the path."""
    if "{" not in image or image in names:
        name = column(image, names, "data.image")
        return lambda cells: _path(cells.pop(name, None))
    try:
        parts = [
            (text, wanted and column(wanted, names, "data.image"), spec or "")
            for text, wanted, spec, _ in string.Formatter().parse(image)
        ]
    except ValueError as error:
        raise BadTable(f"data.image={image} is no template: {error}") from None

    def fill(cells: Cells) -> str:
        path = ""
        for text, name, spec in parts:
            value = _path(cells.get(name)) if name else ""
            if name and not value:
                return ""
            path += text + (
                format(int(value) if value.isdecimal() else value, spec) if spec else value
            )
        return path

    return fill


def _path(cell: object) -> str:
    if isinstance(cell, dict):  # Hugging Face's image without its bytes
        cell = cell.get("path")
    if isinstance(cell, bytes):
        cell = os.fsdecode(cell)
    return "" if cell is None else str(cell)


def _label_path(label: str, names: Sequence[str]) -> tuple[str, ...]:
    if label in names or "." not in label:
        return (column(label, names, "data.label"),)
    first, *rest = (label if "json" in names else label.removeprefix("json.")).split(".")
    return (column(first, names, "data.label"), *rest)


def _is_label(cell: object) -> bool:
    try:
        as_text(cell)
    except ValueError:
        return False
    return True
