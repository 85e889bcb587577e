"""The layout of Parquet files, which hold images or else are tables of paths."""

from collections.abc import Sequence
from dataclasses import replace

from runner import Download, File, Refused
from runner_tasks.datasets.dataset import Dataset, add_table
from runner_tasks.datasets.files import Listing, extension
from runner_tasks.datasets.labels import plural
from runner_tasks.datasets.layouts.folders import is_image_file
from runner_tasks.datasets.layouts.reader import Claim, Reader
from runner_tasks.datasets.parquet import RowGroups, class_names, row_groups
from runner_tasks.datasets.splits import configs_of_files, several_configs, splits_of_files
from runner_tasks.datasets.tables import read_tables


class Parquet(Reader):
    def claim(self, files: Sequence[File]) -> Sequence[File]:
        return files if any(map(_is_parquet, files)) else ()

    def fill(self, dataset: Dataset, claim: Claim) -> None:
        named = [f for f in claim.files if not f.listed and extension(f.name) in ("csv", "tsv")]
        files, options = [*filter(_is_parquet, claim.files), *named], dataset.options
        if configs := configs_of_files([file.name for file in files if file.listed]):
            raise several_configs(configs, str(claim.given).rstrip("/"))
        blocks, of_paths = list[RowGroups](), []
        for file, split in zip(files, splits_of_files(file.name for file in files), strict=True):
            own = None
            if _is_parquet(file):
                plain = Download.copy_of(replace(file, listed=False))
                own = row_groups(plain, split, options.image, options.label, claim.block_size)
            if own is None:
                of_paths.append(file)
            blocks += own or ()
        if of_paths and blocks:
            raise Refused(f"{blocks[0]} holds images and {of_paths[0]} doesn't; give one kind")
        listing = read_tables(of_paths, options) if of_paths else _label_columns(blocks)
        if image := next(filter(is_image_file, claim.files), None):
            listing.warnings.append(f"images beside Parquet are left out: {image}")
        dataset.layout = plural(len(files), "table" if of_paths else "Parquet file")
        dataset.blocks += blocks
        add_table(dataset, listing, claim.block_size)


def _is_parquet(file: File) -> bool:
    return extension(file.name) == "parquet"


def _label_columns(blocks: Sequence[RowGroups]) -> Listing:
    """Returns where the labels come from, and the class names that each file has for them."""
    listing = Listing()
    for file, where in {each.file: ".".join(each.columns.label) for each in blocks}.items():
        listing.block_classes[file] = class_names(file).get(where, {})
        listing.label_source = listing.label_source or (where and f"the column {where}")
    return listing
