"""serving_check against the real Paddle pipeline server, Paddle's WebService and MLServer."""

import json
import random
import re
import shutil
import socket
import struct
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from runner import Refused
from tests.support.serving.real_servers import UCI_PRICE, UCI_ROW
from tests.support.serving.verdicts import checks_of, failures, having
from tests.support.watching import alive, wait_until

GRPC, HTTP = "pipeline+grpc://127.0.0.1:9998", "pipeline+http://127.0.0.1:18082/uci"
ANSWERS = [
    *(f"{GRPC}, {how}" for how in ("batch 1", "batch 4", "PipelineClient")),
    *(f"{HTTP}, {how}" for how in ("batch 1", "batch 4")),
]


def uci_listeners():
    sockets = psutil.net_connections("tcp")
    return [one for one in sockets if one.status == "LISTEN" and one.laddr.port in (9998, 18082)]


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_the_uci_preset_passes_though_a_proxy_is_set(cli, uci, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        ended = cli(
            "task=serving_check", "service=uci", f"server.python={uci.python}", "device=cpu"
        )
    assert ended.returncode == 0, ended.stderr
    run = cli.cwd / ended.stdout.strip()
    passed = having("passed", run)
    assert list(passed) == ["truth", "ports free", "ready", "listeners", *ANSWERS, "stop", "logs"]
    assert "MKLDNN is enabled" in passed["logs"]
    assert passed["stop"].startswith("5 processes stopped")
    assert (run / "server_logs/PipelineServingLogs/pipeline.log").stat().st_size
    assert not uci_listeners()


def test_a_server_with_other_weights_than_the_truths_fails_everywhere(run_task, uci, tmp_path):
    truth = shutil.copytree(uci.folder / "uci_housing_model", tmp_path / "released")
    bias = uci.folder / "uci_housing_model" / "fc_0.b_0"
    content = bias.read_bytes()
    bias.write_bytes(content[:-4] + struct.pack("<f", struct.unpack("<f", content[-4:])[0] + 0.01))
    generator = random.Random(0)
    rows = [", ".join(f"{generator.uniform(-1, 1):.4f}" for _ in range(13)) for _ in range(6)]
    write_lines(uci.client["data.in"], [{"x": row} for row in rows])
    record = run_task("serving_check", uci.hosted | {"truth.model": str(truth)})
    assert list(failures(record)) == ANSWERS
    assert record.metrics["max_abs_error"] == pytest.approx(0.01, abs=1e-4)
    assert not uci_listeners()


def test_paddles_silent_fall_back_to_the_cpu_fails_the_gpu_check(run_task, uci, monkeypatch):
    idle_gpu = SimpleNamespace(
        nvmlInit=lambda: None,
        nvmlShutdown=lambda: None,
        nvmlDeviceGetCount=lambda: 1,
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetUUID=lambda _: "GPU-a",
        nvmlDeviceGetComputeRunningProcesses=lambda _: [],
    )
    for name, function in vars(idle_gpu).items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    settings = {"service": "uci", "server.python": uci.python, "device": "gpu", "concurrency": 1}
    record = run_task("serving_check", settings)
    assert failures(record) == {"gpu": "none of the server's 5 processes is on a GPU"}
    assert "PaddlePaddle with GPU version" in (record.path / "server.stderr.log").read_text()


def test_a_running_paddle_server_is_checked_and_left_alone(run_task, uci, tmp_path):
    truth = write_lines(tmp_path / "truth.jsonl", [{"price": UCI_PRICE}])
    settings = uci.client | {"truth.file": truth, "server.python": uci.python, "concurrency": 1}
    with uci.running() as server:
        with pytest.raises(Refused, match=r"port 18082 is held by .*port 9998 is held by"):
            run_task("serving_check", uci.hosted | settings)

        record = run_task("serving_check", settings)
        assert list(having("passed", record)) == ["truth", *ANSWERS]

        misnamed = run_task("serving_check", settings | {"endpoints": f"{HTTP}x"})
        assert "err_no 3002: Failed to inference: Service name" in failures(misnamed)["batch 1"]

        long = run_task(
            "serving_check", settings | {"endpoints": HTTP, "batch_sizes": [1000, 1001]}
        )
        assert checks_of(long)["batch 1000"][0] == "passed"
        assert "left values out" in failures(long)["batch 1001"]

        write_lines(uci.client["data.in"], [{"x": f"{UCI_ROW}, 1"}])
        assert "cannot reshape" in failures(run_task("serving_check", settings))[ANSWERS[2]]
        assert server.poll() is None


def test_killing_the_runner_leaves_nothing_of_paddle(cli, uci):
    write_lines(uci.client["data.in"], [{"x": UCI_ROW}] * 20_000)
    settings = uci.hosted | {"endpoints": HTTP, "fetch": "price", "truth.skip": "true"}
    runner = cli.start("task=serving_check", *(f"{key}={one}" for key, one in settings.items()))
    assert any(line.startswith("passed   listeners") for line in runner.stderr)
    family = psutil.Process(runner.pid).children(recursive=True)
    runner.kill()
    wait_until(lambda: not alive(family) and not uci_listeners())
    assert len(family) == 6  # with the guard


def test_web_service_agrees_with_its_text_model(run_task, text_service):
    record = run_task("serving_check", text_service.hosted | {"truth.model": "model"})
    assert list(having("passed", record)) == [
        *("truth", "ports free", "ready", "listeners", "batch 1", "batch 4", "concurrent", "stop")
    ]
    assert record.metrics["max_abs_error"] < 1e-6


def test_web_services_error_in_http_200_fails(run_task, text_service, tmp_path):
    feed = write_lines(tmp_path / "feed.jsonl", [{"words": "a film|good"}])
    settings = text_service.client | {"data.in": feed, "data.vocab": None, "truth.skip": True}
    with text_service.running():
        assert "invalid literal" in failures(run_task("serving_check", settings))["batch 1"]


def test_mlserver_passes_with_inputs_typed_by_its_metadata(run_task, mlserver):
    truth = {"truth.file": mlserver.folder / "truth.jsonl", "expect.not_log": "Traceback"}
    record = run_task("serving_check", mlserver.hosted | truth)
    assert (record.metrics["passed"], record.metrics["max_abs_error"]) == (12, 0), record.error


def test_mlserver_takes_five_megabytes_and_a_content_type_and_errors_fail(
    run_task, mlserver, tmp_path
):
    http, grpc = mlserver.client["endpoints"]
    values = 5 * 2**20 // 8
    large = {
        "endpoints": grpc,
        "data.in": write_lines(tmp_path / "feed.jsonl", [{"x": [0.5] * values}]),
        "truth.file": write_lines(tmp_path / "truth.jsonl", [{"y": [2] * values}]),
        "batch_sizes": 1,
        "concurrency": 1,
    }
    absent = mlserver.client | {"endpoints": [f"{http}x", f"{grpc}x"], "truth.skip": True}
    table = {
        "endpoints": [one.replace("linear", "table") for one in (http, grpc)],
        "data.samples": [{"a": 1, "b": 2}, {"a": 3, "b": 4}],
        "truth.file": write_lines(tmp_path / "totals.jsonl", [{"total": 3}, {"total": 7}]),
        "concurrency": 1,
    }
    with mlserver.running():
        assert failures(run_task("serving_check", large)) == {}
        found = failures(run_task("serving_check", absent))
        untyped = run_task("serving_check", table)
        typed = run_task("serving_check", table | {"parameters": {"content_type": "pd"}})
    assert (len(failures(untyped)), failures(typed)) == (4, {})
    assert len(found) == 4
    assert all(re.search("Model linearx .*not found", evidence) for evidence in found.values())
