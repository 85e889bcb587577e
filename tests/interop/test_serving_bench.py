"""A short load on each real server."""

import json

from tests.support.serving.real_servers import UCI_ROW


def endpoints_of(record):
    return [json.loads(line) for line in (record.path / "endpoints.jsonl").read_text().splitlines()]


def test_paddles_pipeline_logs_as_many_requests_as_were_counted(run_task, uci):
    load = {"threads": 4, "batch_size": 4, "duration": 1, "warmup": 0.3}
    record = run_task("serving_bench", uci.hosted | load)
    assert (record.status, record.metrics["errors"]) == ("succeeded", 0), record.error
    assert all(row["requests"] > 0 for row in endpoints_of(record))
    log = (uci.folder / "PipelineServingLogs" / "pipeline.log").read_text()
    # Before the load, each endpoint is asked until it predicts, with a single row.
    assert log.count(";".join([UCI_ROW] * 4)) == record.metrics["total_requests"]


def test_paddles_errors_inside_good_statuses_are_counted_over_both_protocols(run_task, uci):
    feed = uci.folder / "half_wrong.jsonl"
    feed.write_text("".join(json.dumps({"x": row}) + "\n" for row in (UCI_ROW, "one, two")))
    load = {"data.in": feed, "rate": 40, "requests": 40, "warmup": 0, "max_error_rate": 0.5}
    with uci.running():
        record = run_task("serving_bench", uci.client | load)
    assert record.status == "succeeded", record.error
    assert [(row["requests"], row["errors"]) for row in endpoints_of(record)] == [(20, 10)] * 2


def test_paddles_web_service_which_closes_each_connection(run_task, text_service):
    load = {"threads": 3, "batch_size": 2, "requests": 60, "warmup": 0}
    with text_service.running():
        record = run_task("serving_bench", text_service.client | load)
    assert (record.status, record.metrics["requests"]) == ("succeeded", 60), record.error


def test_mlserver_over_http_and_grpc_from_two_workers(run_task, mlserver):
    load = {"threads": 4, "workers": 2, "batch_size": 3, "requests": 400, "warmup": 0}
    record = run_task("serving_bench", mlserver.hosted | load)
    assert (record.status, record.metrics["requests"]) == ("succeeded", 400), record.error
    assert all(row["requests"] > 0 for row in endpoints_of(record))
