import random
from array import array

import pytest

from runner_tasks.serving_bench.caveats import client_limits, instability
from runner_tasks.serving_bench.generator.messages import CpuUse, EndpointReport, TickReport
from runner_tasks.serving_bench.measurement import Measurement
from tests.support.serving.bench_runs import Slow, log_of, rows
from tests.support.serving.mock_server import serving


def ticks(latency_at, seconds=10, threads=4):
    """What a closed loop would report of a server with this latency at each time."""
    good, sums = [0] * (10 * seconds), [0.0] * (10 * seconds)
    for _ in range(threads):
        now = 0
        while (now := now + (latency := latency_at(now))) < seconds:
            good[int(10 * now)] += 1
            sums[int(10 * now)] += latency
    return good, sums


@pytest.mark.parametrize("latency", [0.001, 0.02, 0.4, 1.3])
def test_a_steady_server_is_stable_however_few_replies_a_second_holds(latency):
    generator = random.Random(0)
    assert instability(*ticks(lambda _: latency * generator.uniform(0.95, 1.05))) is None


@pytest.mark.parametrize("seconds", [2, 3, 6, 12])
def test_alternating_seconds_are_unstable_at_any_length(seconds):
    assert instability(*ticks(lambda now: 0.01 if now % 2 < 1 else 0.02, seconds))


@pytest.mark.parametrize(
    "latency_at",
    [lambda now: 0.01 * (1 + now / 10), lambda now: 0.01 if now < 7 else 99],
    ids=["slowing", "hanging"],
)
def test_a_server_that_changes_is_unstable(latency_at):
    assert "the rate moved" in instability(*ticks(latency_at))


def test_under_a_fixed_rate_the_latency_decides():
    good = [20] * 100
    assert "latency moved" in instability(good, [n / 100 for n in range(100)], is_open=True)
    assert instability(good, ([0.004] * 10 + [0.008] * 10) * 5, is_open=True) is None


def test_too_little_to_judge_is_not_called_stable():
    assert "too short" in instability([50, 50], [0.1, 0.1])


@pytest.mark.slow
def test_fast_and_slow_seconds_show_in_the_timeline_and_a_warning(bench):
    with serving("pipeline+http", Slow(lambda now: 0.01 if now % 2 < 1 else 0.1)) as mock:
        record = bench(mock.endpoint, threads=2, duration=3)
    assert (record.status, record.metrics["stable"]) == ("succeeded", 0)
    assert "the result is not stable" in log_of(record)
    fast, slow, fast_again = (row["p50_ms"] for row in rows(record, "timeline")[:3])
    assert max(fast, fast_again) < 100 <= slow


@pytest.mark.slow
def test_a_steady_slow_server_is_stable_and_the_client_is_not_blamed(bench):
    with serving("pipeline+http", Slow(0.4)) as mock:
        record = bench(mock.endpoint, duration=3)
    assert record.metrics["stable"] == 1
    assert record.metrics["client_cpu"] < 0.5
    assert "CPU" not in log_of(record)


@pytest.mark.slow
def test_a_client_that_cant_keep_up_says_so(bench):
    # Reading numpy's `repr` costs the client far more than the same text costs this server.
    text = f"[array([{', '.join(['1.'] * 5000)}])]"
    with serving("pipeline+http", lambda _: {"y": text}) as mock:
        record = bench(mock.endpoint, threads=4, duration=0.5)
    assert record.status == "succeeded", record.error
    assert "the client's CPU limits this result" in log_of(record)


@pytest.mark.parametrize(
    ("late", "latency", "warns"), [(1, 0.02, False), (2, 0.02, True), (2, 0.5, False)]
)
def test_sends_that_are_late_often_and_by_enough_to_matter_bring_a_warning(late, latency, warns):
    delays = array("d", [0.01] * late + [0.0001] * (100 - late))
    readings, measured = [EndpointReport(array("d", [latency] * 100), {})], Measurement(["a"])
    measured.add([TickReport(readings, delays, False, 0.1, 0.1, CpuUse(), True, 0)])
    measured.close()
    assert ["fell behind" in limit for limit in client_limits(measured)] == [True] * warns
