"""What is done to each sample, and the geometry that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from runner_tasks.imaging.formats import Colour, Size, Window, optional_decoders
from runner_tasks.shards.samples import Field, Sample

TOO_SMALL = "too small"


class Layout(NamedTuple):
    scaled: Size
    """The whole picture after resizing."""
    window: Window
    canvas: Size
    """The stored image, with the window in its centre."""

    @property
    def corner(self) -> tuple[int, int]:
        """Where the window starts on the canvas."""
        return (self.canvas[0] - self.window[2]) // 2, (self.canvas[1] - self.window[3]) // 2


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
    draft: bool
    srgb: bool
    masks: Sequence[str]
    mask_fill: int
    boxes: str | None
    box_format: Literal["xyxy", "xywh"]
    max_pixels: int
    decoders: Sequence[str] = field(default_factory=optional_decoders)
    field: str | Sequence[str] | None = None

    @property
    def fields(self) -> Sequence[str]:
        return [self.field] if isinstance(self.field, str) else self.field or []

    @property
    def box_path(self) -> list[str]:
        return self.boxes.removeprefix("json.").split(".") if self.boxes else []

    def images_of(self, sample: Sample) -> list[Field]:
        """Returns the fields to resize. Raises BadImage if one is missing."""
        if self.fields:
            return [sample.image(name) for name in self.fields]
        return [sample.image(masks=[mask.name for mask in self.masks_of(sample).values() if mask])]

    def masks_of(self, sample: Sample) -> dict[str, Field | None]:
        return {name: sample.find(name) for name in self.masks}

    def boxes_in(self, known: Any) -> list[Any]:
        """Returns each value at `box_path` in a sample's JSON. The path may lead through lists."""
        found = [known]
        for key in self.box_path:
            found = [each for one in found for each in (one if isinstance(one, list) else [one])]
            found = [each[key] for each in found if isinstance(each, dict) and key in each]
        return found

    def layout(self, original: Size) -> Layout:
        width, height = original
        side = max(original) if self.mode in ("pad", "fit") else min(original)
        if side > self.size or self.enlarge:
            width, height = (max(1, self.size * length // side) for length in original)
        canvas = (self.size, self.size) if self.mode in ("pad", "crop") else (width, height)
        kept = (min(width, canvas[0]), min(height, canvas[1]))
        window = ((width - kept[0]) // 2, (height - kept[1]) // 2, *kept)
        return Layout((width, height), window, canvas)
