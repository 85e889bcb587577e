"""A folder of images, tars of them, or a wds_resize run, as the bytes of each image."""

from collections.abc import Sequence

from runner import Input, Refused
from runner_tasks.imaging.formats import EXTENSIONS, BadImage
from runner_tasks.serving.feeds.lazy import LazySequence

_ENDINGS = (*(f".{extension}" for extension in EXTENSIONS), ".tar", ".tar.gz", ".tgz")


def read_images(source: Input) -> Sequence[bytes] | None:
    """Returns the images as they are stored, or None if the input has none."""
    if not any(file.name.lower().endswith(_ENDINGS) for file in source.files()):
        return None
    # Only now, since they would add a tenth to the start of every other run.
    from runner_tasks.datasets.index import Indexer
    from runner_tasks.datasets.layouts import open_dataset
    from runner_tasks.datasets.refs import read

    index = Indexer(open_dataset(source)).build()
    if not index:
        raise Refused(f"{source} holds no image")

    def image(number: int) -> bytes:
        item = index[number]
        try:
            return read(item.image)
        except BadImage as error:
            raise Refused(f"can't read {item.key} in {item.source}: {error}") from None

    return LazySequence(len(index), image)
