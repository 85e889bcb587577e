"""Each request of a load or, of many, an even and seeded sample."""

from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from runner_tasks.serving.fault import Kind
from runner_tasks.serving_bench.generator.messages import USAGE_COLUMNS, EndpointReport, UsageRow
from runner_tasks.serving_bench.tokens import COUNTS, column, usage_table

MOST_REQUESTS = 10_000
_KINDS = (None, *get_args(Kind))
_COLUMNS = ("lot", "endpoint", "kind", "sample", "due", "latency")


class RequestLog:
    """Each request draws a lot, and the lowest lots are kept."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.default_rng(seed)
        self._tables = [np.empty((0, len(_COLUMNS) + len(USAGE_COLUMNS)))]
        self._held, self._highest_lot = 0, 1.0

    def add(self, endpoint: int, report: EndpointReport) -> None:
        kept, table = self._draw(len(report.samples), endpoint)
        for place, values in enumerate((report.samples, report.due, report.latencies), 3):
            table[:, place] = np.asarray(values)[kept]
        if report.usage:
            usage = usage_table([report.usage])
            by_reply = np.full((len(report.samples), len(USAGE_COLUMNS)), np.nan)
            by_reply[column(usage, "reply").astype(int)] = usage
            table[:, len(_COLUMNS) :] = by_reply[kept]
        if report.failures:
            kept, table = self._draw(len(report.failures), endpoint)
            for row, index in zip(table, kept, strict=True):
                kind, sample, due, failed = report.failures[index]
                row[2 : len(_COLUMNS)] = _KINDS.index(kind), sample, due, failed - due
        if self._held > 2 * MOST_REQUESTS:
            self._tables = [lowest := self._lowest()]
            self._held, self._highest_lot = len(lowest), lowest[:, 0].max()

    def rows(self, endpoints: Sequence[str], began: float) -> Iterator[dict[str, Any]]:
        """Yields the requests in the order in which they were due."""
        table = self._lowest()
        for values in table[table[:, _COLUMNS.index("due")].argsort(kind="stable")].tolist():
            _, endpoint, kind, sample, due, latency = values[: len(_COLUMNS)]
            usage = UsageRow(*values[len(_COLUMNS) :])
            times = {"latency_ms": latency, "ttft_ms": usage.ttft, "tpot_ms": usage.tpot}
            times["itl_ms_max"] = usage.longest_gap
            counts = {name: getattr(usage, name) for name in ("turn", *COUNTS)}
            yield {
                "start_s": round(due - began, 6),
                "endpoint": endpoints[int(endpoint)],
                "sample": int(sample) + 1,
                **{name: round(1000 * one, 3) for name, one in times.items() if not isnan(one)},
                **{name: int(count) for name, count in counts.items() if not isnan(count)},
                "error": _KINDS[int(kind)],
            }

    def _draw(self, count: int, endpoint: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Returns which of so many requests are kept for now, and their rows to fill in."""
        lots = self._generator.random(count)
        kept = np.flatnonzero(lots < self._highest_lot)
        table = np.full((len(kept), self._tables[0].shape[1]), np.nan)
        table[:, 0], table[:, 1:3] = lots[kept], (endpoint, 0)
        if len(kept):
            self._tables.append(table)
            self._held += len(kept)
        return kept, table

    def _lowest(self) -> NDArray[np.float64]:
        table = np.concatenate(self._tables)
        return table[table[:, 0].argsort()[:MOST_REQUESTS]]
