import json
import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from runner import Refused, leases
from runner.leases import check_gpus, lease_gpus
from runner.machine import usable_gpus
from tests.support.gpus import simulate_gpus

HOLDER = """
import os, sys
from runner.leases import lease_gpus

with lease_gpus(float(sys.argv[1])) as gpus:
    if os.fork() == 0:
        print(*gpus, flush=True)
    sys.stdin.read()
"""
RACE = """
import json, os, random, time
from runner import leases

leases._POLL_S = 0.01
leases.echo = lambda text: None
for seed in range(24):
    if os.fork() == 0:
        rng = random.Random(seed)
        os.environ["CUDA_VISIBLE_DEVICES"] = rng.choice(["0,1,2", "GPU-c,GPU-a", "1,GPU-a"])
        for amount in rng.choices([2, 1, 1, 0.5, 0.5, 0.25], k=4):
            with leases.lease_gpus(amount) as gpus:
                start = time.monotonic()
                time.sleep(0.005)
                line = [amount, os.environ["CUDA_VISIBLE_DEVICES"], gpus, start, time.monotonic()]
            os.write(1, json.dumps(line).encode() + b"\\n")
        os._exit(0)
"""


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch, tmp_path):
    simulate_gpus(monkeypatch, tmp_path, "GPU-a", "GPU-b")


@contextmanager
def holder(amount):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLDER, str(amount)], text=True, **pipes) as held:
        try:
            yield held
        finally:
            held.kill()


def granted(amount):
    with lease_gpus(amount) as gpus:
        return gpus


@pytest.mark.parametrize(
    ("amount", "words"),
    [(3, "has 2; ask for fewer"), *((bad, "whole number") for bad in (1.5, -1, float("nan")))],
)
def test_an_amount_that_can_never_be_given_is_refused(amount, words):
    with pytest.raises(Refused, match=words):
        check_gpus(amount)


def test_only_visible_gpus_are_leased_under_their_numbers(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,GPU-b")
    assert (granted(1), granted(0)) == (["1"], [])
    with pytest.raises(Refused, match="has 1 with CUDA_VISIBLE_DEVICES='1,GPU-b'"):
        granted(2)


def test_a_gpu_that_the_driver_refuses_leaves_the_others(monkeypatch):
    monkeypatch.setenv("TOY_GPUS", "GPU-a refused GPU-c")
    assert usable_gpus() == ["0", "1"]  # CUDA counts only those that it may use
    monkeypatch.setenv("TOY_GPUS", "refused")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-1")
    assert usable_gpus() == ["MIG-1"]


def test_shares_fill_one_gpu_before_the_next():
    with ExitStack() as held:
        given = [held.enter_context(lease_gpus(n)) for n in (0.1, 0.2, 0.7, 0.5, 0.5)]
    assert given == [["0"]] * 3 + [["1"]] * 2


def test_every_user_can_write_the_leases_whatever_the_umask(tmp_path):
    umask = os.umask(0o077)
    try:
        with lease_gpus(1), lease_gpus(1):
            paths = [tmp_path / "leases", *(tmp_path / "leases").iterdir()]
    finally:
        os.umask(umask)
    assert [path.stat().st_mode & 0o7777 for path in paths] == [0o1777, 0o666, 0o666]


def test_a_link_among_the_leases_is_not_written_through(tmp_path):
    (tmp_path / "leases").mkdir()
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "leases/0.claim").symlink_to(tmp_path / "notes")
    assert (granted(1), (tmp_path / "notes").read_text()) == (["0"], "mine")


@pytest.mark.slow
def test_a_kill_releases_the_lease_though_a_forked_child_lives_on():
    with holder(2) as first:
        assert first.stdout.readline() == "0 1\n"
        with holder(1) as second:
            assert (
                second.stderr.readline() == f"waiting for a free GPU; in use by pid {first.pid}\n"
            )
            first.kill()
            assert second.stdout.readline() == "0\n"


@pytest.mark.slow
def test_a_run_that_wants_two_is_not_overtaken():
    with ExitStack() as processes:
        with lease_gpus(1):
            both = processes.enter_context(holder(2))
            assert "waiting for 2 free GPUs" in both.stderr.readline()
            later = processes.enter_context(holder(1))
            assert "waiting" in later.stderr.readline()
        assert both.stdout.readline() == "0 1\n"
        both.stdin.close()
        assert later.stdout.readline() == "0\n"


@pytest.mark.slow
def test_a_suspended_run_in_the_queue_holds_up_nobody(monkeypatch):
    monkeypatch.setattr(leases, "_SUSPENDED_S", 0.3)
    with ThreadPoolExecutor() as thread, lease_gpus(1), holder(2) as both:
        both.stderr.readline()
        both.send_signal(signal.SIGSTOP)
        assert thread.submit(granted, 1).result(30) == ["1"]


@pytest.mark.slow
def test_racing_processes_never_overfill_a_gpu(monkeypatch):
    monkeypatch.setenv("TOY_GPUS", "GPU-a GPU-b GPU-c")
    lines = subprocess.check_output([sys.executable, "-c", RACE]).splitlines()
    spans = [json.loads(line) for line in lines]
    assert len(spans) == 24 * 4
    numbers = {"0,1,2": "012", "GPU-c,GPU-a": "20", "1,GPU-a": "10"}
    for amount, visible, gpus, instant, _ in spans:
        assert len(set(gpus) & set(numbers[visible])) == max(amount, 1)
        load = Counter()
        for other, _, held, start, end in spans:
            if start <= instant < end:
                load.update(dict.fromkeys(held, min(other, 1)))
        assert max(load.values()) <= 1
