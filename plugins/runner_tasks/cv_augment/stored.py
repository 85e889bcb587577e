"""Where an image's bytes are, in a form that any process can read them from."""

import os
from typing import NamedTuple

from runner import Failed, File
from runner_tasks.imaging.formats import BadImage
from runner_tasks.shards.folders import read_file
from runner_tasks.shards.samples import MAX_SAMPLE_BYTES, too_large


class Span(NamedTuple):
    """Part of a local file, such as a tar's member."""

    file: File
    offset: int
    size: int


class Unusable(NamedTuple):
    """A sample that was found wanting before any decoding. It still takes up its index."""

    reason: str
    detail: str = ""


Stored = bytes | File | Span | Unusable


def read(image: Stored) -> bytes:
    if isinstance(image, Unusable):
        raise BadImage(*image)
    if isinstance(image, File):
        if (image.size or 0) > MAX_SAMPLE_BYTES:
            raise too_large()
        return read_file(image)
    if isinstance(image, Span):
        with image.file.open() as stream:
            data = os.pread(stream.fileno(), image.size, image.offset)
        if len(data) < image.size:
            raise Failed(f"{image.file} changed while it was read")
        return data
    return image
