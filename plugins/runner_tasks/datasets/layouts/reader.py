"""A layout as `open_dataset` uses it. Those that need more than `Layout` offers implement this."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from runner import File, Input
from runner_tasks.datasets.dataset import Dataset
from runner_tasks.datasets.tables import Options


@dataclass(frozen=True)
class Claim:
    """An input, and those of its files that a layout has claimed."""

    given: Input
    files: Sequence[File]
    block_size: int
    """About how many samples make one unit of work."""


class Reader(ABC):
    def takes(self, options: Options) -> bool:
        """Returns False if the user's keys ask for another layout."""
        return True

    @abstractmethod
    def claim(self, files: Sequence[File]) -> Sequence[File]:
        """As `Layout.claim`."""

    @abstractmethod
    def fill(self, dataset: Dataset, claim: Claim) -> None:
        """Gives the dataset its parts and their labels, or raises Refused."""
