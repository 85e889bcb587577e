"""Adds up what a language model's server counted, and the times of its tokens."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from runner_tasks.serving_bench.generator.messages import USAGE_COLUMNS
from runner_tasks.serving_bench.latencies import Latencies, Seconds

TIMES = ("ttft", "tpot")
COUNTS = ("input_tokens", "output_tokens", "cached_tokens")

UsageTable = NDArray[np.float64]
"""A row of `USAGE_COLUMNS` for each reply."""


def usage_table(parts: Iterable[Sequence[float] | UsageTable]) -> UsageTable:
    return np.concatenate([np.reshape(part, (-1, len(USAGE_COLUMNS))) for part in parts])


def column(table: UsageTable, name: str) -> NDArray[np.float64]:
    return table[:, USAGE_COLUMNS.index(name)]


def known(table: UsageTable, name: str) -> Seconds:
    """Returns a column without the replies for which it is unknown."""
    values = column(table, name)
    return values[~np.isnan(values)]


class TokenStats:
    def __init__(self) -> None:
        self.times = {name: Latencies() for name in TIMES}
        self.gaps = Latencies()
        self.replies = self.buffered = self.short = self.later_turns = 0
        self.timed_tokens = self.timed_events = 0
        """What `tpot` was divided by, and the gaps between events that it spans."""
        self._sums = dict.fromkeys(COUNTS, 0)
        self._counted = dict.fromkeys(COUNTS, 0)

    def add(self, table: UsageTable, gaps: Seconds) -> None:
        self.replies += len(table)
        self.gaps.record(gaps)
        for name, histogram in self.times.items():
            histogram.record(known(table, name))
        for name in COUNTS:
            self._sums[name] += int((counts := known(table, name)).sum())
            self._counted[name] += len(counts)
        self.buffered += int(column(table, "buffered").sum())
        self.short += int(column(table, "short").sum())
        self.later_turns += int((column(table, "turn") > 1).sum())
        timed = table[~np.isnan(column(table, "tpot"))]
        self.timed_tokens += int(column(timed, "timed_tokens").sum()) - len(timed)
        self.timed_events += int(column(timed, "events").sum()) - len(timed)

    def uncounted(self, name: str) -> int:
        """Returns how many replies came without this count."""
        return self.replies - self._counted[name]

    def totals(self) -> dict[str, int]:
        """Returns the counts that every reply had. A server may leave out a cached count of 0."""
        whole = [name for name in COUNTS if not self.uncounted(name) or name == "cached_tokens"]
        return {name: self._sums[name] for name in whole if self._counted[name]}
