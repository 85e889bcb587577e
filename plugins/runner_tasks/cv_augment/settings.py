"""The task's keys."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from runner import Config, Input
from runner_tasks.datasets.settings import Data
from runner_tasks.imaging.boxes import BoxFormat

if TYPE_CHECKING:
    from runner_tasks.datasets.index import Indexer


class Settings(Config):
    data: Data
    min_size: int = Field(256, ge=1)
    """The short side after resizing, in pixels."""
    crop_size: int = Field(224, ge=1)
    """The side of the square that is kept."""
    train: bool = True
    """Crop at random and mirror half the time. Otherwise, take the centre."""
    scale: list[float] | None = None
    """In training, crop a box with this range of the image's area, as RandomResizedCrop does."""
    ratio: list[float] = [0.75, 1.3333]
    """The range of that box's width over its height."""
    color: bool = True
    """Three channels, blue first as in OpenCV. Otherwise, one grey channel."""
    transpose: list[int] = [2, 0, 1]
    """A sample's axes, out of 0 for height, 1 for width and 2 for channel."""
    channel_swap: list[int] | None = None
    """The order of the channels: `[2,1,0]` gives RGB."""
    mean: float | list[float] | Input | None = None
    """What to subtract from levels of 0 to 255: one value, one for each channel in its new order,
    or a `.npy` image of a sample's shape."""
    std: float | list[float] | None = None
    """What to divide by after that: one value, or one for each channel."""
    dtype: Literal["float32", "float16", "uint8"] = "float32"
    """The type of the stored values. `uint8` takes no `mean` or `std`."""
    antialias: bool = False
    """Resize as Pillow's bicubic does, and not as OpenCV's. Faster on large photos."""
    masks: list[str] = []
    """Fields, such as `seg.png`, that get each sample's crop and flip with their ids kept."""
    box_format: BoxFormat | None = None
    """How to read `json.objects.bbox` where the dataset doesn't say, as in Hugging Face's."""
    batch_size: int = Field(256, ge=1, le=65_536)
    """The images to a batch, which is also the unit of reuse."""
    epochs: int = Field(1, ge=1, le=100_000)
    """How many times to go through the input, each time with other crops."""
    on_bad: Literal["skip", "fail"] = "skip"
    """Whether an unreadable image is listed and skipped, or ends the run."""
    seed: int
    outputs: Path
    reuse: bool

    @cached_property
    def indexer(self) -> "Indexer":
        """Reading the dataset is slow, so the check and the run share this."""
        from runner_tasks.datasets.index import Indexer, Wanted  # listing tasks needn't load it

        wanted = Wanted(masks=self.masks, objects=True, box_format=self.box_format)
        return Indexer(self.data.open(self.masks), wanted)
