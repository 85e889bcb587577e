import random
from itertools import pairwise
from statistics import fmean, pstdev

import pytest

from runner_tasks.serving_bench import search
from runner_tasks.serving_bench.generator.loops import due_times
from runner_tasks.serving_bench.generator.messages import OpenLoad, Share
from tests.support.serving.bench_runs import Slow, errors_by_kind, log_of, rows
from tests.support.serving.mock_server import serving


def schedule(arrival, streams, seed=0):
    load = OpenLoad(rate=1000, requests=20_000, arrival=arrival, max_in_flight=1, seed=seed)
    return sorted(time for n in range(streams) for time in due_times(load, Share(n, streams)))


@pytest.mark.parametrize("streams", [1, 7])
def test_constant_arrivals_are_evenly_spaced_over_all_streams(streams):
    assert schedule("constant", streams) == [number / 1000 for number in range(20_000)]


@pytest.mark.parametrize("streams", [1, 7])
def test_poisson_arrivals_have_exponential_gaps_and_follow_the_seed(streams):
    times = schedule("poisson", streams)
    gaps = [1000 * (later - earlier) for earlier, later in pairwise(times)]
    assert (len(times), times[0] > 0, times[-1] < 20) == (20_000, True, True)
    assert (fmean(gaps), pstdev(gaps)) == pytest.approx((1, 1), rel=0.03)
    assert fmean(gap > 1 for gap in gaps) == pytest.approx(0.368, abs=0.01)
    assert times == schedule("poisson", streams) != schedule("poisson", streams, seed=1)


@pytest.mark.slow
def test_requests_go_at_the_rate_however_slow_the_replies(bench):
    with serving("pipeline+http", model := Slow(0.2)) as mock:
        record = bench(mock.endpoint, rate=50, duration=2, arrival="constant", workers=2)
    assert record.metrics["requests"] == len(mock.batches) == 100
    assert model.arrivals[-1] - model.arrivals[0] == pytest.approx(2, rel=0.3)
    assert model.most_in_flight >= 8


@pytest.mark.parametrize("max_in_flight", [1, 1024])
@pytest.mark.slow
def test_a_stall_shows_in_every_request_that_it_delayed(bench, max_in_flight):
    stalls = Slow(lambda now: 1.5 - now if 0.5 < now < 1.5 else 0, one_at_a_time=True)
    with serving("pipeline+http", stalls) as mock:
        record = bench(mock.endpoint, rate=200, duration=2, max_in_flight=max_in_flight)
    assert record.metrics["requests"] == len(mock.batches) == 400
    # Half of the requests fell due in the stall, and waited for the rest of it.
    assert record.metrics["latency_ms_p99"] > 800
    assert record.metrics["latency_ms_p80"] > 400
    assert stalls.most_in_flight <= max_in_flight
    assert ("max_in_flight held them back" in log_of(record)) == (max_in_flight == 1)


@pytest.mark.slow
def test_a_request_that_cant_go_within_the_timeout_is_an_error(bench):
    with serving("pipeline+http", Slow(0.1)) as mock:
        record = bench(mock.endpoint, rate=100, duration=1, max_in_flight=1, timeout=1)
    assert record.metrics["requests"] == 100
    assert errors_by_kind(record)["not_sent"] == 100 - len(mock.batches) > 50
    assert "the server is overloaded" in log_of(record)


def test_the_search_ends_just_below_any_capacity():
    generator = random.Random(0)
    for _ in range(300):
        capacity, guess = (10 ** generator.uniform(0, 5.5) for _ in range(2))
        held, rate = {}, search.first_rate(guess, lowest=1)
        while rate:
            assert rate not in held
            held[rate] = rate <= capacity
            rate = search.next_rate(held, lowest=1)
        assert capacity / 1.05 <= max(rate for rate in held if held[rate]) <= capacity
        assert len(held) < 28


@pytest.mark.slow
def test_a_search_finds_a_servers_capacity_and_keeps_each_step(bench):
    # Ten a second at most. The bound leaves room for a slow machine.
    with serving("pipeline+http", Slow(0.1, one_at_a_time=True)) as mock:
        load = {"slo.p99_ms": 250, "duration": 1, "arrival": "constant", "rate": 6}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(search, "PRECISION", 1.5)
            patch.setattr(search, "_BOUNDS_IN_A_STEP", 8)
            record = bench(mock.endpoint, **load)
    assert record.status == "succeeded", record.error
    steps = rows(record, "steps")
    assert all(step["held"] == (step["p99_ms"] <= 250) for step in steps)
    best = max((step for step in steps if step["held"]), key=lambda step: step["rate"])
    assert 1 < record.metrics["max_rate"] == best["rate"] < 11
    assert record.metrics["latency_ms_p99"] == best["p99_ms"]
    assert record.metrics["requests"] == best["requests"]
    assert sum(step["requests"] for step in steps) == len(mock.batches)
    assert record.metrics["total_requests"] == len(mock.batches)


@pytest.mark.slow
def test_a_bound_that_no_rate_holds_fails_and_each_step_ends_as_soon_as_it_is_lost(bench):
    with serving("pipeline+http", Slow(0.02)) as mock:
        record = bench(mock.endpoint, rate=16, arrival="constant", **{"slo.p99_ms": 5})
    assert record.status == "failed"
    assert "no rate holds slo.p99_ms=5" in record.error
    assert "max_rate" not in record.metrics
    assert [step["rate"] for step in rows(record, "steps")] == [1, 4, 16]
    assert len(mock.batches) < 100  # Of 210.
