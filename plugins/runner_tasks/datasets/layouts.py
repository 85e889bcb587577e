"""Tells an input's layout, and opens it as a dataset."""

import json
import os
import tarfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner import File, Input, Refused
from runner_tasks.datasets import parquet
from runner_tasks.datasets.classes import ClassesSpec, read_classes
from runner_tasks.datasets.dataset import Dataset, add_labels
from runner_tasks.datasets.files import Listing, extension
from runner_tasks.datasets.folders import read_folders, sibling_warnings
from runner_tasks.datasets.labels import plural
from runner_tasks.datasets.splits import hugging_face_split, same_split, splits_of_files
from runner_tasks.datasets.tables import Options, read_tables
from runner_tasks.datasets.tars import Tar
from runner_tasks.imaging.formats import EXTENSIONS

_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")
_NOT_TARS = ("json", "jsonl", "parquet", "txt", "csv", "tsv", "cls", "caption", "npy", "npz")


@dataclass
class Sources:
    """An input's files, by kind."""

    tars: list[File] = field(default_factory=list)
    images: list[File] = field(default_factory=list)
    others: list[File] = field(default_factory=list)


def open_dataset(
    given: Input,
    split: str | None = None,
    classes: ClassesSpec | None = None,
    image: str | int | None = None,
    label: str | int | None = None,
    root: str | os.PathLike[str] | None = None,
    *,
    beside: Collection[str] = (),
    part_size: int = 10_000,
) -> Dataset:
    """Works out what an input holds, by the `data.*` keys. Raises Refused if that is unclear.

    Loose images named like a field in `beside`, such as `a.seg.png`, join the sample `a`.
    """
    options = Options(
        None if image is None else str(image),
        None if label is None else str(label),
        None if root is None else Path(root).expanduser().absolute(),
        has_classes=classes is not None,
    )
    dataset = Dataset("", options, split, beside=[name.lower() for name in beside])
    if classes is not None:
        dataset.classes = read_classes(classes)
    sources = sources_of(given)
    roots = [Path(spec) for spec in given.specs if os.path.isdir(spec)]  # noqa: PTH112
    tables = [file for file in sources.others if extension(file.name) == "parquet"]
    if sources.tars or (sources.images and not any(hugging_face_split(f.name) for f in tables)):
        listing = read_folders(sources.images, sources.others, roots, options, dataset.beside)
        _add_tars(dataset, sources, given, listing)
    elif tables := tables or [file for file in sources.others if not file.listed]:
        named = [f for f in sources.others if not f.listed and extension(f.name) in ("csv", "tsv")]
        listing = _add_tables(dataset, list(dict.fromkeys(tables + named)), part_size)
        if sources.images:
            listing.warnings.append(f"images beside Parquet are left out: {sources.images[0]}")
    else:
        advice = "check data.in. A table must be named itself, and not by its folder"
        raise Refused(f"{given} holds no tars and no images; {advice}")
    add_labels(dataset, listing)
    if listing.label_source == "class folders" and classes is None and len(roots) == 1:
        dataset.warnings += sibling_warnings(roots[0], dataset.classes.labels)
    return dataset


def sources_of(given: Input) -> Sources:
    previews = {str(run.path / "preview.jpg") for run in given.runs}
    sources = Sources()
    for file in given.files():
        if _is_tar(file):
            sources.tars.append(file)
        elif extension(file.name) not in EXTENSIONS:
            sources.others.append(file)
        elif not (file.listed and file.location in previews):
            sources.images.append(replace(file, listed=False) if file.listed else file)
    return sources


def _is_tar(file: File) -> bool:
    if file.name.lower().endswith(_TAR_ENDINGS):
        return True
    if file.listed or extension(file.name) in EXTENSIONS or extension(file.name) in _NOT_TARS:
        return False
    return file.path is None or tarfile.is_tarfile(file.path)


def _add_tars(dataset: Dataset, sources: Sources, given: Input, listing: Listing) -> None:
    runs = {}
    for run in given.runs:
        if (path := run.path / "classes.json").exists() and not dataset.options.label:
            runs[f"{run.path}/"] = dict(json.loads(path.read_bytes()))
    splits = splits_of_files(file.name for file in sources.tars)
    wanted = dataset.split if any(same_split(s, dataset.split or "") for s in splits) else None
    for file, split in zip(sources.tars, splits, strict=True):
        # However it was found, it is the same work.
        plain = replace(file, name=file.name.rpartition("/")[2], listed=False)
        tar = Tar(plain, split, dataset.options.label, dataset.split)
        is_wanted = wanted is None or same_split(split, wanted)
        (dataset.tars if is_wanted else dataset.other_tars).append(tar)
        if own := next((c for run, c in runs.items() if file.location.startswith(run)), None):
            dataset.tar_classes[file.location] = own
    listing.class_lists += runs.values()
    tars = plural(len(sources.tars), "tar") if sources.tars else ""
    dataset.layout = " and ".join(filter(None, [tars, "folders" if sources.images else ""]))
    if sources.tars and sources.images:
        both = f"{len(sources.tars):,} tars and {len(sources.images):,} loose images"
        listing.warnings.append(f"data.in holds {both}; both are read, the tars first")


def _add_tables(dataset: Dataset, files: Sequence[File], part_size: int) -> Listing:
    options, of_paths = dataset.options, []
    for file, split in zip(files, splits_of_files(file.name for file in files), strict=True):
        parts = None
        if extension(file.name) == "parquet":
            plain = replace(file, listed=False)
            parts = parquet.row_groups(plain, split, options.image, options.label, part_size)
        if parts is None:
            of_paths.append(file)
        dataset.row_groups += parts or ()
    if of_paths and dataset.row_groups:
        raise Refused(
            f"{dataset.row_groups[0]} holds images and {of_paths[0]} doesn't; give one kind"
        )
    dataset.layout = plural(len(files), "table" if of_paths else "Parquet file")
    return read_tables(of_paths, options)
