"""A distribution of times, in constant memory."""

from collections.abc import Iterable
from io import BytesIO
from math import ceil

import numpy as np
from hdrh.histogram import HdrHistogram
from numpy.typing import NDArray

from runner_tasks.serving.settings import DAY

Seconds = NDArray[np.float64]

_LONGEST_US = 3 * DAY * 10**6  # A request may wait one `timeout` to be sent and one for its reply.
_DIGITS = 3
_BINS = 48


class Latencies:
    """A histogram that takes seconds and gives milliseconds. The mean and the maximum are exact."""

    def __init__(self) -> None:
        self._histogram = HdrHistogram(1, _LONGEST_US, _DIGITS)
        self._sum_s = 0.0
        self._max_us = 0

    @classmethod
    def merged(cls, parts: Iterable["Latencies"]) -> "Latencies":
        whole = cls()
        for part in parts:
            whole._histogram.add(part._histogram)
            whole._sum_s += part._sum_s
            whole._max_us = max(whole._max_us, part._max_us)
        return whole

    def __len__(self) -> int:
        return int(self._histogram.get_total_count())

    def record(self, seconds: Seconds) -> None:
        values, counts = np.unique(np.ceil(seconds * 1e6).astype(np.int64), return_counts=True)
        for value, count in zip(values.tolist(), counts.tolist(), strict=True):
            self._histogram.record_value(min(value, _LONGEST_US), count)
        self._sum_s += float(seconds.sum())
        self._max_us = max(self._max_us, int(values.max(initial=0)))

    @property
    def mean(self) -> float:
        return 1000 * self._sum_s / len(self)

    def percentile(self, percent: float) -> float:
        """Returns the least time that `percent` of the times are within; 0 if there are none."""
        rank = ceil(round(percent * len(self) / 100, 6))
        # The histogram answers with a bucket's upper edge, which nothing may have reached.
        edge = self._histogram.get_value_at_percentile(100 * rank / len(self)) if rank else 0
        return min(int(edge), self._max_us) / 1000

    def bins(self) -> list[tuple[float, float, int]]:
        """Returns the edges and counts of bins that are equally wide on a logarithmic axis."""
        if not len(self):
            return []
        values, counts = zip(
            *(
                (min(item.value_iterated_to, self._max_us), item.count_at_value_iterated_to)
                for item in self._histogram.get_recorded_iterator()
            ),
            strict=True,
        )
        edges = np.geomspace(0.99 * max(values[0], 1), 1.01 * max(values[-1], 1), _BINS + 1)
        binned, _ = np.histogram(np.maximum(values, 1), edges, weights=counts)
        edges_ms = (edges / 1000).tolist()
        return list(zip(edges_ms, edges_ms[1:], binned.tolist(), strict=False))

    def percentile_table(self) -> bytes:
        """Returns HdrHistogram's table, without the footer, whose deviation has the wrong unit."""
        self._histogram.output_percentile_distribution(table := BytesIO(), 1000)
        return table.getvalue().partition(b"#")[0]
