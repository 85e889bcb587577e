"""Commands, and what holds for every kind of script: signals, kills, files and resuming."""

import json
import signal
import sys
from pathlib import Path

import psutil
import pytest

import runner
from tests.support.watching import alive, all_text, record_in, wait_until

ARGV = "import json, sys; json.dump(sys.argv[1:], open('argv.json', 'w'))"
TRAIN = """
    import json, os, signal, subprocess, sys, time
    from pathlib import Path
    files, mode = Path(os.environ["RUNNER_FILES"]), sys.argv[1]
    state = files / "epoch"
    epoch = int(state.read_text()) + 1 if state.exists() else 0
    state.write_text(str(epoch))
    with open(os.environ["RUNNER_METRICS"], "a") as curves:
        curves.write(json.dumps({"step": epoch, "loss": 8 >> epoch}) + '\\n{"step": 9, "lo')
    if epoch == 0 and mode != "quick" and not Path("hurry").exists():
        subprocess.Popen(["sleep", "100"], start_new_session=True)
        def save(*_):
            (files / "saved").touch()
            sys.exit(0)
        signal.signal(signal.SIGTERM, save if mode == "saves" else signal.SIG_IGN)
        Path("started").touch()
        time.sleep(100)
"""


def argv():
    return json.loads(Path("argv.json").read_text())


def test_values_fill_words_as_typed_and_never_split(typed, write):
    write({"fit.py": ARGV})
    values = ["a=x y; rm $HOME", "b=1.10", "c=0.5", "d={b}", "seed=3"]
    words = [
        "--a={a}",
        "{b}",
        "{c}",
        "{d}",
        "{seed}",
        "{device}",
        "{other}",
        "{'k': 1}",
        "{files}/m",
    ]
    done = typed(*values, "--", "python", "fit.py", *words)
    run = f"{Path.cwd()}/outputs/fit/v0001"
    expected = ["--a=x y; rm $HOME", "1.10", "0.5", "{b}", "3", "cpu", "{other}", "{'k': 1}"]
    assert (done.stdout, argv()) == (f"{run}\n", [*expected, f"{run}/files/m"])
    assert record_in(run)["settings"]["c"] == 0.5
    assert typed("rerun", run, "c=1e-3").returncode == 0
    assert argv()[:4] == ["--a=x y; rm $HOME", "1.10", "1e-3", "{b}"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["lrr=1", "--", "echo", "{lr}"], "did you mean lr?"),
        (["remark=1", "--", "echo"], "write {remark} in the command"),
        (["--", "no-such-program"], "there is no program"),
        (["--", "python", "nowhere.py"], "there is no file nowhere.py"),
        (["--"], "there is no command after --"),
    ],
)
def test_a_command_that_cannot_start_is_refused(typed, arguments, words):
    done = typed(*arguments)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_a_sweep_of_a_command_and_a_path_in_its_words(typed):
    first = typed("-m", "n=1,2", "--", "sh", "-c", "echo {n} > {files}/n").stdout.split()
    assert [Path(run, "files/n").read_text() for run in first[:2]] == ["1\n", "2\n"]
    record = runner.run(["cp", "outputs/sh/latest/files/n", "{files}"])
    assert (record.path / "files/n").read_text() == "2\n"
    assert [each["runs"][0]["run"] for each in record.inputs.values()] == ["sh/v0002"]


def test_credentials_in_a_command_are_masked(typed, tmp_path):
    keys = ["hf_token=hunter2one", "api_key=${oc.env:UNSET,hunter2two}"]
    options = ["--api-key", "hunter2three", "-u", "me:hunter2four", "-H", "X-Token: hunter2five"]
    done = typed(*keys, "--", "echo", "{hf_token}", "{api_key}", *options)
    assert (done.returncode, "hunter2" in done.stderr + all_text(tmp_path / "outputs")) == (
        0,
        False,
    )


def test_files_are_kept_summed_and_read_only_after_a_failure(typed):
    script = "cd {files}; echo 1 > a; ln -s a last; ln -s gone broken; mkfifo pipe; exit 3"
    run = Path(typed("--", "sh", "-c", script).stdout.strip())
    assert (record_in(run)["status"], (run / "files/a").stat().st_mode & 0o222) == ("failed", 0)
    assert ((run / "files/last").is_symlink(), typed("verify", run).returncode) == (True, 0)


@pytest.fixture
def training(cli, write, tmp_path):
    write({"train.py": TRAIN, "train.sh": f"{sys.executable} train.py saves\necho after"})

    def start(*arguments):
        process = cli.start(*arguments)
        wait_until((tmp_path / "started").exists)
        return process, psutil.Process(process.pid).children(recursive=True)

    return start


@pytest.mark.parametrize(
    ("words", "saved"),
    [
        (["--", sys.executable, "train.py", "saves"], True),
        (["--", "sh", "train.sh"], True),
        (["grace=0.2", "--", sys.executable, "train.py", "deaf"], False),
    ],
)
def test_a_signal_reaches_the_code_which_has_its_grace(training, words, saved):
    process, family = training(*words)
    process.terminate()
    run = Path(process.communicate(timeout=20)[0].strip())
    assert (process.returncode, record_in(run)["status"]) == (128 + signal.SIGTERM, "interrupted")
    assert ((run / "files/saved").exists(), alive(family)) == (saved, [])


def test_nothing_outlives_a_kill_and_resume_carries_on(training, cli, tmp_path):
    process, family = training("--", sys.executable, "train.py", "deaf")
    process.kill()
    process.wait()
    wait_until(lambda: not alive(family), 10)
    old, new = tmp_path / "outputs/train/v0001", Path(cli("resume", "train/v0001").stdout.strip())
    assert [(run / "files/epoch").read_text() for run in (old, new)] == ["0", "1"]
    assert (record_in(new)["resumed_from"], record_in(new)["metrics"]) == (
        "train/v0001",
        {"loss": 4},
    )
    assert (new / "metrics.jsonl").read_text().startswith('{"step": 0, "loss": 8}\n')


def test_a_resumed_sweep_takes_over_what_succeeded(training, cli):
    process, _ = training(
        "-m", "mode=quick,saves,never", "--", sys.executable, "train.py", "{mode}"
    )
    process.terminate()
    process.communicate()
    assert (
        "would make the jobs of one sweep differ" in cli("resume", "sweeps/v0001", "mode=a").stderr
    )
    (cli.cwd / "hurry").touch()
    *runs, sweep = cli("resume", "sweeps/v0001").stdout.split()
    assert [Path(run).name for run in runs] == ["v0001", "v0003", "v0004"]
    assert [record_in(run)["resumed_from"] for run in runs] == [None, "train/v0002", None]
    assert json.loads(Path(sweep, "sweep.json").read_text())["status"] == "succeeded"


def test_resuming_latest_never_passes_over_a_newer_run(typed):
    for status in (0, 1):
        typed(f"n={status}", "--", "sh", "-c", "exit {n}")
    assert "sh/v0002 is newer and is failed" in typed("resume", "sh/latest").stderr
    assert record_in(typed("resume", "sh", "n=0").stdout)["resumed_from"] == "sh/v0002"


@pytest.mark.parametrize("where", ["task.Tracing", "process.CodeProcess._start"])
def test_a_command_that_is_stopped_before_its_start_never_runs(tmp_path, monkeypatch, where):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(f"runner.scripts.{where}", interrupt)
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(KeyboardInterrupt):
        runner.run(["touch", "ran"], {"grace": 1000})
    assert record_in(tmp_path / "outputs/touch/v0001")["status"] == "interrupted"
    assert not (tmp_path / "ran").exists()
    assert set(psutil.Process().children(recursive=True)) <= before
