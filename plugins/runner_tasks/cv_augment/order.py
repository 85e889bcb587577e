"""Which samples a rank gets in which batch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Sampler:
    """Splits one order for each epoch among the ranks, which take its samples in turns.

    A position counts the samples that all ranks together have had, so it means the same for any
    rank, batch size and number of ranks.
    """

    samples: int
    batch_size: int
    shuffle: bool
    seed: int
    rank: int
    world_size: int
    drop_last: bool

    @property
    def step(self) -> int:
        """How far one batch on every rank moves the position."""
        return self.batch_size * self.world_size

    def count(self, start: int = 0) -> int:
        """Returns how many batches each rank has from the position `start` on."""
        whole, rest = divmod(self.samples - start, self.step)
        return whole + (rest > 0 and not self.drop_last)

    def order(self, epoch: int) -> NDArray[np.int64]:
        order = np.arange(self.samples)
        if self.shuffle:
            np.random.default_rng([self.seed, epoch]).shuffle(order)
        return order

    def batches(self, start: int) -> Iterator[range]:
        """Yields this rank's positions, batch by batch. Those past the end wrap to the start."""
        end = self.samples + (start - self.samples) % self.world_size
        for first in range(start, start + self.count(start) * self.step, self.step):
            yield range(first + self.rank, min(first + self.step, end), self.world_size)

    def substitutes(self, position: int, start: int) -> range:
        """Returns the positions to try for an unreadable sample: first those that no rank gets."""
        end = min(start + self.count(start) * self.step, self.samples)
        first = end + position % (self.samples - end or self.samples)
        return range(first, first + self.samples)
