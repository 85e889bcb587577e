"""No broken server passes, and no healthy one fails."""

import json
import random
import re
import sys
import threading
import time
from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest
from onnx import TensorProto, helper, save

from runner import Refused
from tests.support.serving.bench_runs import log_of, rows
from tests.support.serving.calls import closed_port, http_bodies, listening
from tests.support.serving.llm_server import chatting, prompt_of, says
from tests.support.serving.mock_server import SCHEMES, Busy, linear, serving
from tests.support.serving.verdicts import checks_of, failures, having
from tests.support.serving.zoo import MIXED_UP, ZOO, SwapsCallers, write_samples

pytestmark = pytest.mark.slow

NO_TRUTH = {"truth.file": None, "truth.skip": True}


@pytest.fixture
def files(tmp_path):
    return write_samples(tmp_path)


@pytest.fixture
def ask(check):
    def ask(model, settings=None, scheme="kserve+http"):
        with serving(scheme, model) as server:
            return check({"endpoints": server.endpoint, **(settings or {})})

    return ask


@pytest.fixture
def chat(run_task):
    def chat(script, settings=None):
        with chatting(script) as (endpoint, _):
            given = {"endpoints": endpoint, "data.prompt_words": 3, "truth.skip": True}
            return run_task("serving_check", given | (settings or {}))

    return chat


@pytest.fixture
def onnx_model(tmp_path):
    """y = 2x + 1."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", 3]) for name in "xy")
    one = helper.make_tensor("one", TensorProto.FLOAT, [], [1])
    nodes = [
        helper.make_node("Add", ["x", "x"], ["z"]),
        helper.make_node("Add", ["z", "one"], ["y"]),
    ]
    graph = helper.make_graph(nodes, "linear", [x], [y], [one])
    opsets = [helper.make_opsetid("", 17)]
    save(helper.make_model(graph, ir_version=8, opset_imports=opsets), tmp_path / "model.onnx")
    return {"truth.file": None, "truth.model": str(tmp_path / "model.onnx")}


@pytest.mark.parametrize("name", ZOO)
def test_each_broken_server_fails_with_the_right_evidence(ask, name):
    check, evidence = next(iter(failures(ask(ZOO[name].model())).items()))
    assert check == ZOO[name].check
    assert re.search(ZOO[name].evidence, evidence)


@pytest.mark.parametrize("scheme", ["general+grpc", "general+brpc"])
def test_a_crash_fails_over_every_transport(ask, scheme):
    assert list(failures(ask(ZOO["crash"].model(), scheme=scheme))) == ["concurrent"]


def test_a_mix_up_fails_in_every_scheme_and_names_whose_answer_it_was(check, files):
    with ExitStack() as stack:
        schemes = [*SCHEMES, "json+http"]
        servers = [stack.enter_context(serving(one, SwapsCallers(2))) for one in schemes]
        found = failures(check({"endpoints": [one.endpoint for one in servers], "batch_sizes": 1}))
    assert list(found) == [f"{server.endpoint}, concurrent" for server in servers]
    truth = [json.loads(line)["y"] for line in files["truth.file"].read_text().splitlines()]
    for evidence in found.values():
        pattern = r"is ([\d.]+) at index (\d).*answer of sample (\d+)"
        value, index, owner = re.search(pattern, evidence).groups()
        assert float(value) == pytest.approx(truth[int(owner) - 1][int(index)], abs=1e-3)


@pytest.mark.parametrize("settings", [NO_TRUTH, {"top1": 0.5}], ids=["no truth", "top1"])
def test_a_mix_up_fails_against_the_servers_own_answers(ask, settings):
    evidence = failures(ask(SwapsCallers(10), settings))["concurrent"]
    assert re.search(r"but its answer alone .*; it got the answer of sample \d+", evidence)


def test_a_mix_up_of_generated_text_fails(chat):
    latest = []

    def answers_the_latest(request):
        latest.append(prompt_of(request))
        time.sleep(0.002)
        return says(latest[-1])

    assert "it got the answer of sample" in failures(chat(answers_the_latest))["concurrent"]


def test_text_that_batching_changes_is_neither_failed_nor_passed_though_there_is_a_truth(chat):
    in_flight = []

    def drifts(request):
        in_flight.append(request)
        time.sleep(0.002)
        words = says(prompt_of(request), " crowded" * (len(in_flight) > 1))
        in_flight.pop()
        return words

    truth = chat(drifts, {"concurrency": 1}).path / "answers.jsonl"
    record = chat(drifts, {"truth.skip": False, "truth.file": truth})
    assert list(having("passed", record)) == ["truth", "batch 1"]
    assert "as a fault or batching may cause" in having("skipped", record)["concurrent"]


def test_last_digits_that_vary_under_load_pass(ask):
    generator, in_flight = random.Random(0), []

    def batching(x):
        in_flight.append(x)
        time.sleep(0.002)
        noise = generator.uniform(-1e-3, 1e-3) * (len(in_flight) > 1)
        in_flight.pop()
        return {"y": (2 * x + 1) * (1 + noise)}

    assert (
        "no more than batching explains" in having("passed", ask(batching, NO_TRUTH))["concurrent"]
    )


@pytest.mark.parametrize("strict", [False, True])
def test_sampled_text_cant_be_judged_which_fails_only_when_strict(chat, strict):
    generator = random.Random(0)
    record = chat(lambda _: says(generator.choices(["yes", "no"], [9, 1])[0]), {"strict": strict})
    status, evidence = checks_of(record)["concurrent"]
    assert status == ("failed" if strict else "skipped")
    assert "text can't be judged, as it differs when asked alone too" in evidence


def test_an_output_that_never_repeats_leaves_the_others_judged(ask):
    ids, swaps = count(), SwapsCallers(10)
    healthy = ask(lambda x: linear(x) | {"id": np.full(len(x), next(ids))}, NO_TRUTH, "json+http")
    assert "id can't be judged" in having("passed", healthy)["concurrent"]
    broken = ask(lambda x: swaps(x) | {"id": np.full(len(x), next(ids))}, NO_TRUTH, "json+http")
    assert "it got the answer of sample" in failures(broken)["concurrent"]


@pytest.mark.parametrize("scheme", ["feed+http", "general+grpc", "general+brpc"])
def test_a_server_that_turns_a_burst_away_passes(ask, scheme):
    room = threading.Semaphore(2)

    def limited(x):
        if not room.acquire(blocking=False):
            raise Busy
        time.sleep(0.005)
        room.release()
        return linear(x)

    evidence = having("passed", ask(limited, scheme=scheme))["concurrent"]
    assert re.search(r"\d+ turned away as too many and not judged", evidence)


def test_gzipped_replies_pass_over_every_transport(check):
    with ExitStack() as stack:
        schemes = [scheme for scheme in SCHEMES if scheme.startswith("general")]
        servers = [stack.enter_context(serving(scheme, gzipped=True)) for scheme in schemes]
        record = check({"endpoints": [one.endpoint for one in servers], "concurrency": 1})
    assert (record.status, record.metrics["passed"]) == ("succeeded", 7)


def test_a_truth_that_zeros_would_pass_fails_before_any_request(ask, files):
    files["truth.file"].write_text('{"y": [0.0001, 0, -0.0002]}\n' * 20)
    record = ask(lambda x: {"y": 0 * x})
    assert list(failures(record)) == ["truth"]
    assert "tolerance=0.001 can't tell the truth of y from zeros" in record.error


def test_a_truth_that_is_the_same_for_all_samples_brings_warnings(ask, files):
    files["truth.file"].write_text('{"y": [1, 1, 1]}\n' * 20)
    record = ask(lambda x: {"y": 0 * x + 1})
    assert "can't tell the samples' answers apart" in log_of(record)
    assert "a mix-up would not show" in having("skipped", record)["concurrent"]


def test_the_first_model_of_an_ensemble_is_not_hidden_by_the_second(check):
    def ensemble(connection, file):
        for body in http_bodies(connection, file):
            (x,) = json.loads(body)["tensor"]
            right = x | {"alias_name": "y", "float_data": [2 * one + 1 for one in x["float_data"]]}
            outputs = [{"tensor": [x | {"alias_name": "y"}]}, {"tensor": [right]}]
            reply = json.dumps({"outputs": outputs}).encode()
            connection.sendall(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(reply) + reply
            )

    with listening(ensemble) as port:
        record = check({"endpoints": f"general+http://127.0.0.1:{port}"})
    assert failures(record)["batch 1"].startswith("'y#1' of sample 1 is")


@pytest.mark.parametrize("asked", [{"expect.log": "loaded"}, {"device": "gpu"}])
def test_what_cant_be_checked_on_a_running_server_is_a_warning_or_strictly_a_failure(ask, asked):
    name, settings = "gpu" if "device" in asked else "logs", asked | {"concurrency": 1}
    record = ask(linear, settings)
    assert (record.status, f"not verified: {name}." in log_of(record)) == ("succeeded", True)
    assert list(failures(ask(linear, settings | {"strict": True}))) == [name]


def test_answers_are_a_later_runs_truth_and_errors_are_counted_against_the_tolerance(ask, files):
    first = ask(linear, NO_TRUTH | {"batch_sizes": 3, "concurrency": 1})
    truth = [json.loads(line)["y"] for line in files["truth.file"].read_text().splitlines()]
    np.testing.assert_allclose([row["y"] for row in rows(first, "answers")], truth, atol=1e-3)
    settings = {"truth.file": first.path / "answers.jsonl", "batch_sizes": 1, "tolerance": 0.25}
    second = ask(lambda x: {"y": 2 * x + 1 + (x[0, 0] > 250)}, settings)
    bins = {(row["from"], row["to"]): row for row in rows(second, "differences")}
    off = sum(y[0] > 501 for y in truth)
    assert (bins[3.16, 10]["over"], sum(row["within"] for row in bins.values())) == (off, 20 - off)


def test_no_answers_are_kept_of_a_server_that_gave_only_some(ask):
    numbers = count()
    record = ask(lambda x: linear(x) if next(numbers) < 5 else {"z": x})
    assert not (record.path / "answers.jsonl").exists()


@pytest.mark.parametrize(("rtol", "status"), [(2e-3, "succeeded"), (5e-4, "failed")])
def test_the_old_version_in_another_protocol_is_the_truth(ask, rtol, status):
    with serving("pipeline+grpc") as old:
        settings = {
            "truth.file": None,
            "truth.endpoint": old.endpoint,
            "rtol": rtol,
            "strict": True,
        }
        record = ask(lambda x: {"y": 1.001 * (2 * x + 1)}, settings, "json+http")
    assert record.status == status


def test_a_truth_endpoint_that_samples_its_text_is_no_truth(chat):
    numbers = count()
    with chatting(lambda _: says(str(next(numbers)))) as (old, _):
        settings = {"truth.skip": False, "truth.endpoint": old, "concurrency": 1}
        record = chat(lambda request: says(prompt_of(request)), settings)
    assert record.status == "succeeded"
    assert "gives another text when asked again" in having("skipped", record)["truth"]


def test_a_truth_endpoint_that_is_down_fails_before_the_server_is_started(check, own, tmp_path):
    with closed_port() as port:
        down = {"truth.file": None, "truth.endpoint": f"general+grpc://127.0.0.1:{port}"}
        record = check(own() | down)
    assert re.search("truth.endpoint .* can't connect", failures(record)["truth"])
    assert not (tmp_path / "server" / "pids").exists()


def test_the_endpoint_under_test_is_refused_as_its_own_truth_under_any_name(check, own, port):
    itself = f"feed+http://localhost:{port}/model/prediction"
    with pytest.raises(Refused, match="the endpoint under test"):
        check(own() | {"truth.file": None, "truth.endpoint": itself})


def test_an_onnx_model_is_the_truth(ask, onnx_model):
    assert "from onnxruntime" in having("passed", ask(linear, onnx_model))["truth"]
    assert re.search(MIXED_UP, failures(ask(lambda x: linear(x[::-1]), onnx_model))["batch 4"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"z": [1, 2, 3]}', "takes x, but the samples have z"),
        ('{"x": [1]}', "can't take sample 1"),
    ],
)
def test_samples_that_an_onnx_model_cant_take_are_refused(
    check, own, onnx_model, files, line, words
):
    files["data.in"].write_text(line)
    with pytest.raises(Refused, match=words):
        check(own() | onnx_model)


def test_a_missing_extra_is_named(check, own, onnx_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(Refused, match=r"hydra-task-runner\[onnx\]"):
        check(own() | onnx_model)


@pytest.mark.parametrize(("least", "status"), [(0.9, "succeeded"), (0.91, "failed")])
def test_top1_is_the_share_of_samples_with_the_right_largest_element(ask, files, least, status):
    firsts = [json.loads(line)["x"][0] for line in files["data.in"].read_text().splitlines()[:2]]

    def quantised(x):
        return {"y": np.where(np.isin(x[:, :1], np.float32(firsts)), -x, x)}

    record = ask(quantised, {"top1": least})
    assert (record.status, record.metrics["top1"]) == (status, 0.9)


def test_joined_rows_that_come_back_as_one_point_to_batch_keys(check, files):
    def one_label(connection, file):
        for _ in http_bodies(connection, file):
            reply = b"""{"key": ["label"], "value": ["['daisy']"]}"""
            connection.sendall(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(reply) + reply
            )

    files["data.in"].write_text('{"image": "abcd"}')
    with listening(one_label) as port:
        record = check({"endpoints": f"pipeline+http://127.0.0.1:{port}/m"} | NO_TRUTH)
    assert "set batch_keys='{name}_{i}'" in failures(record)["batch 4"]
