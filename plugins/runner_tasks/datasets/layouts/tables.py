"""The layout of tables and lists of paths, in text. They count only where they are named."""

from collections.abc import Sequence

from runner import File
from runner_tasks.datasets.dataset import Dataset, add_table
from runner_tasks.datasets.labels import plural
from runner_tasks.datasets.layouts.reader import Claim, Reader
from runner_tasks.datasets.tables import read_tables


class Tables(Reader):
    def claim(self, files: Sequence[File]) -> Sequence[File]:
        return [file for file in files if not file.listed]

    def fill(self, dataset: Dataset, claim: Claim) -> None:
        dataset.layout = plural(len(claim.files), "table")
        add_table(dataset, read_tables(claim.files, dataset.options), claim.block_size)
