"""The task's keys."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from runner import Config
from runner_tasks.datasets.settings import Data
from runner_tasks.imaging.boxes import BoxFormat
from runner_tasks.imaging.formats import MAX_PIXELS

if TYPE_CHECKING:
    from runner_tasks.datasets.dataset import Dataset

Level = Annotated[int, Field(ge=0, le=255)]


def _format(name: object) -> object:
    return name.lower().replace("jpeg", "jpg") if isinstance(name, str) else name


class ImageSettings(Config):
    size: int = Field(224, ge=1, le=8192)
    """The side that `mode` brings an image to, in pixels."""
    mode: Literal["pad", "fit", "short_side", "crop"] = "pad"
    """`pad` and `fit` scale the long side, `short_side` and `crop` the short one. `pad` and `crop`
    give squares."""
    drop_below: int = Field(64, ge=0)
    """Leave out images whose short side has fewer pixels than this."""
    enlarge: bool = False
    """Whether to scale up an image that is smaller than `size`."""
    fill: tuple[Level, Level, Level] = (255, 255, 255)
    """The red, green and blue of padding, and of what shows through transparency."""
    format: Annotated[Literal["jpg", "png", "webp"], BeforeValidator(_format)] = "jpg"
    """The format to store, and so the name of the image's field."""
    quality: int = Field(75, ge=1, le=100)
    """The quality of `jpg` and `webp`."""
    exact: bool = False
    """Give Pillow's pixels to the bit, at about Pillow's speed."""
    draft: bool = False
    """Decode a JPEG at the smallest scale that still leaves `size`: faster, and a little softer."""
    srgb: bool = False
    """Convert an image that has a colour profile to sRGB."""
    field: str | list[str] | None = None
    """The field to resize, or several. By default, a plain image extension, else the only image."""
    masks: list[str] = []
    """Fields, such as `seg.png`, that get the image's geometry with their ids kept."""
    mask_fill: int = Field(255, ge=0, le=65_535)
    """The id that pads a mask; at most 255 for a mask of 8 bits."""
    boxes: str | None = Field(None, min_length=1)
    """The key in `json` of boxes to move with the image."""
    box_format: BoxFormat = "xyxy"
    """Whether a box is two corners, a corner and a size, or a centre and a size. With `_norm`, its
    numbers are shares of the image's sides."""
    max_pixels: int = Field(MAX_PIXELS, ge=1)
    """Reject, without decoding it, an image that has more pixels than this."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        fields = [self.field] if isinstance(self.field, str) else self.field or []
        for key, names in (("image.field", fields), ("image.masks", self.masks)):
            if any(name[:1] in ("", ".") or "/" in name for name in names):
                raise ValueError(f"{key} is what follows a key's dot, such as jpg or seg.png")
        if both := {*fields} & {*self.masks}:
            raise ValueError(f"{min(both)} is in both image.field and image.masks; choose one")
        if self.exact and self.draft:
            raise ValueError("image.exact and image.draft exclude each other; choose one")
        return self


class Shards(Config):
    max_samples: int = Field(10_000, ge=1)
    """The most samples in a shard. That many files of a folder make one unit of work."""
    repack: bool = False
    """Fill every shard to `max_samples`, and renumber the keys from 00000000."""
    shuffle: bool = False
    """Put all the samples in one random order, from `seed`, in full shards."""
    by_split: bool = False
    """Give each split its own folder of shards, such as `shards/train/`."""


class DuplicateSettings(Config):
    near: bool = False
    """Also find a picture that was saved again or resized, by a perceptual hash."""
    drop: bool = False
    """Keep one sample of each picture: of a leak, the one in the split that evaluates."""


class Settings(Config):
    data: Data
    image: ImageSettings
    shards: Shards
    duplicates: DuplicateSettings
    on_bad: Literal["skip", "fail"] = "skip"
    """Whether an unreadable sample is listed and skipped, or ends the run."""

    @cached_property
    def dataset(self) -> "Dataset":
        """Reading it is slow, so the check and the run share this."""
        field = self.image.field or []
        # Of loose `a.jpg` and `a.png`, naming one extension doesn't make the other its field.
        fields = field if isinstance(field, list) else [field] if "." in field else []
        return self.data.open([*fields, *self.image.masks], self.shards.max_samples)
