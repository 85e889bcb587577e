"""Runs that are cut short, and what is left running after them."""

import json
import os
import pty
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from runner_tasks.serving.sample_server import sample_service
from tests.support.serving.bench_runs import Slow, rows
from tests.support.serving.mock_server import serving

pytestmark = pytest.mark.slow


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def loading(cli, feed):
    """Starts a long load, and returns once the server has had some of it."""
    with serving("pipeline+http", Slow(0.01)) as mock:

        def start(*settings, **options):
            given = (f"endpoints={mock.endpoint}", f"data.in={feed}", "duration=100", "warmup=0")
            process = cli.start("task=serving_bench", *given, *settings, **options)
            wait_until(lambda: len(mock.batches) > 50)
            return process, mock

        yield start


def record_of(process, cli):
    stdout, _ = process.communicate(timeout=60)
    return json.loads((cli.cwd / stdout.strip() / "run.json").read_text())


def test_a_terminal_shows_the_rate_and_ctrl_c_keeps_what_was_measured(loading, cli, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    process, mock = loading("threads=4", "workers=2", stderr=terminal, start_new_session=True)
    shown = b""
    while not re.search(rb"measuring.*\d/s, p50 [\d.]+, p99 [\d.,]+ ms", shown):
        shown += os.read(screen, 4096)
    os.killpg(process.pid, signal.SIGINT)
    record = record_of(process, cli)
    os.close(screen)
    os.close(terminal)
    assert (process.returncode, record["status"]) == (130, "interrupted")
    assert record["metrics"]["total_requests"] == len(mock.batches)
    assert record["metrics"]["latency_ms_p50"] >= 10
    assert record["metrics"]["measured_s"] < 60
    assert {"histogram", "timeline", "endpoints", "errors"} <= record["outputs"].keys()


def test_ctrl_c_ends_a_rate_that_the_client_is_far_behind(loading, cli):
    process, _ = loading("rate=1000000", "max_in_flight=8", "timeout=0.5", "duration=1000")
    assert any("not_sent" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert record_of(process, cli)["metrics"]["errors"] > 0


def test_a_worker_whose_reports_fill_the_pipe_waits_for_its_parent(loading, cli):
    process, _ = loading("rate=1000000", "max_in_flight=8", "timeout=0.5", "duration=1000")
    (worker,) = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGSTOP)
    spent = None
    while spent != (spent := worker.cpu_times()):
        time.sleep(0.5)
    assert not is_gone(worker)
    process.send_signal(signal.SIGCONT)
    process.send_signal(signal.SIGINT)
    assert record_of(process, cli)["status"] == "interrupted"


def test_no_worker_outlives_a_killed_runner(loading):
    process, _ = loading("rate=100")
    (worker,) = psutil.Process(process.pid).children()
    process.kill()
    assert wait_until(lambda: is_gone(worker))


def test_a_killed_worker_fails_the_run_and_stops_the_others(loading, cli):
    process, mock = loading("threads=2", "workers=2")
    first, second = psutil.Process(process.pid).children()
    wait_until(lambda: len(mock.batches) > 150)  # Several reports have reached the parent by then.
    first.kill()
    record = record_of(process, cli)
    assert (process.returncode, record["error"]) == (1, "a worker process was killed by signal 9")
    assert record["metrics"]["requests"] > 0
    assert is_gone(second)


def test_a_server_that_dies_under_load_ends_the_run_with_what_was_measured(run_task, tmp_path):
    _, service = sample_service(tmp_path)

    def loaded_server():
        for child in psutil.Process().children():
            ours = not is_gone(child) and "runner_tasks.serving.sample_server" in child.cmdline()
            if ours and sum(one.status == "ESTABLISHED" for one in child.net_connections()) >= 6:
                return child
        return None

    def kill_it():
        server = wait_until(loaded_server)
        idle = server.cpu_times().user
        wait_until(lambda: server.cpu_times().user > idle + 0.2)  # some hundreds of replies
        server.kill()

    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill_it)
        record = run_task("serving_bench", service | {"threads": 6, "duration": 100, "warmup": 0})
        killing.result()
    assert record.status == "failed"
    assert "under load, the server was killed by signal 9" in record.error
    assert 0 < record.metrics["errors"] < record.metrics["requests"]
    assert len(rows(record, "timeline")) < 60


def test_the_gpu_of_a_running_server_is_not_claimed(bench):
    with serving("pipeline+http") as mock:
        record = bench(mock.endpoint, requests=1, device="gpu")
    assert record.status == "succeeded"
    assert "the proof of a GPU is skipped" in (record.path / "run.log").read_text()
