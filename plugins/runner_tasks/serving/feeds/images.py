"""A folder of images, tars of them, or a wds_resize run, as the bytes of each image."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from runner import File, Input, Refused
from runner_tasks.imaging.formats import EXTENSIONS, PILLOW_FORMATS, BadImage
from runner_tasks.serving.feeds.attachments import upload
from runner_tasks.serving.feeds.lazy import LazySequence
from runner_tasks.serving.scheme import Sample
from runner_tasks.serving.settings import Data

if TYPE_CHECKING:
    from runner_tasks.datasets.index import Index

_ENDINGS = (*(f".{extension}" for extension in EXTENSIONS), ".tar", ".tar.gz", ".tgz")


def has_images(source: Input) -> bool:
    return any(file.name.lower().endswith(_ENDINGS) for file in source.files())


def index_images(source: Input, data: Data) -> "Index":
    # Only now, since they would add a tenth to the start of every other run.
    from runner_tasks.datasets.index import Indexer
    from runner_tasks.datasets.layouts import open_dataset

    if not (index := Indexer(open_dataset(source, data.split, data.classes)).build()):
        raise Refused(f"{source} holds no image")
    return index


def read_images(index: "Index", field: str, named: bool) -> Sequence[Sample]:
    """Returns the images as they are stored. If `named`, each has a file name with its ending."""
    from runner_tasks.datasets.refs import read

    def image(number: int) -> Sample:
        item = index[number]
        try:
            content = read(item.image)
        except BadImage as error:
            raise Refused(f"can't read {item.key} in {item.source}: {error}") from None
        if isinstance(item.image, File):
            return upload(field, content, item.image.name)
        return upload(field, content, item.key + (_ending_of(content) if named else ""))

    return LazySequence(len(index), image)


def labels_of(index: "Index") -> Sequence[dict[str, Any]]:
    """Returns each image's `label`, and the name of that `class`."""
    names = {label: name for name, label in (index.classes or {}).items()}
    if unlabelled := [number for number, label in enumerate(index.labels) if label < 0]:
        raise Refused(
            f"truth.labels: {len(unlabelled):,} of {len(index):,} images have no label, such as "
            f"{index[unlabelled[0]].key}; give a folder for each class, or choose a data.split"
        )
    return [{"label": n, "class": names.get(n, str(n))} for n in index.labels]


def _ending_of(image: bytes) -> str:
    from PIL import Image

    try:
        kind = Image.open(io.BytesIO(image), formats=PILLOW_FORMATS).format or ""
    except (OSError, Image.DecompressionBombError):
        return ""
    return {"JPEG": ".jpg", "MPO": ".jpg", "JPEG2000": ".jp2"}.get(kind, f".{kind.lower()}")
