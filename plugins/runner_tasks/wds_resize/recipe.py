"""What is done to each image, and the geometry that follows from it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from runner_tasks.imaging.formats import Colour, Size, Window

TOO_SMALL = "too small"


class Layout(NamedTuple):
    scaled: Size
    """The whole picture after resizing."""
    window: Window
    canvas: Size
    """The stored image, with the window in its centre."""


@dataclass(frozen=True)
class Recipe:
    """The `image` settings as plain values, so that workers start without pydantic."""

    size: int
    mode: Literal["pad", "fit", "short_side", "crop"]
    drop_below: int
    enlarge: bool
    fill: Colour
    format: Literal["jpg", "png", "webp"]
    quality: int
    exact: bool
    field: str | None
    max_pixels: int

    @property
    def stored_field(self) -> str:
        """The image's field takes the format's name: `png` becomes `jpg`, `seg.png` `seg.jpg`."""
        return "".join((self.field or "").rpartition(".")[:2]) + self.format

    def layout(self, original: Size) -> Layout:
        width, height = original
        side = max(original) if self.mode in ("pad", "fit") else min(original)
        if side > self.size or self.enlarge:
            width, height = (max(1, self.size * length // side) for length in original)
        canvas = (self.size, self.size) if self.mode in ("pad", "crop") else (width, height)
        kept = (min(width, canvas[0]), min(height, canvas[1]))
        window = ((width - kept[0]) // 2, (height - kept[1]) // 2, *kept)
        return Layout((width, height), window, canvas)
