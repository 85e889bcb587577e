"""The layout of loose images: class folders, splits of them, and Hugging Face's image folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runner import File
from runner_tasks.datasets.dataset import Dataset, add_labels
from runner_tasks.datasets.files import Listing, extension
from runner_tasks.datasets.folders import read_folders, sibling_warnings
from runner_tasks.datasets.layouts.reader import Claim, Reader
from runner_tasks.datasets.splits import hugging_face_split
from runner_tasks.imaging.formats import EXTENSIONS


class Folders(Reader):
    def claim(self, files: Sequence[File]) -> Sequence[File]:
        # Beside Hugging Face's shards, an image belongs to the dataset's card.
        is_hub = any(f.name.endswith(".parquet") and hugging_face_split(f.name) for f in files)
        return files if not is_hub and any(map(is_image_file, files)) else ()

    def fill(self, dataset: Dataset, claim: Claim) -> None:
        dataset.layout = "folders"
        label_folders(dataset, claim, list_folders(dataset, claim))


def is_image_file(file: File) -> bool:
    return extension(file.name) in EXTENSIONS


def list_folders(dataset: Dataset, claim: Claim) -> Listing:
    images, others = [], []
    for file in claim.files:
        if is_image_file(file):
            images.append(replace(file, listed=False) if file.listed else file)
        else:
            others.append(file)
    return read_folders(images, others, _roots(claim), dataset.options, dataset.beside)


def label_folders(dataset: Dataset, claim: Claim, listing: Listing) -> None:
    add_labels(dataset, listing)
    is_numbered_here = listing.label_source == "class folders" and not dataset.options.has_classes
    if is_numbered_here and len(roots := _roots(claim)) == 1:
        dataset.warnings += sibling_warnings(roots[0], dataset.classes.labels)


def _roots(claim: Claim) -> list[Path]:
    return [Path(spec) for spec in claim.given.specs if os.path.isdir(spec)]  # noqa: PTH112
