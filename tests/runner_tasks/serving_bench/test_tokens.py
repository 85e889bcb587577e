"""A language model's figures must be those that its server confirms."""

import threading
import time
from itertools import count, repeat

import pytest

from runner import Refused
from runner_tasks.serving_bench import search
from tests.support.serving.bench_runs import errors_by_kind, log_of, rows
from tests.support.serving.llm_server import (
    DONE,
    delta,
    event,
    prompt_of,
    says,
    usage,
)

pytestmark = pytest.mark.slow


def paced(_request):
    """The first token after 0.2 s and four more in 0.4 s, then 0.3 s before the end."""
    yield delta(role="assistant")
    time.sleep(0.2)
    yield delta("one")
    time.sleep(0.4)
    yield from (delta("four more")[:20], delta("four more")[20:])
    time.sleep(0.3)
    yield from (usage(5, given=11, cached=2), DONE)


def test_tokens_are_the_servers_count_and_are_timed_by_their_content(chat):
    record, requests = chat(paced, threads=6, requests=12, parameters={"max_tokens": 5})
    metrics = record.metrics
    counts = [metrics[f"{kind}_tokens"] for kind in ("input", "cached", "output")]
    assert counts == [12 * 11, 12 * 2, 12 * 5]
    assert metrics["output_tokens_per_s"] == pytest.approx(60 / metrics["measured_s"])
    assert 200 <= metrics["ttft_ms_p50"] < 500
    assert 75 < metrics["tpot_ms_p50"] < 160
    assert metrics["latency_ms_p50"] >= 900
    assert len({prompt_of(request).split()[0] for request in requests}) == 12
    assert {request["max_tokens"] for request in requests} == {5}
    assert "repeat" not in log_of(record)
    assert any(row.get("ttft_p50_ms", 0) >= 200 for row in rows(record, "tokens"))


def test_the_first_token_is_timed_from_when_the_request_was_due(chat):
    def slow_to_end(_request):
        yield delta("a")
        time.sleep(0.2)
        yield from (usage(1), DONE)

    record, _ = chat(slow_to_end, rate=100, requests=5, max_in_flight=1, arrival="constant")
    assert record.metrics["ttft_ms_p99"] > 4 * 200 - 50
    assert "tpot_ms_p50" not in record.metrics


def test_a_stream_that_fails_breaks_off_or_never_ends_is_an_error_without_tokens(chat):
    def trickle():
        while not ended.wait(0.01):
            yield delta("a")

    ended, numbers = threading.Event(), count()
    bad = [[delta("a"), event(error={"message": "no room"})], [delta("a")], trickle()]
    record, _ = chat(
        lambda _: bad[n] if (n := next(numbers)) < 3 else says("a", "b"), requests=5, timeout=2
    )
    ended.set()
    assert errors_by_kind(record) == {"server": 1, "lost": 1, "timeout": 1}
    assert record.metrics["output_tokens"] == 4


def test_a_stream_that_floods_is_cut_off(chat):
    record, _ = chat(lambda _: repeat(delta("a" * 2**20)), requests=1, timeout=100)
    assert "too_large: the stream did not end within 64 MiB" in record.error


def test_without_usage_there_are_no_token_figures_and_a_warning_says_why(chat):
    record, _ = chat(lambda _: [delta("a"), delta("b"), DONE], requests=3)
    assert [name for name in record.metrics if "token" in name or "tpot" in name] == []
    assert "ttft_ms_p50" in record.metrics
    assert "3 of 3 replies had no `usage`" in log_of(record)


def test_prompts_that_repeat_bring_a_warning_with_the_cached_tokens(chat, tmp_path):
    (feed := tmp_path / "prompts.jsonl").write_text('{"prompt": "a"}\n{"prompt": "b", "seed": 1}\n')
    settings = {"data.in": feed, "data.prompt_words": None, "requests": 5}
    record, _ = chat(lambda _: [delta("a"), usage(1, given=10, cached=8), DONE], **settings)
    assert "repeat after 2 of 5 requests" in log_of(record)
    assert "took 40 of 50 input tokens from its cache" in log_of(record)


def test_a_search_is_bounded_by_the_time_to_first_token(chat, monkeypatch):
    turn = threading.Lock()

    def ten_a_second(_request):
        with turn:
            time.sleep(0.1)
        return says("a", "b")

    monkeypatch.setattr(search, "PRECISION", 2.1)
    monkeypatch.setattr(search, "_BOUNDS_IN_A_STEP", 5)
    load = {"slo.ttft_p99_ms": 300, "duration": 1, "arrival": "constant", "rate": 8}
    record, _ = chat(ten_a_second, **load)
    steps = rows(record, "steps")
    assert all(step["held"] == (step["ttft_p99_ms"] <= 300) for step in steps)
    assert 1 < record.metrics["max_rate"] < 11


def test_a_bound_that_cant_be_measured_never_holds(chat):
    with pytest.raises(Refused, match="streams no tokens"):
        chat(says, parameters={"stream": False}, **{"slo.ttft_p99_ms": 100})
    load = {"slo.tpot_p99_ms": 10, "rate": 50, "duration": 0.2}
    record, _ = chat(lambda _: [delta("a"), delta("b"), DONE], **load)
    assert "slo.tpot_p99_ms can't be measured" in record.error
