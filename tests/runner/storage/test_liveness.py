import errno
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from runner.storage import liveness
from runner.storage.liveness import is_live, keep_alive, this_process
from tests.support.watching import wait_until

HOLDER = """
import os, pathlib, sys
from runner.storage.liveness import keep_alive

with keep_alive(pathlib.Path(sys.argv[1])):
    if os.fork() == 0:
        print("ready", flush=True)
    sys.stdin.read()
"""
READER = """
import pathlib, socket, sys
from runner.storage.liveness import is_live

folder = pathlib.Path(sys.argv[1])
print(is_live(folder, socket.gethostname(), int(sys.argv[2]), 0.0, folder / "run.json"))
"""


def looks_live(folder, **process):
    return is_live(folder, heartbeat_file=folder / "run.json", **this_process() | process)


def age(file, seconds):
    os.utime(file, (time.time() - seconds,) * 2)


@contextmanager
def holder(folder):
    command = [sys.executable, "-c", HOLDER, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process


def test_the_lock_decides_whatever_the_pid_and_the_heartbeat_say(tmp_path):
    with keep_alive(tmp_path):
        age(tmp_path / ".alive", 3600)
        assert looks_live(tmp_path, pid=2**22 + 1)
        assert looks_live(tmp_path, host="elsewhere")
    assert not list(tmp_path.iterdir())


def test_an_error_that_left_the_record_unwritten_ends_it(tmp_path):
    with pytest.raises(OSError, match="full"), keep_alive(tmp_path):
        raise OSError("full")
    assert not looks_live(tmp_path)


@pytest.mark.slow
def test_a_kill_shows_at_once_though_a_forked_child_lives_on(tmp_path):
    with holder(tmp_path) as process:
        process.send_signal(signal.SIGSTOP)
        was_live = looks_live(tmp_path)
        process.kill()
        process.wait()
        assert (was_live, looks_live(tmp_path)) == (True, False)


@pytest.mark.slow
def test_a_container_with_the_same_host_name_sees_it_live(tmp_path):
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    command = [*container, sys.executable, "-c", READER, tmp_path, str(os.getpid())]
    with keep_alive(tmp_path):
        assert subprocess.check_output(command) == b"True\n"


def test_another_kernel_goes_by_the_heartbeat(tmp_path):
    (tmp_path / ".alive").write_text("another-boot 64769\n")
    age(tmp_path / ".alive", 280)
    assert looks_live(tmp_path, pid=2**22 + 1)
    age(tmp_path / ".alive", 320)
    assert not looks_live(tmp_path)


def test_without_locks_the_heartbeat_keeps_it_live(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(liveness.fcntl, "flock", no_locks)
    monkeypatch.setattr(liveness, "HEARTBEAT_S", 0.01)
    with keep_alive(tmp_path):
        age(tmp_path / ".alive", 3600)
        wait_until(lambda: looks_live(tmp_path, pid=2**22 + 1), 10)


def test_a_run_of_the_first_release_is_judged_by_its_pid_or_its_record(tmp_path):
    (tmp_path / "run.json").touch()
    assert looks_live(tmp_path)
    assert not looks_live(tmp_path, pid_started=1.0)
    assert looks_live(tmp_path, host="elsewhere", pid_started=1.0)
    age(tmp_path / "run.json", 320)
    assert not looks_live(tmp_path, host="elsewhere")
