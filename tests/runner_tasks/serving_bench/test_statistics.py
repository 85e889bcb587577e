import tracemalloc
from array import array

import numpy as np
import pytest

from runner_tasks.serving_bench.figures import timeline_rows
from runner_tasks.serving_bench.generator.messages import CpuUse, EndpointReport, TickReport
from runner_tasks.serving_bench.latencies import Latencies
from runner_tasks.serving_bench.measurement import Measurement


@pytest.mark.parametrize("count", [1, 60, 1000, 20_000])
def test_merged_percentiles_are_numpys_to_three_digits(count):
    seconds = np.random.default_rng(count).lognormal(-3, 1.5, count)
    parts = [Latencies() for _ in range(3)]
    for part, values in zip(parts, np.array_split(seconds, 3), strict=True):
        part.record(values)
    merged, ordered = Latencies.merged(parts), np.sort(1000 * seconds)
    for per_mille in (500, 800, 900, 990, 999, 1000):
        expected = ordered[-(-per_mille * count // 1000) - 1]
        assert merged.percentile(per_mille / 10) == pytest.approx(expected, rel=1e-3, abs=1e-3)
    assert (len(merged), merged.mean) == (count, pytest.approx(ordered.mean()))
    bins = merged.bins()
    assert sum(requests for _, _, requests in bins) == count
    assert bins[0][0] <= ordered[0] <= ordered[-1] <= bins[-1][1]


def steady(measured, seconds, per_tick=100):
    """Replies of 5 ms, at 1,000 a second by default."""
    for tick in range(int(np.ceil(10 * seconds))):
        now = min((tick + 1) / 10, seconds)
        latencies = array("d", [0.005] * round(per_tick * (10 * now - tick)))
        reading = EndpointReport(latencies, {})
        measured.add([TickReport([reading], array("d"), False, now, now, CpuUse(), False, 0)])


@pytest.mark.parametrize(("seconds", "count"), [(0.03, 1), (1, 1), (3.002, 3), (3.75, 4)])
def test_the_timelines_last_row_has_the_same_rate_as_the_others(seconds, count):
    steady(measured := Measurement(["a"]), seconds)
    measured.close()
    rates = [row["requests_per_s"] for row in timeline_rows(measured)]
    assert rates == pytest.approx([1000] * count)


def test_memory_does_not_grow_with_the_requests():
    measured = Measurement(["a"])
    tracemalloc.start()
    try:
        steady(measured, 3, per_tick=5000)
        early, _ = tracemalloc.get_traced_memory()
        steady(measured, 30, per_tick=5000)
        late, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert measured.requests == 1_650_000
    assert late - early < 100_000
