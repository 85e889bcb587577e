"""Loads like real traffic, and the figures that describe them, against known delays."""

import json
import time
from array import array
from itertools import count

import pytest

from runner import Refused
from runner_tasks.serving_bench.generator.messages import EndpointReport
from runner_tasks.serving_bench.request_log import MOST_REQUESTS, RequestLog
from runner_tasks.serving_bench.server_metrics import figures_in
from tests.support.serving.bench_runs import errors_by_kind, log_of, rows
from tests.support.serving.calls import closed_port
from tests.support.serving.llm_server import (
    DONE,
    answering,
    chatting,
    delta,
    prompt_of,
    says,
    usage,
)

slow = pytest.mark.slow
VLLM = b"""# HELP vllm:num_requests_waiting Number of requests waiting.
vllm:num_requests_waiting{engine="0",model_name="a} 9 \\"b"} 3.0
vllm:num_requests_waiting{engine="1",model_name="a"} 2e0 1700000000\r
vllm:num_requests_running 4
vllm:kv_cache_usage_perc{engine="0"} 0.25
vllm:kv_cache_usage_perc{engine="1"} 0.75
vllm:gpu_cache_usage_perc{engine="0"} NaN
"""


def lines(path, objects):
    path.write_text("".join(f"{json.dumps(one)}\n" for one in objects))
    return {"data.in": path, "data.prompt_words": None}


def spaced(gap, *events):
    for event in events:
        time.sleep(gap)
        yield event


@slow
def test_made_up_prompts_are_new_in_each_run_and_the_record_repeats_them(chat):
    load = {"requests": 20, "data.prompt_words": [3, 40], "data.output_tokens": [2, 9]}
    (record, first), (_, second) = (chat(lambda _: says("a", "b"), **load) for _ in range(2))
    words = [[prompt_of(request).split() for request in sent] for sent in (first, second)]
    assert not {one[0] for one in words[0]} & {one[0] for one in words[1]}
    lengths, limits = [*map(len, words[0])], [request["max_tokens"] for request in first]
    assert lengths == [*map(len, words[1])]
    assert (min(lengths) >= 3, max(lengths) <= 40, len({*lengths}) > 9) == (True,) * 3
    assert ({*limits} <= {*range(2, 10)}, len({*limits}) > 4) == (True, True)
    assert f"{sum(limit > 2 for limit in limits)} of 20 replies have fewer tokens" in log_of(record)
    again = chat(lambda _: says("a"), **load, **{"data.prompt_seed": record.metrics["prompt_seed"]})
    assert again[1] == first


@slow
def test_a_sweep_warns_that_it_shares_a_files_prompts_unless_they_are_fresh(cli):
    lines(cli.cwd / "p.jsonl", [{"prompt": "the same"}])
    with chatting(lambda _: says("a")) as (endpoint, sent):
        load = (f"endpoints={endpoint}", "data.in=p.jsonl", "requests=3", "warmup=0")
        done = cli("-m", "task=serving_bench", *load, "data.fresh=false,true")
    assert done.stderr.count("share their prompts") == 1, done.stderr
    assert "add data.fresh=true" in done.stderr
    fresh = [prompt_of(request).partition(" ") for request in sent[3:]]
    assert (len({first for first, _, _ in fresh}), {rest for *_, rest in fresh}) == (
        3,
        {"the same"},
    )


@slow
@pytest.mark.parametrize(
    ("texts", "counts", "warns"),
    [
        ("abcd", usage(34, reasoning=30), False),
        (["", "", "a", "", "b", ""], usage(6), False),
        ("abcd", usage(34), True),
    ],
    ids=["hidden reasoning", "tokens without text", "unknown"],
)
def test_tpot_divides_by_the_tokens_of_the_span_or_warns(chat, texts, counts, warns):
    def paced(_request):
        yield from spaced(0.1, *map(delta, texts))
        yield from (counts, DONE)

    record, _ = chat(paced, requests=3, threads=3)
    assert (record.metrics["tpot_ms_p50"] == pytest.approx(100, rel=0.3)) != warns
    assert ("`usage` counts 11.0 tokens for each event" in log_of(record)) == warns


@slow
def test_zeros_in_usage_are_no_count_and_one_event_is_no_stream(chat):
    record, _ = chat(lambda _: [delta("a"), usage(0, given=0), DONE], requests=2)
    assert [name for name in record.metrics if "token" in name] == []
    assert "2 of 2 replies had no `usage`, or only zeros" in log_of(record)
    keys = {"parameters": {"ignore_eos": True, "max_tokens": 80}, "goodput.tpot_ms": 5}
    record, _ = chat(lambda _: [delta("a b c"), usage(30), DONE], requests=2, **keys)
    assert [name for name in record.metrics if name.startswith(("tpot", "itl", "good"))] == []
    for words in ("something buffers", "fewer tokens than were asked", "there is no goodput"):
        assert words in log_of(record)


@slow
def test_a_freeze_shows_in_the_gaps_and_the_report_draws_the_figures(chat, cli):
    def reply(_request):
        if (number := next(numbers)) == 7:
            return
        time.sleep(2 if number < 2 else 0)
        yield from spaced(0.05, *map(delta, "abcde"))
        yield from spaced(0.6, delta("f"))
        yield from (usage(6, given=9), DONE)

    numbers, bounds = count(), {"ttft_ms": 1700, "tpot_ms": 300}
    with answering(lambda _: VLLM) as (metrics, _):
        keys = {"goodput": bounds, "server.metrics": metrics.removeprefix("json+")}
        record, _ = chat(reply, requests=8, threads=8, max_error_rate=0.2, **keys)
    found = record.metrics
    assert found["itl_ms_p50"] == pytest.approx(50, rel=0.4)
    assert 500 < found["itl_ms_p99"] <= found["itl_ms_max"] < 900
    assert found["tpot_ms_p50"] == pytest.approx((4 * 50 + 600) / 5, rel=0.2)
    assert sum(row["gaps"] for row in rows(record, "gaps")) == 7 * 5
    assert (found["goodput_share"], found["goodput_per_s"]) == (5 / 8, 5 / found["measured_s"])
    requests = rows(record, "requests")
    assert sorted(row["sample"] for row in requests) == [*range(1, 9)]
    good = [row for row in requests if not row["error"]]
    assert sorted(row["ttft_ms"] > 2000 for row in good) == [False] * 5 + [True] * 2
    assert [(row["input_tokens"], row["output_tokens"]) for row in good] == [(9, 6)] * 7
    assert rows(record, "server_metrics")[-1]["queued"] == 5
    page = (cli.cwd / cli("report", str(record.path)).stdout.strip()).read_text()
    for drawn in ("goodput_per_s", "itl_max_ms", "queued", "share of its cache in use by second"):
        assert drawn in page


@slow
def test_metrics_that_fail_cost_only_a_warning(chat):
    with closed_port() as port:
        url = f"http://127.0.0.1:{port}/metrics"
        record, _ = chat(lambda _: says("a"), requests=2, **{"server.metrics": url})
    assert (record.status, record.metrics["requests"]) == ("succeeded", 2)
    assert "server.metrics failed" in log_of(record)


def test_counts_are_summed_over_their_labels_and_the_fullest_cache_is_shown():
    assert figures_in(VLLM.decode()) == {"queued": 5, "running": 4, "cache_use": 0.75}
    assert figures_in("<html>queue_size is\nqueue_size many") == {}


@slow
def test_each_turn_follows_the_last_reply_and_has_it_in_its_history(chat, tmp_path):
    def turns(*words):
        said = zip(["human", "gpt"] * 9, words, strict=False)
        return {"conversations": [{"from": who, "value": what} for who, what in said]}

    def reply(request):
        return [] if prompt_of(request) == "fails" else says("re ", prompt_of(request))

    talks = [turns("a1", "x", "a2", "x", "a3"), turns("fails", "x", "never"), turns("c1", "x")]
    (path := tmp_path / "sharegpt.json").write_text(json.dumps(talks, indent=2))
    record, sent = chat(reply, requests=5, **{"data.in": path, "data.prompt_words": None})
    assert [*map(prompt_of, sent)] == ["a1", "a2", "a3", "fails", "c1"]
    assert [one["content"] for one in sent[2]["messages"]] == ["a1", "re a1", "a2", "re a2", "a3"]
    log = [(row["sample"], row.get("turn")) for row in rows(record, "requests")]
    assert log == [(1, 1), (1, 2), (1, 3), (2, None), (3, 1)]
    assert "repeat" not in log_of(record)


@slow
def test_a_trace_sends_each_line_once_at_its_time(run_task, tmp_path):
    def reply(request):
        came[request["n"]] = time.monotonic()
        return {"y": 1}

    came, times = {}, [1.5, 0, 0.5, 0.5, 1.0]
    trace = [{"n": n, "timestamp": 1000 * (1.7e9 + at)} for n, at in enumerate(times)]
    load = lines(tmp_path / "trace.jsonl", trace) | {"arrival": "trace", "workers": 2}
    with answering(reply) as (one, first), answering(reply) as (other, second):
        load |= {"endpoints": [one, other], "data.timestamp_unit": "ms"}
        record = run_task("serving_bench", load)
    assert sorted(first + second, key=str) == [{"n": n} for n in range(5)]
    assert [came[n] - came[1] for n in range(5)] == pytest.approx(times, abs=0.24)
    logged = {row["sample"] - 1: row["start_s"] for row in rows(record, "requests")}
    assert logged == pytest.approx(dict(enumerate(times)), abs=1e-4)
    with pytest.raises(Refused, match="a trace sets its own times"):
        run_task("serving_bench", load | {"rate": 5})


@slow
def test_json_lines_have_a_time_to_the_first(bench):
    address = "json+http://127.0.0.1:{}/predict"
    with chatting(lambda _: spaced(0.3, b'{"a": 1}\n', b'{"a": 2}\n'), address) as (endpoint, _):
        record = bench(endpoint, requests=2, threads=2, **{"goodput.ttft_ms": 590})
    assert 300 <= record.metrics["ttft_ms_p50"] < 590 < record.metrics["latency_ms_p50"]
    assert (record.metrics["goodput_share"], "usage" in log_of(record)) == (1, False)


@slow
def test_a_reply_that_was_right_for_one_sample_is_not_right_for_another(bench, tmp_path):
    (truth := tmp_path / "truth.jsonl").write_text(
        "".join(f'{{"y": {n + 1}}}\n' for n in range(10))
    )
    with answering(lambda _: {"y": 1}) as (endpoint, _):
        record = bench(endpoint, requests=30, **{"truth.file": truth})
    assert errors_by_kind(record) == {"wrong_value": 27}


def test_of_many_requests_an_even_and_seeded_sample_is_logged():
    def starts(seed):
        log = RequestLog(seed)
        for tick in range(50):
            numbers = range(1000 * tick, 1000 * tick + 1000)
            due, samples = array("d", numbers), array("q", numbers)
            log.add(0, EndpointReport(array("d", [0.5] * 1000), {}, samples=samples, due=due))
        found = list(log.rows(["a"], 0))
        assert all((row["sample"] - 1, row["latency_ms"]) == (row["start_s"], 500) for row in found)
        return [row["start_s"] for row in found]

    first = starts(0)
    assert (len(first), first) == (MOST_REQUESTS, starts(0))
    assert sum(start < 25_000 for start in first) == pytest.approx(MOST_REQUESTS / 2, rel=0.04)
