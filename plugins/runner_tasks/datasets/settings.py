"""The `data` keys of every task that reads a dataset, and the output that counts its samples."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator, Field

from runner import Config, Input, Output, Table

if TYPE_CHECKING:
    from runner_tasks.datasets.dataset import Dataset

COUNTS = Output("counts.jsonl", "The samples of each split and class.", show=[Table()])

HOSTS = Output(
    "hosts.jsonl",
    "The links that were left out, by host and reason.",
    optional=True,
    show=[Table()],
)


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, int) else value


Name = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]


class Data(Config):
    in_: Input
    """Folders of images, tars, a table, Parquet files, COCO, YOLO, VOC or an earlier run."""
    split: Name | None = None
    """Read only this split. By default, all."""
    classes: list[Name] | Path | None = None
    """The class names in label order: a list, a text file of names, a `classes.json`, a run, or a
    folder of class folders. A class outside it is an error."""
    image: Name | None = None
    """A table's column of images or paths: its name, its number from 1, or a template such as
    `{id}.jpg`. For tars, the image's field."""
    label: Name | None = None
    """A table's column, a sample's field, or a path into its JSON such as `json.label`."""
    root: Path | None = None
    """The folder that the paths of a table or of COCO's JSON start at."""
    download: bool = False
    """Fetch the images of a table of URLs."""
    private: bool = False
    """Also fetch from addresses that aren't public, such as this machine's or its network's."""
    retry: bool = False
    """Ask again for the links that failed for a passing cause in an earlier run."""
    timeout: float = Field(30.0, gt=0)
    """The seconds that one request may take."""
    max_mb: float = Field(50.0, gt=0, le=1000)
    """Reject a link whose file is larger than this."""

    def open(self, beside: Collection[str] = (), part_size: int = 10_000) -> "Dataset":
        from runner_tasks.datasets.download_rules import Limits
        from runner_tasks.datasets.layouts import open_dataset  # listing the tasks needn't load it

        limits = Limits(self.private, self.timeout, self.max_mb) if self.download else None
        keys = (self.split, self.classes, self.image, self.label, self.root)
        # Kept on the input, which all jobs share while a sweep is checked.
        opened: dict[str, Dataset] = vars(self.in_).setdefault("_datasets", {})
        if (key := repr([keys, beside, part_size, limits])) not in opened:
            opened.clear()
            opened[key] = open_dataset(
                self.in_, *keys, beside=beside, part_size=part_size, download=limits
            )
        return opened[key]
