"""A reply that is wrong is never counted as good."""

import re
import resource

import pytest

from runner import Refused
from tests.support.serving.bench_runs import errors_by_kind, log_of, rows
from tests.support.serving.calls import closed_port
from tests.support.serving.mock_server import linear, serving
from tests.support.serving.zoo import ZOO, write_samples

pytestmark = pytest.mark.slow


@pytest.fixture
def load(bench, tmp_path):
    def load(model, scheme="kserve+http", **settings):
        with serving(scheme, model) as mock:
            given = write_samples(tmp_path) | {"threads": 4, "requests": 200}
            return bench(mock.endpoint, **given | settings), mock

    return load


@pytest.mark.parametrize("name", ZOO)
def test_each_broken_server_fails_with_its_kind_of_error(load, name):
    record, _ = load(ZOO[name].model(), batch_size=4)
    (error,) = rows(record, "errors")
    assert (record.status, error["kind"]) == ("failed", ZOO[name].kind)
    assert re.search(ZOO[name].evidence, error["message"])


def test_only_the_wrong_replies_are_errors_whichever_worker_sent_them(load):
    def wrong_for_some(x):
        return {"y": 2 * x + 1 + (x[0, 0] > 400)}

    record, mock = load(wrong_for_some, "pipeline+grpc", batch_size=3, workers=2)
    wrong = sum(batch[0, 0] > 400 for batch in mock.batches)
    assert 0 < wrong < 200
    assert errors_by_kind(record) == {"wrong_value": wrong}


@pytest.mark.parametrize(
    ("model", "kind"),
    [(ZOO["NaN"].model(), "not_finite"), (lambda x: {"y": x[:, :0]}, "wrong_rows")],
)
def test_nan_and_empty_rows_are_errors_without_a_truth(load, model, kind):
    record, _ = load(model, "json+http", requests=10, **{"truth.file": None})
    assert errors_by_kind(record) == {kind: 10}


def test_top1_fails_the_run_by_its_share(load):
    record, mock = load(lambda x: {"y": -x if x[0, 0] > 400 else x}, top1=0.99)
    share = sum(batch[0, 0] <= 400 for batch in mock.batches) / 200
    assert (record.metrics["errors"], record.metrics["top1"]) == (0, share)
    assert "under top1=0.99" in record.error


def test_too_few_replies_for_p99_and_threads_in_an_open_loop_bring_warnings(load):
    record, _ = load(linear, requests=16, rate=200)
    assert "p99 is only the slowest of 16 replies; it needs at least 100" in log_of(record)
    assert "threads has no effect on an open loop" in log_of(record)


def test_a_scheme_without_batches_refuses_one(bench):
    with closed_port() as port, pytest.raises(Refused, match="one sample a request"):
        bench(f"json+http://127.0.0.1:{port}/predict", batch_size=2)


@pytest.mark.parametrize(
    ("hard", "load", "status", "words"),
    [
        (4096, "threads=150", 0, ""),
        (100, "threads=150", 2, "ulimit -n"),
        (100, "rate=1000", 0, "ulimit -n"),
    ],
)
def test_the_limit_on_open_files_is_raised_or_named(cli, feed, hard, load, status, words):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, hard))

    with serving("general+grpc") as mock:
        given = (f"endpoints={mock.endpoint}", f"data.in={feed}", "requests=300", "warmup=0")
        done = cli("task=serving_bench", *given, load, "timeout=60", preexec_fn=limit)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr
