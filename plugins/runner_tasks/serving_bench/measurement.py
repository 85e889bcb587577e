"""Adds the workers' reports up into what one load showed."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from runner_tasks.serving_bench.generator.messages import (
    TICKS_PER_S,
    CpuUse,
    ErrorCount,
    TickReport,
)
from runner_tasks.serving_bench.goodput import Goodput
from runner_tasks.serving_bench.latencies import Latencies, Seconds
from runner_tasks.serving_bench.request_log import RequestLog
from runner_tasks.serving_bench.tokens import TokenStats, UsageTable, known, usage_table


@dataclass
class EndpointStats:
    """One endpoint's replies."""

    name: str
    latencies: Latencies = field(default_factory=Latencies)
    errors_by_kind: dict[str, ErrorCount] = field(default_factory=dict)

    @property
    def errors(self) -> int:
        return sum(errors.count for errors in self.errors_by_kind.values())


@dataclass(frozen=True, slots=True)
class Second:
    """A row of the timeline: the replies that came during it."""

    second: int
    good: int
    errors: int
    length: float
    """One second, but for the last row."""
    p50_p99_max_ms: Sequence[float]
    ttft_p50_p99_ms: Sequence[float]
    itl_p50_p99_max_ms: Sequence[float]
    output_tokens: int | None
    within: int
    """The replies that count as goodput."""


@dataclass(frozen=True)
class _Tick:
    latencies: list[Seconds]
    """For each endpoint."""
    send_delays: Seconds
    usage: UsageTable
    gaps: Seconds
    errors: int
    within: int


class Measurement:
    """The figures of one load. Call `add` for each tick, and then `close`."""

    def __init__(
        self,
        endpoints: Sequence[str],
        bounds_ms: Mapping[str, float] | None = None,
        goodput_ms: Mapping[str, float] | None = None,
        seed: int = 0,
    ) -> None:
        self.began = 0.0
        """When the load started, by `time.monotonic`."""
        self.is_trace = False
        self.goodput, self.log = Goodput(goodput_ms or {}), RequestLog(seed)
        self.endpoints = [EndpointStats(name) for name in endpoints]
        self.timeline: list[Second] = []
        self.good_by_tick, self.latency_sum_by_tick = array("q"), array("d")
        self.send_delays = Latencies()
        self.tokens = TokenStats()
        self.good = self.errors = self.abandoned = self.misses = 0
        self.over_bounds = dict.fromkeys(bounds_ms or {}, 0)
        """For each of `bounds_ms`, the good replies that took longer."""
        self.seconds = self.sending_s = 0.0
        self.busiest = CpuUse()
        self.held_back = False
        self._bounds_ms = bounds_ms or {}
        self._recent: list[_Tick] = []

    @property
    def requests(self) -> int:
        return self.good + self.errors

    @property
    def rate(self) -> float:
        return self.good / self.seconds if self.good else 0.0

    def add(self, reports: Sequence[TickReport]) -> None:
        latencies, errors_before, within = [], self.errors, 0
        for index, stats in enumerate(self.endpoints):
            parts = [report.endpoints[index] for report in reports]
            latencies.append(np.concatenate([part.latencies for part in parts]))
            for part in parts:
                within += self.goodput.add(part)
                self.log.add(index, part)
            for kind, new in (pair for part in parts for pair in part.errors.items()):
                so_far = stats.errors_by_kind.setdefault(kind, ErrorCount(0, new.first_message))
                so_far.count += new.count
                self.errors += new.count
        together = np.concatenate(latencies)
        self.good += len(together)
        usage = usage_table(one.usage for report in reports for one in report.endpoints)
        for name, bound in self._bounds_ms.items():
            seconds = together if name == "latency" else known(usage, name)
            self.over_bounds[name] += int(np.count_nonzero(seconds > bound / 1000))
        self.good_by_tick.append(len(together))
        self.latency_sum_by_tick.append(float(together.sum()))
        for report in reports:
            self._note(report)
        delays = np.concatenate([report.send_delays for report in reports])
        gaps = np.concatenate([one.gaps for report in reports for one in report.endpoints])
        errors = self.errors - errors_before
        self._recent.append(_Tick(latencies, delays, usage, gaps, errors, within))
        # Half a second is held back, so that the last row is never a sliver.
        if len(self._recent) > 1.5 * TICKS_PER_S:
            self._settle(TICKS_PER_S, length=1)

    def close(self) -> None:
        if ticks := len(self._recent):
            # The last tick is partly idle. Only time-outs come later than `seconds`.
            length, exact = ticks / TICKS_PER_S, self.seconds - len(self.timeline)
            self._settle(ticks, exact if exact > max(length - 2 / TICKS_PER_S, 0) else length)
        self.latencies = Latencies.merged(stats.latencies for stats in self.endpoints)

    def times(self, name: str) -> Latencies:
        """Returns the distribution of `latency`, `ttft` or `tpot`, once closed."""
        return self.latencies if name == "latency" else self.tokens.times[name]

    def last_second(self) -> Second:
        """Returns the latest figures, to show while the load runs."""
        ticks = self._recent[-TICKS_PER_S:]
        return self._second(ticks, len(ticks) / TICKS_PER_S)

    def _note(self, report: TickReport) -> None:
        self.seconds = max(self.seconds, report.seconds)
        self.sending_s = max(self.sending_s, report.sending_s)
        self.busiest = max(self.busiest, report.busy, key=sum)
        self.held_back |= report.held_back
        self.abandoned += report.abandoned
        self.misses += sum(one.misses for one in report.endpoints)

    def _settle(self, count: int, length: float) -> None:
        ticks, self._recent = self._recent[:count], self._recent[count:]
        self.timeline.append(self._second(ticks, length))
        for index, stats in enumerate(self.endpoints):
            stats.latencies.record(np.concatenate([tick.latencies[index] for tick in ticks]))
        self.send_delays.record(np.concatenate([tick.send_delays for tick in ticks]))
        gaps = np.concatenate([tick.gaps for tick in ticks])
        self.tokens.add(usage_table(tick.usage for tick in ticks), gaps)

    def _second(self, ticks: Sequence[_Tick], length: float) -> Second:
        times = np.concatenate([part for tick in ticks for part in tick.latencies])
        usage = usage_table(tick.usage for tick in ticks)
        tokens, gaps = known(usage, "output_tokens"), np.concatenate([t.gaps for t in ticks])
        return Second(
            second=len(self.timeline),
            good=len(times),
            errors=sum(tick.errors for tick in ticks),
            length=length,
            p50_p99_max_ms=_percentiles_ms(times, [50, 99, 100]),
            ttft_p50_p99_ms=_percentiles_ms(known(usage, "ttft"), [50, 99]),
            itl_p50_p99_max_ms=_percentiles_ms(gaps, [50, 99, 100]),
            output_tokens=int(tokens.sum()) if len(tokens) else None,
            within=sum(tick.within for tick in ticks),
        )


def _percentiles_ms(times: Seconds, percents: list[int]) -> list[float]:
    if not len(times):
        return []
    found: list[float] = np.percentile(1000 * times, percents, method="inverted_cdf").tolist()
    return found
