"""Where an image's bytes are, in a form that any process can read them from."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from runner import Failed, File
from runner_tasks.datasets.annotations import objects_of
from runner_tasks.datasets.files import read_file
from runner_tasks.imaging.formats import BAD_ANNOTATION, BadImage
from runner_tasks.shards.samples import MAX_SAMPLE_BYTES, too_large
from runner_tasks.shards.tar import BLOCK

if TYPE_CHECKING:
    from runner_tasks.imaging.objects import Objects


class Span(NamedTuple):
    """Part of a local file, such as a tar's member."""

    file: File
    offset: int
    size: int
    header_crc: int | None = None
    """Of the tar header before it, which shows that this member is still in this place."""
    modified: int | None = None
    """The file's time when it was indexed. Within a run, the core checks that instead."""


class Unusable(NamedTuple):
    """A sample that was found wanting before any decoding. It still takes up its index."""

    reason: str
    detail: str = ""


Ref = bytes | File | Span | Unusable


class Annotations(NamedTuple):
    """What is to be moved with a sample's pixels. As values, it stands for nothing else."""

    notes: bytes | None = None
    """Its `json`, if that or its `txt` may have objects."""
    text: str | None = None
    masks: tuple[Ref | None, ...] = ()
    box_format: str | None = None
    """The user's, for objects that don't state their own."""

    def objects(self) -> "Objects | None":
        """Raises BadImage."""
        try:
            known = json.loads(self.notes or b"{}")
        except (ValueError, RecursionError) as error:
            raise BadImage(BAD_ANNOTATION, f"its json is not JSON: {error}") from None
        return objects_of(known, self.text, self.box_format)


def read(ref: Ref) -> bytes:
    """Returns the bytes. Raises BadImage for a bad sample, and Failed if its tar has changed."""
    if isinstance(ref, Unusable):
        raise BadImage(*ref)
    if isinstance(ref, File):
        if (ref.size or 0) > MAX_SAMPLE_BYTES:
            raise too_large()
        return read_file(ref)
    return _read_span(ref) if isinstance(ref, Span) else ref


def ref_to(image: Any) -> Ref:
    """Returns a reference to encoded bytes, a path, or Hugging Face's `{"bytes", "path"}`."""
    if isinstance(image, Mapping):
        if "image" in image:
            return ref_to(image["image"])
        if not image.keys() & {"bytes", "path"}:
            raise TypeError(f"a row needs `bytes`, `path` or `image`, and this has {list(image)}")
        image = image.get("path") if image.get("bytes") is None else image["bytes"]
    if image is None:
        return Unusable("missing image")
    if isinstance(image, str | os.PathLike):
        return File(str(Path(image).absolute()), Path(image).name)
    if isinstance(image, Ref):
        return image
    if hasattr(image, "getpixel") or (buffer := memoryview(image)).ndim != 1:
        raise TypeError(
            "the loader takes encoded images; give a decoded one to a Transform, or read "
            "Hugging Face's column with Image(decode=False)"
        )
    return bytes(buffer)


def _read_span(span: Span) -> bytes:
    with span.file.open() as stream:
        descriptor = stream.fileno()
        data = os.pread(descriptor, span.size, span.offset)
        same = len(data) == span.size
        if span.header_crc is not None:
            same &= zlib.crc32(os.pread(descriptor, BLOCK, span.offset - BLOCK)) == span.header_crc
        if span.modified is not None:
            status = os.fstat(descriptor)
            same &= (status.st_size, status.st_mtime_ns) == (span.file.size, span.modified)
    if not same:
        raise Failed(f"{span.file} has changed since its samples were listed; start again")
    return data
