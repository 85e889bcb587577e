"""Every figure must be one that the server's own count confirms."""

import json
import threading
from collections import Counter
from contextlib import ExitStack

import pytest

from runner.testing import check_task
from tests.support.serving.bench_runs import Slow, errors_by_kind, log_of, rows
from tests.support.serving.calls import closed_port, http_bodies, listening
from tests.support.serving.mock_server import SCHEMES, ModelError, linear, serving

pytestmark = pytest.mark.slow


def test_it_conforms():
    check_task("serving_bench")


def test_every_scheme_counts_what_its_server_counted(bench):
    def unreliable(x):
        if x[0, 0] == 2:
            raise ModelError("no twos")
        return linear(x[:1] if x[0, 0] == 4 else x)

    with ExitStack() as stack:
        mocks = [stack.enter_context(serving(scheme, unreliable)) for scheme in SCHEMES]
        endpoints = [mock.endpoint for mock in mocks]
        record = bench(*endpoints, threads=16, batch_size=2, requests=800, max_error_rate=1)

    assert (record.status, record.metrics["requests"]) == ("succeeded", 800), record.error
    errors = {(row["endpoint"], row["kind"]): row for row in rows(record, "errors")}
    for mock, row in zip(mocks, rows(record, "endpoints"), strict=True):
        firsts = Counter(batch[0, 0] for batch in mock.batches)
        assert (row["endpoint"], row["requests"]) == (mock.endpoint, len(mock.batches))
        assert row["errors"] == firsts[2] + firsts[4]
        refusals = errors[mock.endpoint, "status" if mock.protocol == "kserve" else "server"]
        assert (refusals["count"], "no twos" in refusals["message"]) == (firsts[2], True)
        assert errors[mock.endpoint, "wrong_rows"]["count"] == firsts[4]


def test_the_files_and_the_metrics_agree_with_the_server_and_each_other(bench):
    with serving("pipeline+http", model := Slow(0.02)) as mock:
        record = bench(mock.endpoint, threads=6, workers=2, batch_size=3, duration=2, warmup=0.3)
    metrics = record.metrics
    assert metrics["requests"] < metrics["total_requests"] == len(mock.batches)
    assert model.most_in_flight == 6
    assert sum(row["requests"] for row in rows(record, "timeline")) == metrics["requests"]
    assert sum(row["requests"] for row in rows(record, "histogram")) == metrics["requests"]
    longest, _, count = map(float, (record.path / "latency.hgrm").read_text().split()[-3:])
    assert (longest, count) == (pytest.approx(metrics["latency_ms_max"], 0.01), metrics["requests"])

    measured = model.arrivals[-metrics["requests"] :]
    rate = len(measured) / (measured[-1] - measured[0])
    assert metrics["requests_per_s"] == pytest.approx(rate, rel=0.2)
    assert metrics["requests_per_s"] == pytest.approx(metrics["requests"] / metrics["measured_s"])
    assert metrics["samples_per_s"] == pytest.approx(3 * metrics["requests_per_s"])
    names = ("p50", "p80", "p90", "p99", "p999", "max")
    percentiles = [20, *(metrics[f"latency_ms_{name}"] for name in names)]
    assert percentiles == sorted(percentiles)
    # Little's law: the requests in flight are the rate times the latency.
    assert rate * metrics["latency_ms_mean"] / 1000 == pytest.approx(6, rel=0.2)


def test_one_thread_visits_every_endpoint_and_each_gets_consecutive_samples(bench):
    model = Slow(0.001)
    with serving("feed+http", model) as one, serving("general+brpc", model) as other:
        bench(one.endpoint, other.endpoint, batch_size=4, requests=14)
    assert model.most_in_flight == 1
    for mock in (one, other):
        assert [x for batch in mock.batches for x in batch.ravel()] == [n % 10 for n in range(28)]


def test_imdb_reviews_are_sent_in_turn(bench, tmp_path):
    (reviews := tmp_path / "part-0").write_text("A good film|1\nbad|0\ngood, good|1\n")
    (vocab := tmp_path / "imdb.vocab").write_text("good\nbad\n")
    seen = []

    def predict(connection, file):
        for body in http_bodies(connection, file):
            (words,) = json.loads(body)["tensor"]
            seen.append((words["int64_data"], words["lod"]))
            tensor = {"name": "prediction", "elem_type": 1, "shape": [2], "float_data": [0, 1]}
            reply = json.dumps({"outputs": [{"tensor": [tensor]}]}).encode()
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + reply)
            break

    with listening(predict) as port:
        files = {"data.in": reviews, "data.vocab": vocab}
        record = bench(f"general+http://127.0.0.1:{port}", batch_size=2, requests=3, **files)
    assert record.status == "succeeded", record.error
    assert seen == [
        ([2, 0, 2, 1], [0, 3, 4]),
        ([0, 2, 0, 2, 0, 2], [0, 3, 6]),
        ([1, 0, 2, 0], [0, 1, 4]),
    ]


def test_errors_of_every_kind_are_counted_and_kept_out_of_the_latencies(bench):
    ended, sent = threading.Event(), Counter()
    replies = {
        0: ("server", b'{"err_no": 3002, "err_msg": "Service name error."}'),
        1: ("wrong_rows", b'{"key": ["y"], "value": ["[[1] [2]]"]}'),
        2: ("missing_output", b'{"key": ["z"], "value": ["[[1]]"]}'),
        3: ("malformed", b"<html>"),
        4: ("status", b"busy"),
        5: ("lost", b""),
        6: ("timeout", b""),
    }

    def answer(connection, file):
        for body in http_bodies(connection, file):
            (x,) = json.loads(body)["tensors"][0]["float_data"]
            kind, reply = replies.get(x, ("good", b'{"key": ["y"], "value": ["[[1]]"]}'))
            sent[kind] += 1
            if kind == "lost" or (kind == "timeout" and ended.wait(60)):
                return
            head = b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n"
            connection.sendall(head % (503 if kind == "status" else 200, len(reply)) + reply)

    with listening(answer) as port:
        endpoint = f"pipeline+http://127.0.0.1:{port}/model"
        record = bench(endpoint, fetch="y", threads=4, requests=30, timeout=2)
        ended.set()
    assert sent.pop("good") == 9
    assert errors_by_kind(record) == sent == dict.fromkeys((k for k, _ in replies.values()), 3)
    assert (record.metrics["requests"], record.metrics["errors"]) == (30, 21)
    assert record.metrics["latency_ms_max"] < 2000
    assert record.metrics["requests_per_s"] == pytest.approx(9 / record.metrics["measured_s"])
    assert record.status == "failed"
    assert "21 of 30 requests failed" in record.error
    assert "Service name error." in log_of(record)


def test_when_every_request_times_out_there_is_no_latency_and_no_rate(cli, feed):
    with serving("pipeline+grpc", Slow(1)) as mock:
        load = ("threads=2", "duration=0.5", "warmup=0", "timeout=0.2", "max_error_rate=1")
        done = cli("task=serving_bench", f"endpoints={mock.endpoint}", f"data.in={feed}", *load)
    assert done.returncode == 1
    assert "no reply within 0.2 s" in done.stderr.splitlines()[-1]
    metrics = json.loads((cli.cwd / done.stdout.strip() / "run.json").read_text())["metrics"]
    assert metrics.keys() == {"requests", "errors", "total_requests"}
    assert metrics["requests"] == metrics["errors"] >= 2


@pytest.mark.parametrize("load", [{"threads": 4}, {"rate": 200}], ids=["closed", "open"])
def test_errors_are_charged_to_the_endpoints_that_are_down_and_the_rest_carry_on(bench, load):
    with (
        serving("pipeline+http") as first,
        closed_port() as refusing,
        listening(lambda _, file: file.read()) as hanging,
        serving("pipeline+http") as last,
    ):
        down = [f"pipeline+http://127.0.0.1:{port}/model" for port in (refusing, hanging)]
        record = bench(first.endpoint, *down, last.endpoint, duration=1, timeout=2, **load)
    table = rows(record, "endpoints")
    for mock, row in zip((first, last), (table[0], table[3]), strict=True):
        assert (row["requests"], row["errors"]) == (len(mock.batches), 0)
        assert row["requests"] >= 20
        assert row["p50_ms"] > 0
    assert all(row["requests"] == row["errors"] and "p50_ms" not in row for row in table[1:3])
    charged = {(row["endpoint"], row["kind"]) for row in rows(record, "errors")}
    assert charged == {(down[0], "connect"), (down[1], "timeout")}
    assert record.metrics["measured_s"] < 2
    assert record.status == "failed"


def test_large_messages_go_both_ways_directly_whatever_the_proxy(bench, monkeypatch, tmp_path):
    (wide := tmp_path / "wide.jsonl").write_text(json.dumps({"x": [0.5] * 125_000}) + "\n")
    with closed_port() as proxy, serving("kserve+grpc") as mock:
        for name in ("http_proxy", "https_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy}")
        load = {"data.in": wide, "batch_size": 10, "requests": 2, "timeout": 60}
        record = bench(mock.endpoint, **load)
    assert record.status == "succeeded", record.error
    assert [batch.nbytes for batch in mock.batches] == [5_000_000] * 2


def test_a_secret_that_the_server_echoes_is_not_stored(bench):
    def echoes(_):
        raise ModelError("bad token s3cr3t-t0ken")

    with serving("feed+http", echoes) as mock:
        record = bench(mock.endpoint, requests=1, headers={"X-Token": "s3cr3t-t0ken"})
    assert mock.headers[0]["x-token"] == "s3cr3t-t0ken"
    assert "bad token" in record.error
    assert not [file for file in record.path.iterdir() if "s3cr3t" in file.read_text()]
