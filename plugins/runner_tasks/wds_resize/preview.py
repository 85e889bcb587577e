"""The contact sheet, from the shards as they were stored."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from runner import File
from runner_tasks.shards.samples import read_samples
from runner_tasks.shards.tar import open_archive


def save_preview(shards: Iterable[File], field: str, path: Path) -> None:
    from PIL import Image

    from runner_tasks.imaging.sheet import save_contact_sheet

    save_contact_sheet((Image.open(io.BytesIO(data)) for data in _images(shards, field)), path)


def _images(shards: Iterable[File], name: str) -> Iterator[bytes]:
    for shard in shards:
        with open_archive(shard) as archive:
            # As a stream, the first samples come without a look at the whole shard's order.
            samples = read_samples(replace(archive, seekable=False))
            yield from (sample.image(name).data for sample in samples)
