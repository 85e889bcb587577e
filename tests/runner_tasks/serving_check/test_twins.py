"""Faults that a comparison of numbers or of text alone would miss."""

import json
import re

import pytest

from runner import Refused
from tests.support.serving.bench_runs import log_of, rows
from tests.support.serving.llm_server import answering, calls, chatting, says
from tests.support.serving.twins import TWINS
from tests.support.serving.verdicts import checks_of, failures, having

pytestmark = pytest.mark.slow


@pytest.fixture
def twin(run_task, tmp_path):
    def run(name, is_broken, more=None, task="serving_check"):
        with TWINS[name].serving(tmp_path, is_broken) as settings:
            return run_task(task, settings | (more or {}))

    return run


@pytest.mark.parametrize("name", TWINS)
def test_the_healthy_twin_passes_and_the_broken_one_fails_with_its_cause(twin, name):
    healthy = twin(name, False, {"strict": True})
    assert list(having("passed", healthy)) == ["truth", "batch 1", "concurrent"], healthy.error
    assert re.search(TWINS[name].evidence, failures(twin(name, True, {"strict": True}))["batch 1"])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("wrong tool", "wrong_value: 'tool_calls'"),
        ("next class", "integers must be equal"),
        ("error code", "server: code is 7"),
        ("neighbour's embedding", "another sample's"),
        ("wrong ranking", "only 0.00% of the rows have the truth's top-2"),
        ("BGR for RGB", "only 33.33% of the rows get their label, under min_accuracy=0.9"),
    ],
)
def test_the_bench_gives_the_same_verdict(twin, name, words):
    assert words in twin(name, True, {"requests": 24, "warmup": 0}, "serving_bench").error


def test_empty_answers_are_not_judged(twin):
    record = twin("only reasoning", True)
    assert (record.status, checks_of(record)["batch 1"][0]) == ("succeeded", "skipped")
    assert "not verified" in log_of(record)


def test_accuracy_is_a_metric_and_without_a_least_one_is_no_verdict(twin):
    record = twin("BGR for RGB", True, {"min_accuracy": None, "concurrency": 1})
    assert (record.metrics["accuracy"], checks_of(record)["batch 1"][0]) == (4 / 12, "skipped")
    assert "max_abs_error" not in record.metrics


def test_an_older_truth_has_only_text_and_the_evidence_says_what_was_not_compared(
    run_task, tmp_path
):
    (truth := tmp_path / "answers.jsonl").write_text('{"text": "yes"}\n')
    settings = {"data.samples": [{"prompt": "a"}], "truth.file": truth, "concurrency": 1}
    with chatting(lambda _: says("yes")) as (endpoint, _):
        record = run_task("serving_check", settings | {"endpoints": endpoint})
    assert "text equal; tool_calls not compared" in having("passed", record)["batch 1"]
    assert rows(record, "answers") == [{"text": "yes", "tool_calls": [], "finish_reason": "stop"}]

    truth.write_text('{"text": ""}\n')
    with chatting(lambda _: calls("other", "{}")) as (endpoint, _):
        record = run_task("serving_check", settings | {"endpoints": endpoint, "strict": True})
    assert "not judged" in failures(record)["batch 1"]


def test_arguments_that_are_no_json_fail_without_any_truth(twin):
    record = twin("cut-off arguments", True, {"truth.file": None, "truth.skip": True})
    assert "arguments that are no JSON object" in failures(record)["batch 1"]


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("next class", {"tolerances": {"scores": 0.1}}, "tolerances.scores names no output"),
        ("wrong ranking", {"topk": 5}, "any order would pass"),
    ],
)
def test_rules_that_could_not_fail_are_a_failed_truth(twin, name, settings, words):
    assert words in failures(twin(name, False, settings))["truth"]


def test_a_tolerance_by_name_lets_integers_differ(twin):
    assert not failures(twin("next class", True, {"tolerances": {"class_id": 1}, "concurrency": 1}))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"topk": 2}, "add top1"),
        ({"min_accuracy": 0.5}, "needs truth.labels"),
        ({"cosine": 0.9, "top1": 1}, "not both"),
        ({"data.output_tokens": [9, 3]}, "a range such as"),
        ({"data.output_tokens": 8}, "generates text"),
        ({"data.output_tokens": 8, "parameters": {"max_tokens": 4}}, "not both"),
        ({"data.shared_words": 8}, "no prompt in text"),
    ],
)
def test_keys_that_would_have_no_effect_are_refused(check, port, settings, words):
    with pytest.raises(Refused, match=words):
        check({"endpoints": f"json+http://127.0.0.1:{port}/predict"} | settings)


def test_paths_and_named_tolerances_as_they_are_typed(cli):
    (cli.cwd / "feed.jsonl").write_text('{"x": 1}\n')
    (cli.cwd / "truth.jsonl").write_text(json.dumps({"r": [{"s": 0.5, "id": 1}]}))
    with answering(lambda _: {"code": 0, "r": [{"s": 0.55, "id": 2}]}) as (endpoint, _):
        keys = ("fetch=r.*.s", "tolerances={r.*.s: 0.1}", "expect.reply={code: 0}", "concurrency=1")
        files = ("data.in=feed.jsonl", "truth.file=truth.jsonl")
        done = cli("task=serving_check", f"endpoints={endpoint}", *files, *keys)
    assert done.returncode == 0, done.stderr
    assert "r.*.s off by at most 0.05" in done.stderr
