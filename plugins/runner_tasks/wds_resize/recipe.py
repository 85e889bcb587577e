"""What is done to each sample, and the geometry that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from runner_tasks.datasets.annotations import MASKS, stated_masks
from runner_tasks.datasets.labels import json_of
from runner_tasks.imaging.boxes import BoxFormat
from runner_tasks.imaging.formats import Colour, Size, optional_decoders
from runner_tasks.imaging.geometry import Geometry
from runner_tasks.shards.samples import Field, Sample

TOO_SMALL = "too small"
NO_BOXES = "have no boxes at {}, which image.boxes names"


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
    box_format: BoxFormat
    max_pixels: int
    decoders: Sequence[str] = field(default_factory=optional_decoders)
    field: str | Sequence[str] | None = None
    near: bool = False
    """As `duplicates.near`."""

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
        """Returns those of `image.masks`, and those that the sample itself says are masks."""
        notes = sample.get("json")
        own = stated_masks(json_of(sample)) if notes and MASKS.encode() in notes.data else []
        # A mask's extension changes when it is stored.
        starts = (name if sample.get(name) else name.rpartition(".")[0] for name in own)
        stated = {name: found for name in starts if (found := sample.find(name))}
        return stated | {name: sample.find(name) for name in self.masks}

    def boxes_in(self, known: Any) -> list[Any]:
        """Returns each value at `box_path` in a sample's JSON. The path may lead through lists."""
        found = [known]
        for key in self.box_path:
            found = [each for one in found for each in (one if isinstance(one, list) else [one])]
            found = [each[key] for each in found if isinstance(each, dict) and key in each]
        return found

    def geometry(self, original: Size, orientation: int) -> Geometry:
        width, height = original
        side = max(original) if self.mode in ("pad", "fit") else min(original)
        if side > self.size or self.enlarge:
            width, height = (max(1, self.size * length // side) for length in original)
        canvas = (self.size, self.size) if self.mode in ("pad", "crop") else (width, height)
        kept = (min(width, canvas[0]), min(height, canvas[1]))
        window = ((width - kept[0]) // 2, (height - kept[1]) // 2, *kept)
        return Geometry(original, orientation, (0, 0, *original), (width, height), window, canvas)
