"""Tell an input's shards from its images and from whatever else lies there."""

import json
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from runner import File, Input
from runner_tasks.imaging.formats import EXTENSIONS
from runner_tasks.shards.folders import classes_of, extension, unattached
from runner_tasks.shards.samples import SYSTEM_FILES

_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")
_NOT_SHARDS = ("json", "jsonl", "parquet", "txt", "csv", "cls", "caption", "npy", "npz")
_INDEXES = ("json", "jsonl", "parquet")
_SPLITS = frozenset(("train", "training", "val", "valid", "validation", "test", "testing"))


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


def classes_in(given: Input, sources: Sources) -> dict[str, int]:
    """The class folders, or the names that a wds_resize run knows for its shards' `cls`."""
    if classes := classes_of(sources.images):
        return classes
    if len(given.runs) == 1 and (file := given.runs[0].path / "classes.json").exists():
        return dict(json.loads(file.read_bytes()))
    return {}


def input_warnings(sources: Sources) -> Iterator[str]:
    """Warnings for an input that is probably not read as its owner expects."""
    if sources.shards and sources.images:
        counts = f"{len(sources.shards):,} tars and {len(sources.images):,} loose images"
        yield f"data.in holds {counts}; both are read, the tars first"
    strays = [
        file
        for file in unattached(sources.images, sources.others)
        if extension(file) not in _INDEXES
        and file.name.rpartition("/")[2].lower() not in SYSTEM_FILES
    ]
    if strays:
        count = "1 file is" if len(strays) == 1 else f"{len(strays):,} files are"
        yield f"{count} left out, not named as an image, a tar or an image's field: {strays[0]}"
    classes = classes_of(sources.images)
    if not classes and len({file.location.rpartition("/")[0] for file in sources.images}) > 1:
        yield "folders that are named one by one are not classes; for that, give their parent"
    if len(splits := [name for name in classes if name.lower() in _SPLITS]) > 1:
        yield f"the folders {' and '.join(splits)} are taken as classes; give one split as data.in"


def _is_shard(file: File) -> bool:
    if file.name.lower().endswith(_TAR_ENDINGS):
        return True
    if file.listed or extension(file) in EXTENSIONS or extension(file) in _NOT_SHARDS:
        return False
    return file.path is None or tarfile.is_tarfile(file.path)
