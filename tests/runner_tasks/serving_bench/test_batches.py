from collections import Counter

import pytest

from runner import Refused
from runner_tasks.serving_bench.batches import batch_starts
from tests.support.serving.bench_runs import log_of
from tests.support.serving.calls import closed_port
from tests.support.serving.mock_server import serving


@pytest.mark.parametrize(("samples", "size"), [(1, 64), (10, 4), (7, 3), (12, 12), (25_000, 7)])
def test_the_batches_hold_every_sample_about_equally_often(samples, size):
    starts = batch_starts(samples, size)
    counts = Counter((start + row) % samples for start in starts for row in range(size))
    assert len(counts) == samples
    assert max(counts.values()) - min(counts.values()) <= (samples > 20_000)
    assert len(starts) * size < max(20_001, samples + size)


@pytest.mark.slow
def test_workers_share_the_data_set_between_them(bench):
    with serving("feed+http") as mock:
        bench(mock.endpoint, threads=2, workers=2, requests=10)
    assert sorted(batch[0, 0] for batch in mock.batches) == list(range(10))


@pytest.mark.slow
def test_samples_past_the_memory_limit_are_left_out_with_a_warning(bench):
    with serving("feed+http") as mock:
        record = bench(mock.endpoint, requests=20, max_encoded_mb=0.002)
    sent = {batch[0, 0] for batch in mock.batches}
    assert sent == set(range(len(sent)))
    assert f"only the first {len(sent)} of 10 samples fit" in log_of(record)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"max_encoded_mb": 0.0001}, "is over max_encoded_mb"),
        ({"slo.p99_ms": 50, "requests": 10}, "leave `requests` out"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_load_that_cant_work_is_refused_before_it_starts(bench, settings, words):
    with closed_port() as port, pytest.raises(Refused, match=words):
        bench(f"feed+http://127.0.0.1:{port}/model", **settings)
