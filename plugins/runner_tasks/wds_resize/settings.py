"""The task's keys."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from runner import Config, Input
from runner_tasks.imaging.formats import MAX_PIXELS

Level = Annotated[int, Field(ge=0, le=255)]


def _format(name: object) -> object:
    return name.lower().replace("jpeg", "jpg") if isinstance(name, str) else name


class Data(Config):
    in_: Input
    """Tars, a folder of tars or of images, a pattern, a `pipe:` command or an earlier run."""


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
    field: str | None = None
    """The field of a shard's samples to resize. By default, the first plain image extension."""
    max_pixels: int = Field(MAX_PIXELS, ge=1)
    """Reject, without decoding it, an image that has more pixels than this."""

    @model_validator(mode="after")
    def _name_is_a_field(self) -> Self:
        if self.field is not None and (self.field[:1] in ("", ".") or "/" in self.field):
            raise ValueError("image.field is what follows a key's dot, such as jpg or seg.png")
        return self


class Shards(Config):
    max_samples: int = Field(10_000, ge=1)
    """The most samples in a shard. That many files of a folder make one unit of work."""
    repack: bool = False
    """Fill every shard to `max_samples`, and renumber the keys from 00000000."""


class Settings(Config):
    data: Data
    image: ImageSettings
    shards: Shards
    on_bad: Literal["skip", "fail"] = "skip"
    """Whether an unreadable sample is listed and skipped, or ends the run."""
