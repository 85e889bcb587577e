"""Counts the good replies that were within every bound of `goodput`."""

from collections.abc import Mapping

import numpy as np

from runner_tasks.serving_bench.generator.messages import EndpointReport
from runner_tasks.serving_bench.tokens import column, usage_table


class Goodput:
    def __init__(self, bounds_ms: Mapping[str, float]) -> None:
        self.bounds_ms = bounds_ms
        self.within = 0
        self.unknown = dict.fromkeys(bounds_ms, 0)
        """For each bound, the replies that lack its figure. They are not within it."""

    def add(self, report: EndpointReport) -> int:
        """Counts a report's replies, and returns how many of them were within."""
        if not self.bounds_ms:
            return 0
        usage, within = usage_table([report.usage]), np.full(len(report.latencies), True)
        replies = column(usage, "reply").astype(int)
        for name, bound in self.bounds_ms.items():
            seconds = np.array(report.latencies)
            if name != "latency":
                seconds[:] = np.nan
                seconds[replies] = column(usage, name)
            if name == "tpot":  # A single token has no further one to wait for.
                seconds[replies[column(usage, "timed_tokens") == 1]] = 0
            self.unknown[name] += int(np.isnan(seconds).sum())
            within &= seconds <= bound / 1000
        self.within += (count := int(within.sum()))
        return count
