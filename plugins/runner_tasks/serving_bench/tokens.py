"""Adds up what a language model's server counted, and the times of its tokens."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from runner_tasks.serving_bench.generator.messages import USAGE_COLUMNS
from runner_tasks.serving_bench.latencies import Latencies, Seconds

TIMES, COUNTS = USAGE_COLUMNS[:2], USAGE_COLUMNS[2:]

UsageTable = NDArray[np.float64]
"""A row of `USAGE_COLUMNS` for each reply."""


def usage_table(parts: Iterable[Sequence[float] | UsageTable]) -> UsageTable:
    return np.concatenate([np.reshape(part, (-1, len(USAGE_COLUMNS))) for part in parts])


def known(table: UsageTable, name: str) -> Seconds:
    """Returns a column without the replies for which it is unknown."""
    column = table[:, USAGE_COLUMNS.index(name)]
    return column[~np.isnan(column)]


class TokenStats:
    def __init__(self) -> None:
        self.times = {name: Latencies() for name in TIMES}
        self.replies = 0
        self._sums = dict.fromkeys(COUNTS, 0)
        self._counted = dict.fromkeys(COUNTS, 0)

    def add(self, table: UsageTable) -> None:
        self.replies += len(table)
        for name, histogram in self.times.items():
            histogram.record(known(table, name))
        for name in COUNTS:
            self._sums[name] += int((counts := known(table, name)).sum())
            self._counted[name] += len(counts)

    def uncounted(self, name: str) -> int:
        """Returns how many replies came without this count."""
        return self.replies - self._counted[name]

    def totals(self) -> dict[str, int]:
        """Returns the counts that every reply had. A server may leave out a cached count of 0."""
        whole = [name for name in COUNTS if not self.uncounted(name) or name == "cached_tokens"]
        return {name: self._sums[name] for name in whole if self._counted[name]}
