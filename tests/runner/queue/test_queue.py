import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from runner import Record
from runner.queue.tickets import TicketEntry, entries
from runner.storage.liveness import keep_alive, signal_holder
from runner.storage.store import load
from tests.support import RUNNER
from tests.support.gpus import simulate_gpus
from tests.support.watching import all_text, loud, record_in, wait_until

# It notes its start and its end, and in between waits until the file NAME.hold is gone.
JOB = """
    echo "$1$CUDA_VISIBLE_DEVICES" >> "$HERE/log"; echo "hello from $1"
    while [ -e "$HERE/$1.hold" ]; do sleep 0.05; done
    echo "/$1" >> "$HERE/log"
"""


@pytest.fixture(autouse=True)
def own_queue(tmp_path_factory, tmp_path, monkeypatch, write):
    monkeypatch.setenv("RUNNER_QUEUE", str(folder := tmp_path_factory.mktemp("queue")))
    monkeypatch.setenv("HERE", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    write({"job.sh": JOB, "log": ""})
    yield
    for entry in reversed(entries(folder).values()):
        if entry.path:
            signal_holder(entry.path, load(entry.path).pid, signal.SIGKILL)


@pytest.fixture
def queue(typed):
    def queue(*words):
        done = typed("--queue", *words)
        assert done.returncode == 0, done.stderr
        return Path(done.stdout.strip())

    return queue


@pytest.fixture
def log(tmp_path):
    return lambda: (tmp_path / "log").read_text().split()


@pytest.fixture
def hold(queue, tmp_path, log):
    """Queues a job that runs until the function that this returns is called."""

    def hold(name, *keys):
        (tmp_path / f"{name}.hold").touch()
        return queue(*keys, "--", "sh", "job.sh", name), (tmp_path / f"{name}.hold").unlink

    return hold


def test_kills_block_nothing_and_resume_takes_up_what_they_cut_off(typed, queue, hold, log, write):
    running, release = hold("a")
    first, stopped, killed, last = (queue("--", "sh", "job.sh", name) for name in "bcde")
    wait_until(lambda: log() == ["a"])
    listed = json.loads(typed("queue", "--json").stdout)
    assert [each["status"] for each in listed] == ["running", *["queued"] * 4]
    assert "job/v0003  queued" in typed("queue").stdout
    assert record_in(last)["status"] == "running"  # which a released runner can read, and spares
    assert typed("resume", last).returncode == 2
    waiting = psutil.Process(Record.load(last).pid)
    assert "site-packages" not in "".join(each.path for each in waiting.memory_maps())

    assert typed("stop", stopped).returncode == 0
    for run in (killed, running):
        os.kill(Record.load(run).pid, signal.SIGKILL)
    statuses = [typed("wait", run).returncode for run in (running, first, stopped, killed, last)]
    assert statuses == [137, 0, 130, 137, 0]
    assert log() == ["a", "b", "/b", "e", "/e"]
    assert Record.load(last).id == listed[-1]["id"]
    assert "hello from e\njob/v0005 succeeded" in typed("logs", last).stdout
    assert typed("verify", last).returncode == 0

    release()
    write({"job.sh": "exit 1"})
    assert typed("resume", killed).returncode == 0
    assert typed("resume", "--queue", running).returncode == 0
    assert typed("wait").returncode == 0
    assert log()[5:] == ["d", "/d", "a", "/a"]


def test_racing_commands_from_a_killed_terminal_run_once_and_one_at_a_time(typed, log, tmp_path):
    (tmp_path / "all.hold").touch()
    script = 'for n in 1 2 3 4 5 6; do "$0" --queue -- sh job.sh $n & done; wait; echo; sleep 170'
    subprocess.run([RUNNER, "--queue", "--", "sh", "job.sh", "all"], check=True)
    pipes = {"stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(["sh", "-c", script, RUNNER], start_new_session=True, **pipes) as shell:
        assert len(list(iter(shell.stdout.readline, b"\n"))) == 6
        os.killpg(shell.pid, signal.SIGKILL)
    order = [each["command"][-1] for each in json.loads(typed("queue", "--json").stdout)]
    assert sorted(order) == [*"123456", "all"]
    (tmp_path / "all.hold").unlink()
    assert typed("wait").returncode == 0
    assert log() == [word for name in order for word in (name, f"/{name}")]


def test_it_runs_the_code_and_variables_that_it_was_typed_with(
    typed, queue, hold, write, tmp_path, monkeypatch
):
    fit = """
        import json, os, sys, part
        past = json.load(open("results.json"))
        json.dump([*past, len(past)], open("results.json", "w"))
        print(os.environ["MY_API_KEY"], sys.argv)
        seen = [part.X, open("c.yaml").read(), os.environ["COLOUR"], len(os.environ["MY_API_KEY"])]
        print(*seen, file=open("seen.txt", "a"))
    """
    flow = "steps:\n  one:\n    task: part.py:f\n"
    part = "X = 1\ndef f(y: int = 0):\n    return X + y\n"
    write({"fit.py": fit, "part.py": part, "c.yaml": "old", "results.json": "[]"})
    write({"flow.yaml": flow})
    _, release = hold("a")
    monkeypatch.setenv("COLOUR", "red")
    monkeypatch.setenv("MY_API_KEY", "hunter2hunter2")
    run, _ = (queue("fit.py", "--password", "swordfish99") for _ in range(2))
    sweep, pipeline = queue("-m", "part.py:f", "y=10,20"), queue("flow.yaml")
    assert load(sweep).status == "queued"
    monkeypatch.setenv("COLOUR", "blue")
    write({"fit.py": "1 / 0", "part.py": part.replace("1", "2"), "c.yaml": "new", "flow.yaml": ""})
    stored = all_text(tmp_path / "outputs") + all_text(Path(os.environ["RUNNER_QUEUE"]))
    release()
    done = typed("wait")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "seen.txt").read_text() == "1 old red 14\n" * 2
    assert (tmp_path / "results.json").read_text() == "[0, 1]"
    assert [job.metrics for job in load(sweep).jobs] == [{"result": 11}, {"result": 21}]
    assert Record.load(pipeline).metrics == {"one.result": 1}
    assert (tmp_path / "c.yaml").read_text() == "new"
    assert "tree-" not in (run / "run.json").read_text() + (pipeline / "run.json").read_text()
    stored += all_text(tmp_path / "outputs")
    assert "hunter2hunter2" not in stored
    assert "swordfish99" not in stored


def test_runs_go_side_by_side_as_far_as_their_gpus_allow(typed, hold, log, monkeypatch, tmp_path):
    simulate_gpus(monkeypatch, tmp_path, "GPU-a", "GPU-b")
    wanted = {"a": 1, "b": 1, "c": 2, "d": 1}
    runs = {name: hold(name, f"gpus={gpus}") for name, gpus in wanted.items()}
    wait_until(lambda: sorted(log()) == ["a0", "b1"])
    runs["a"][1]()
    assert typed("wait", runs["a"][0]).returncode == 0
    assert [Record.load(runs[name][0]).status for name in "cd"] == ["queued"] * 2
    for name in "bcd":
        runs[name][1]()
    assert typed("wait").returncode == 0
    assert log()[2:6] == ["/a", "/b", "c0,1", "/c"]
    assert Record.load(runs["c"][0]).gpus == ["0", "1"]


def test_what_fits_beside_what():
    def on(gpus, visible="ab"):
        return TicketEntry(gpus=gpus, visible=[*visible])

    assert TicketEntry().fits_beside([])
    assert not TicketEntry().fits_beside([on(1)])
    assert not on(1).fits_beside([TicketEntry()])
    assert on(0.5).fits_beside([on(1), on(0.5)])
    assert not on(1).fits_beside([on(1), on(0.5)])
    assert on(1, "a").fits_beside([on(1, "b")])


def test_a_typo_is_refused_at_once_and_leaves_nothing(typed, write, tmp_path):
    write({"f.py": "def f(lr: float = 1):\n    pass\n"})
    for words in (["f.py:f", "lrr=1"], ["-m", "f.py:f", "lr=1,x"], ["--", "no-such-program"]):
        assert typed("--queue", *words).returncode == 2
    assert not (tmp_path / "outputs").exists()
    assert typed("queue", "--json").stdout == "[]\n"


def test_prune_spares_what_waits_and_what_that_reads(typed, queue, hold, tmp_path):
    for text in ("one", "two"):
        typed("name=make", "--", "sh", "-c", f"echo {text} > {{files}}/x")
    _, release = hold("a")
    reader = queue("--", "cat", "outputs/make/v0001/files/x")
    (tmp_path / "gone.sh").touch(0o755)
    refused = queue("--", tmp_path / "gone.sh")
    (tmp_path / "gone.sh").chmod(0o644)
    assert typed("prune", "--yes").returncode == 0
    release()
    assert typed("logs", "-f", reader).stdout.startswith("one\n")
    assert typed("wait", reader, refused).returncode == 1
    assert "there is no program" in Record.load(refused).error


def test_stop_and_logs_serve_a_sweep_that_was_not_queued(cli, typed, log, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.hold").touch()
    sweep = cli.start("-m", "x=a,b,c", "jobs=2", "--", "sh", "job.sh", "{x}")
    wait_until(lambda: len(log()) == 2)
    assert "sweeps/v0001 interrupted" in typed("stop", "sweeps/v0001").stderr
    assert sweep.wait() == typed("wait", "sweeps/v0001").returncode == 130
    shown = typed("logs", "sweeps/v0001").stdout
    assert ("hello from a" in shown, "hello from b" in shown, len(log())) == (True, True, 2)


def test_a_plugins_sweep_that_was_stopped_while_it_waited_is_resumed(typed, queue, hold, texts):
    _, release = hold("a")
    sweep = queue("-m", "task=shout", f"data.in={texts}", "seed=1,2")
    assert typed("stop", sweep).returncode == 0
    assert typed("wait", sweep).returncode == 130
    again = typed("resume", "--queue", sweep).stdout.strip()
    run = queue("task=shout", f"data.in={texts}")
    release()
    assert typed("wait", again, run).returncode == 0
    assert [job.status for job in load(Path(again)).jobs] == ["succeeded"] * 2
    assert sorted(loud(run)) == ["ONE", "TEN", "TWO"]


def test_a_process_that_has_only_the_pid_is_not_signalled(tmp_path):
    looks = "import sys; file = open('.alive'); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path}
    with keep_alive(tmp_path), subprocess.Popen([sys.executable, "-c", looks], **pipes) as other:
        other.stdout.readline()
        assert not signal_holder(tmp_path, other.pid, signal.SIGKILL)
        assert signal_holder(tmp_path, os.getpid(), 0)
    assert other.returncode == 0


def test_resume_recovers_what_a_killed_run_wrote_beside_its_code(typed, queue, write, tmp_path):
    fit = """
        import os, signal, pathlib, time
        if not (saved := pathlib.Path(__file__).with_name("saved.txt")).exists():
            saved.write_text("work")
            print("saved", flush=True)
            time.sleep(170)
    """
    write({"fit.py": fit})
    run = queue("fit.py")
    wait_until(lambda: "saved" in (run / "run.log").read_text())
    os.kill(Record.load(run).pid, signal.SIGKILL)
    assert typed("wait", run).returncode == 137
    assert typed("resume", run).returncode == 0
    assert (tmp_path / "saved.txt").read_text() == "work"


def test_a_script_that_cannot_be_compiled_is_refused_at_once(typed, write):
    write({"bad.py": "def (:"})
    done = typed("--queue", "bad.py")
    assert (done.returncode, "bad.py can't run: invalid syntax" in done.stderr) == (2, True)


def test_a_file_that_was_made_meanwhile_stays_and_a_lost_deletion_is_named(typed, queue, write):
    script = """
        import os, pathlib
        here = pathlib.Path(__file__).parent
        (here / "results.txt").write_text("queued")
        (here / "train.lock").unlink()
        pathlib.Path(os.environ["HERE"], "results.txt").write_text("by hand")
        """
    write({"t.py": script, "train.lock": ""})
    run = queue("t.py")
    assert typed("wait").returncode == 0
    said = typed("logs", run).stdout
    (spared,) = Path("outputs/.code").glob("tree-*/*/results.txt")
    assert [Path("results.txt").read_text(), spared.read_text()] == ["by hand", "queued"]
    assert "was made meanwhile" in said
    assert "train.lock, which is still there" in said
