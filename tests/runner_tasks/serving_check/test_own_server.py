"""A server that the task starts, watches and stops."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from runner import Refused
from runner.testing import check_task
from runner_tasks.serving.server import process_tree
from runner_tasks.serving_check import suite
from tests.support.serving.mock_server import serving
from tests.support.serving.verdicts import checks_of, failures, having
from tests.support.watching import alive, all_text, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def pids(tmp_path):
    return lambda: list(map(int, (tmp_path / "server" / "pids").read_text().split()))


@pytest.fixture
def is_gone(pids, port):
    def is_gone():
        processes = []
        for pid in pids():
            with suppress(psutil.NoSuchProcess):
                processes.append(psutil.Process(pid))
        with socket.socket() as probe:
            return not alive(processes) and probe.connect_ex(("127.0.0.1", port)) != 0

    return is_gone


@pytest.fixture
def on_gpu(monkeypatch):
    """A driver with one GPU, whose processes a function gives."""

    def install(users):
        driver = {
            "nvmlInit": lambda: None,
            "nvmlShutdown": lambda: None,
            "nvmlDeviceGetCount": lambda: 1,
            "nvmlDeviceGetHandleByIndex": lambda index: index,
            "nvmlDeviceGetUUID": lambda _: "GPU-a",
            "nvmlDeviceGetComputeRunningProcesses": lambda _: [
                SimpleNamespace(pid=pid) for pid in users()
            ],
        }
        for name, function in driver.items():
            monkeypatch.setattr(pynvml, name, function)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install


def arguments(settings):
    return ["task=serving_check", *(f"{key}={value}" for key, value in settings.items())]


def test_it_conforms():
    check_task("serving_check")


def test_each_check_is_a_line_an_entry_and_a_case(cli, files, own, is_gone):
    settings = files | own("workers") | {"server.env.NOTE": "0,1.10", "expect.log": "['0,1.10']"}
    ended = cli(*arguments(settings))
    assert ended.returncode == 0, ended.stderr
    checks = checks_of(ended.stdout.strip())
    assert {name: status for name, (status, _) in checks.items()} == {
        **dict.fromkeys(["truth", "ports free", "ready", "listeners"], "passed"),
        **dict.fromkeys(["batch 1", "batch 4", "stop", "logs"], "passed"),
        "gpu": "skipped",
    }
    for name, (status, evidence) in checks.items():
        assert re.search(f"^{status} .*{name}: {re.escape(evidence)}$", ended.stderr, re.M)
    assert checks["stop"][1].startswith("3 processes stopped")
    assert is_gone()


def test_a_failed_check_exits_1_with_the_evidence_and_the_server_stopped(cli, files, own, is_gone):
    ended = cli(*arguments(files | own("workers", "wrong")))
    assert ended.returncode == 1
    assert list(failures(ended.stdout.strip())) == ["batch 1", "batch 4"]
    assert is_gone()


@pytest.mark.parametrize("flaw", ["loads_slowly", "shows_a_page"])
def test_ready_means_that_a_prediction_came_back(check, own, flaw):
    record = check(own(flaw))
    assert failures(record) == {}
    assert record.metrics["startup_s"] > 0


def test_a_server_that_only_returns_errors_is_never_ready(check, own, is_gone):
    record = check(own("never_loads") | {"server.start_timeout": 3})
    assert "no prediction within server.start_timeout=3 s (no such" in failures(record)["ready"]
    assert checks_of(record)["batch 1"] == ("skipped", "not reached")
    assert is_gone()


def test_a_server_that_exits_fails_at_once_with_its_log_tail(check, own):
    record = check(own("bad_loader") | {"server.start_timeout": 600})
    assert "exited with status 1" in failures(record)["ready"]
    assert "libssl.so.10: cannot open shared object file" in record.error
    assert "libssl.so.10" in (record.path / "server.stderr.log").read_text()


def test_a_command_that_doesnt_exist_fails(check, own):
    record = check(own() | {"server.command": "./no-such-server"})
    assert failures(record) == {"ready": "can't start ./no-such-server: No such file or directory"}


def test_a_crash_is_reported_though_workers_keep_the_port_open(check, own, is_gone):
    found = failures(check(own("workers", "crashes") | {"timeout": 600}))
    assert list(found) == ["batch 1", "batch 4", "stop"]
    assert "Segmentation fault in matmul" in found["batch 4"]
    assert is_gone()


def test_a_stranger_on_the_port_is_named_and_left_alone(check, own, tmp_path):
    with serving("feed+http") as stranger:
        with pytest.raises(Refused, match=rf"port {stranger.port} is held by .*pid {os.getpid()}"):
            check(own() | {"endpoints": stranger.endpoint})
        assert not (tmp_path / "server" / "pids").exists()
        assert check({"endpoints": stranger.endpoint}).status == "succeeded"


def test_right_answers_from_a_stranger_that_came_later_fail(check, own, monkeypatch, tmp_path):
    strangers = []

    def then_a_stranger(endpoints):
        strangers.append(subprocess.Popen(shlex.split(own()["server.command"]), cwd=tmp_path))
        return "free"

    monkeypatch.setattr(suite, "ports_are_free", then_a_stranger)
    try:
        found = failures(check(own("deaf")))
        assert strangers[0].poll() is None
    finally:
        with strangers[0]:
            strangers[0].kill()
    assert list(found) == ["listeners", "stop"]
    assert f"(pid {strangers[0].pid}), which is not part of the server" in found["listeners"]


def test_two_listeners_on_one_port_pass_if_both_are_the_servers(check, own, pids):
    record = check(own("two_listeners"))
    assert failures(record) == {}
    assert f"(pid {pids()[-1]})" in having("passed", record)["listeners"]


@pytest.mark.parametrize("flaws", [(), ("daemon",), ("badly",)])
def test_a_child_that_outlives_its_parent_is_stopped(check, own, is_gone, flaws):
    record = check(own("parent_exits", *flaws))
    assert (record.status == "failed") == ("badly" in flaws), record.error
    assert is_gone()
    assert check(own()).status == "succeeded"


def test_a_server_that_ignores_sigterm_is_killed(check, own, is_gone, monkeypatch):
    monkeypatch.setattr(process_tree, "GRACE_S", 1)
    assert "3 by SIGKILL" in having("passed", check(own("stubborn", "workers")))["stop"]
    assert is_gone()


def test_a_session_number_that_a_stranger_has_taken_over_is_not_the_servers():
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
        ours = process_tree.ProcessTree("NO_SUCH_VARIABLE", process.pid)
        assert [member.pid for member in ours.members()] == [process.pid]
        ours._leader = psutil.Process()  # as if the pid had been another process's at the start
        assert ours.members() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_server_ends_with_the_runner(cli, check, files, own, is_gone, tmp_path, number):
    settings = files | own("parent_exits", "daemon", "workers", "hangs") | {"timeout": 600}
    process = cli.start(*arguments(settings), start_new_session=True)
    wait_until((tmp_path / "server" / "hanging").exists)
    os.killpg(process.pid, number)
    stdout, _ = process.communicate()
    if number == signal.SIGKILL:
        wait_until(is_gone)
    else:
        assert is_gone()
        assert process.returncode == 128 + number
        assert failures(stdout.strip()) == {"completed": "the run was interrupted"}
    assert check(own()).status == "succeeded"


def test_a_fault_of_the_task_itself_is_a_failed_case(check, own, is_gone, monkeypatch):
    monkeypatch.setattr(suite, "listeners_are_its_own", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in failures(check(own()))["completed"]
    assert is_gone()


def test_words_are_sought_in_the_streams_and_the_servers_own_logs(check, own):
    record = check(own("own_log") | {"expect.log": ["model loaded", "engine: fast"]})
    assert having("passed", record)["logs"] == (
        "'model loaded' is in server.stdout.log; 'engine: fast' is in log/serving.INFO"
    )
    assert (record.path / "server_logs/log/serving.INFO").read_text() == "engine: fast\n"


@pytest.mark.parametrize("link", ["log", "log/serving.INFO"])
def test_a_log_that_is_a_link_to_another_disk_is_searched(check, own, tmp_path, link):
    (tmp_path / "disk" / "log").mkdir(parents=True)
    (tmp_path / "server" / link).parent.mkdir(exist_ok=True)
    (tmp_path / "server" / link).symlink_to(tmp_path / "disk" / link)
    found = failures(check(own("own_log") | {"expect.not_log": "engine"}))
    assert "'engine' is in log/serving.INFO" in found["logs"]


def test_a_forbidden_word_fails_with_its_line_even_if_written_while_answering(check, own):
    found = failures(check(own() | {"expect.not_log": "POST"}))
    assert re.search("forbidden 'POST' is in server.stderr.log: .*/model/pred", found["logs"])


@pytest.mark.parametrize("flaws", [(), ("own_log",)])
def test_what_an_earlier_run_logged_doesnt_count(check, own, tmp_path, flaws):
    (tmp_path / "server" / "log").mkdir()
    (tmp_path / "server" / "log" / "serving.INFO").write_text("MKLDNN is enabled\nFATAL\n")
    words = {"expect.log": "MKLDNN is enabled", "expect.not_log": "FATAL"}
    evidence = failures(check(own(*flaws) | words))["logs"]
    assert evidence.startswith("'MKLDNN is enabled' is not in server.stdout.log")
    assert "FATAL" not in evidence


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows how a file was opened")
def test_a_log_that_is_rewritten_with_the_same_beginning_counts_whole(check, own, tmp_path):
    (tmp_path / "server" / "out.log").write_text("FATAL\n")
    settings = own() | {"expect.not_log": "FATAL"}
    script = f"(echo FATAL; {settings['server.command']}) >out.log"
    settings["server.command"] = shlex.join(["sh", "-c", script])
    assert "'FATAL' is in out.log" in failures(check(settings))["logs"]


def test_a_secret_that_the_server_prints_is_not_stored(check, own):
    record = check(own("tells_token") | {"server.env": {"API_TOKEN": "hunter2-key"}})
    assert "using ***" in (record.path / "server.stdout.log").read_text()
    assert "hunter2" not in all_text(record.path)


def test_a_gpu_is_proved_by_any_of_the_servers_processes(check, own, on_gpu, pids):
    on_gpu(lambda: pids()[-1:])
    record = check(own("workers") | {"device": "gpu"})
    assert having("passed", record)["gpu"] == f"pid {pids()[-1]} is on GPU 0"


def test_a_gpu_that_the_driver_denies_is_named_and_the_others_are_asked(
    check, own, on_gpu, pids, monkeypatch
):
    def processes_on(index):
        if index == 0:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return [SimpleNamespace(pid=pids()[-1])]

    on_gpu(list)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 2)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", processes_on)
    evidence = having("passed", check(own("workers") | {"device": "gpu"}))["gpu"]
    assert "is on GPU 1; warning: NVML can't show GPU 0" in evidence


@pytest.mark.parametrize("users", [[], [os.getpid()]], ids=["idle", "a stranger's"])
def test_right_answers_from_the_cpu_fail_the_gpu_check(check, own, on_gpu, users):
    on_gpu(lambda: users)
    assert list(failures(check(own() | {"device": "gpu"}))) == ["gpu"]


def test_auto_means_the_cpu_even_where_there_is_a_gpu(check, own, on_gpu):
    on_gpu(list)
    record = check(own())
    assert (record.device, checks_of(record)["gpu"][0]) == ("cpu", "skipped")
