"""The layout of tars: WebDataset shards, tars of class folders, and any loose images with them."""

import json
import tarfile
from collections.abc import Sequence
from dataclasses import replace

from runner import File, Input
from runner_tasks.datasets.dataset import Dataset
from runner_tasks.datasets.files import Listing, extension
from runner_tasks.datasets.labels import plural
from runner_tasks.datasets.layouts.folders import is_image_file, label_folders, list_folders
from runner_tasks.datasets.layouts.reader import Claim, Reader
from runner_tasks.datasets.splits import same_split, split_meant, splits_of_files
from runner_tasks.datasets.tars import Tar

_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")
_NOT_TARS = ("json", "jsonl", "parquet", "txt", "csv", "tsv", "cls", "caption", "npy", "npz")


class Tars(Reader):
    def claim(self, files: Sequence[File]) -> Sequence[File]:
        return files if any(map(_is_tar, files)) else ()

    def fill(self, dataset: Dataset, claim: Claim) -> None:
        tars, loose = list[File](), list[File]()
        for file in claim.files:
            (tars if _is_tar(file) else loose).append(file)
        listing = list_folders(dataset, replace(claim, files=loose))
        _add_tars(dataset, tars, claim.given, listing)
        dataset.layout = plural(len(tars), "tar")
        if images := sum(map(is_image_file, loose)):
            dataset.layout += " and folders"
            both = f"{len(tars):,} tars and {images:,} loose images"
            listing.warnings.append(f"data.in holds {both}; both are read, the tars first")
        label_folders(dataset, claim, listing)
        if any(run.metrics.get("objects") for run in claim.given.runs):
            dataset.has_objects = True
            dataset.tars = [_with_categories(tar, dataset) for tar in dataset.tars]


def _with_categories(tar: Tar, dataset: Dataset) -> Tar:
    own, labels = dataset.tar_classes.get(tar.file.location, {}), dataset.classes.labels
    pairs = tuple((label, labels.get(name)) for name, label in own.items())
    return replace(tar, categories=pairs) if any(old != new for old, new in pairs) else tar


def _is_tar(file: File) -> bool:
    if file.name.lower().endswith(_TAR_ENDINGS):
        return True
    if file.listed or is_image_file(file) or extension(file.name) in _NOT_TARS:
        return False
    return file.path is None or tarfile.is_tarfile(file.path)


def _add_tars(dataset: Dataset, files: Sequence[File], given: Input, listing: Listing) -> None:
    runs = {}
    for run in given.runs:
        if (path := run.path / "classes.json").exists() and not dataset.options.label:
            runs[f"{run.path}/"] = dict(json.loads(path.read_bytes()))
    splits = splits_of_files(file.name for file in files)
    dataset.split = dataset.split and split_meant(dataset.split, list(filter(None, splits)))
    wanted = dataset.split if any(same_split(s, dataset.split or "") for s in splits) else None
    for file, split in zip(files, splits, strict=True):
        # However it was found, it is the same work.
        plain = replace(file, name=file.name.rpartition("/")[2], listed=False)
        tar = Tar(plain, split, dataset.options.label, dataset.split)
        is_wanted = wanted is None or same_split(split, wanted)
        (dataset.tars if is_wanted else dataset.other_tars).append(tar)
        if own := next((c for run, c in runs.items() if file.location.startswith(run)), None):
            dataset.tar_classes[file.location] = own
    listing.class_lists += runs.values()
