"""Tell an input's shards from its images and from whatever else lies there."""

import tarfile
from dataclasses import dataclass, field, replace

from runner import File, Input
from runner_tasks.imaging.formats import EXTENSIONS
from runner_tasks.shards.folders import extension

_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")
_NOT_SHARDS = ("json", "jsonl", "parquet", "txt", "csv", "cls", "caption", "npy", "npz")


@dataclass(frozen=True)
class Sources:
    shards: list[File] = field(default_factory=list)
    images: list[File] = field(default_factory=list)
    others: list[File] = field(default_factory=list)


def sources_of(given: Input) -> Sources:
    previews = {str(run.path / "preview.jpg") for run in given.runs}
    sources = Sources()
    for file in given.files():
        if _is_shard(file):
            # However it was found, it is the same work.
            sources.shards.append(replace(file, name=file.name.rpartition("/")[2], listed=False))
        elif extension(file) in EXTENSIONS and not (file.listed and file.location in previews):
            sources.images.append(replace(file, listed=False) if file.listed else file)
        elif extension(file) not in EXTENSIONS:
            sources.others.append(file)
    return sources


def _is_shard(file: File) -> bool:
    if file.name.lower().endswith(_TAR_ENDINGS):
        return True
    if file.listed or extension(file) in EXTENSIONS or extension(file) in _NOT_SHARDS:
        return False
    return file.path is None or tarfile.is_tarfile(file.path)
