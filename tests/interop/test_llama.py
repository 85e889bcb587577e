"""Both tasks against llama.cpp's server."""

import re
from itertools import product

import pytest
import requests

from tests.support.serving import real_servers
from tests.support.serving.bench_runs import errors_by_kind, log_of, rows
from tests.support.serving.verdicts import checks_of, failures, having

GREEDY = {"temperature": 0, "max_tokens": 8}
CHATS = ("chat/completions", "responses", "messages")


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    server = real_servers.llama(tmp_path_factory.mktemp("llama"))
    with server.running():
        yield server


def post(url, **body):
    return requests.post(url, json=body, proxies={"no_proxy": "*"}, timeout=60).json()


def tokens_predicted(server):
    url = server.probe[0].replace("v1/chat/completions", "metrics")
    text = requests.get(url, proxies={"no_proxy": "*"}, timeout=60).text
    return float(re.search(r"^llamacpp:tokens_predicted_total (\S+)", text, re.MULTILINE)[1])


def at(server, path):
    endpoint = server.client["endpoints"].replace("chat/completions", path)
    return endpoint.replace("openai", "anthropic") if path == "messages" else endpoint


@pytest.mark.parametrize(
    ("path", "stream"),
    [*((path, True) for path in (*CHATS, "completions")), ("chat/completions", False)],
)
def test_output_tokens_are_those_that_the_server_counted(run_task, llama, path, stream):
    endpoint, before = at(llama, path), tokens_predicted(llama)
    load = {"threads": 2, "requests": 20, "warmup": 0, "endpoints": endpoint}
    load["parameters"] = {"max_tokens": 16, "stream": stream}
    record = run_task("serving_bench", llama.client | load)
    assert record.status == "succeeded", record.error
    assert record.metrics["output_tokens"] == tokens_predicted(llama) - before == 20 * 16
    assert ("ttft_ms_p50" in record.metrics) == ("tpot_ms_p50" in record.metrics) == stream


def test_a_failure_in_mid_stream_and_a_prompt_that_is_too_long_are_errors(run_task, llama):
    load = {"threads": 2, "requests": 2, "warmup": 0, "timeout": 100}
    long = {"parameters": {"max_tokens": 900, "ignore_eos": True}}
    record = run_task("serving_bench", llama.client | load | long)
    assert (record.status, list(errors_by_kind(record))) == ("failed", ["server"])
    assert "Context size" in record.error
    record = run_task("serving_bench", llama.client | load | {"data.prompt_words": 2000})
    assert "HTTP 400" in record.error


def test_a_repeated_prompt_brings_the_servers_count_of_cached_tokens(run_task, llama):
    load = {"data.prompt_words": None, "data.samples": [{"prompt": "the same again"}]}
    record = run_task(
        "serving_bench", llama.client | load | {"requests": 5, "warmup": 0, "parameters": GREEDY}
    )
    assert record.metrics["cached_tokens"] > record.metrics["input_tokens"] / 2
    assert "the prompts repeat" in log_of(record)


def test_greedy_text_is_compared_exactly_and_sampled_text_is_not_judged(run_task, llama):
    prompts = ["one", "a second", "the third", "zzz"]
    settings = {"data.prompt_words": None, "data.samples": [{"prompt": one} for one in prompts]}
    settings = llama.client | settings | {"parameters": GREEDY}
    first = run_task("serving_check", settings | {"truth.skip": True})
    assert failures(first) == {}
    messages = [{"role": "user", "content": prompts[1]}]
    whole = post(llama.probe[0], messages=messages, **GREEDY)["choices"][0]["message"]["content"]
    assert rows(first, "answers")[1] == {"text": whole, "tool_calls": [], "finish_reason": "length"}

    truth = {"truth.file": first.path / "answers.jsonl"}
    again = run_task("serving_check", settings | truth)
    assert (failures(again), "batch 1" in having("passed", again)) == ({}, True)
    shorter = {"parameters": GREEDY | {"max_tokens": 7}}
    assert list(failures(run_task("serving_check", settings | truth | shorter))) == ["batch 1"]

    sampled = {"parameters": {"max_tokens": 8, "temperature": 5}, "truth.skip": True}
    record = run_task("serving_check", settings | sampled)
    assert (record.status, checks_of(record)["concurrent"][0]) == ("succeeded", "skipped")


def test_embeddings_from_a_server_that_the_task_starts(run_task, tmp_path):
    server = real_servers.llama(tmp_path / "llama", embeddings=True)
    record = run_task("serving_check", server.hosted | {"truth.skip": True})
    assert failures(record) == {}
    assert [len(row["embedding"]) for row in rows(record, "answers")] == [64] * 16
    load = {"truth.file": record.path / "answers.jsonl", "batch_size": 4, "requests": 20}
    record = run_task("serving_bench", server.hosted | load | {"warmup": 0, "threads": 2})
    assert record.status == "succeeded", record.error
    assert record.metrics["input_tokens"] > 20 * 4 * 10


def test_the_servers_queue_is_read_while_it_is_loaded(run_task, llama):
    metrics = llama.probe[0].replace("v1/chat/completions", "metrics")
    load = {"threads": 6, "duration": 2.5, "warmup": 0, "server.metrics": metrics}
    record = run_task("serving_bench", llama.client | load | {"data.output_tokens": [100, 200]})
    assert record.status == "succeeded", record.error
    assert 2 <= max(row["queued"] for row in rows(record, "server_metrics")) <= 6


def test_a_tool_call_is_the_same_in_every_api(run_task, tmp_path):
    says = (
        '<tool_call>\n{"name": "get_weather", ',
        '"arguments": {"city": "Ly',
        'on"}}\n</tool_call>',
    )
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    function = {"name": "get_weather", "parameters": schema}
    tools = [
        {"type": "function", "function": function},
        {"type": "function", **function},
        {"name": "get_weather", "input_schema": schema},
    ]
    call = {"name": "get_weather", "arguments": {"city": "Lyon"}}
    server = real_servers.llama(tmp_path / "llama", says=says)
    with server.running():
        for (path, tool), stream in product(zip(CHATS, tools, strict=True), (True, False)):
            settings = {"endpoints": at(server, path), "data.samples": [{"prompt": "weather?"}]}
            settings["parameters"] = GREEDY | {"tools": [tool], "stream": stream}
            record = run_task("serving_check", settings | {"truth.skip": True, "concurrency": 1})
            assert record.status == "succeeded", record.error
            answer = {"text": "", "tool_calls": [call], "finish_reason": "tool_calls"}
            assert rows(record, "answers") == [answer], (path, stream)
