"""A resumed run carries on as the same code would under `python` in one folder."""

import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.watching import alive, record_in, wait_until

# Like Lightning, it forgets its best checkpoint when the real path of its folder changes.
TRAINER = """
    import json, os, time
    from pathlib import Path
    from runner import log_metrics

    FILES = Path(os.environ["RUNNER_FILES"])
    LAST = FILES / "last.json"
    STATE = json.loads(LAST.read_text()) if LAST.exists() else {}
    NOTES, CURVES = open(FILES / "notes", "a"), open(os.environ["RUNNER_METRICS"], "a")

    def fit():
        start, folder = STATE.get("epoch", 0), os.path.realpath(FILES)
        best = STATE["best"] if STATE.get("folder") == folder else f"{folder}/best-{start}"
        Path(best).touch()
        print(start, file=NOTES, flush=True)
        print(json.dumps({"step": start, "start": start}), file=CURVES, flush=True)
        LAST.write_text(json.dumps({"epoch": start + 3, "folder": folder, "best": best}))
        if start == int(os.environ.get("HANG_AT", -1)):
            Path("hanging").touch()
            time.sleep(100)
"""
APP = "import hydra, trainer\n@hydra.main(version_base=None)\ndef f(_): trainer.fit()\nf()"
KINDS = {
    "app": ["app.py"],
    "function": ["trainer.py:fit"],
    "script": ["script.py"],
    "command": ["--", sys.executable, "script.py"],
}
LINKS = """
    import os
    os.chdir(os.environ["RUNNER_FILES"])
    if not os.path.exists("best"):
        open("best", "w").write("first")
        os.link("best", "epoch-0")
        open("log", "w").write("a")
    else:
        open("log", "a").write("b")
"""


@pytest.fixture(autouse=True)
def project(write):
    write({"trainer.py": TRAINER, "app.py": APP, "script.py": "import trainer; trainer.fit()"})


def ended(done):
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())


def curve(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("kind", KINDS)
def test_resumed_after_a_kill_and_again_it_keeps_its_place_and_its_best(typed, cli, kind):
    process = cli.start("name=t", *KINDS[kind], env={**os.environ, "HANG_AT": "0"})
    wait_until(Path("hanging").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    wait_until(lambda: not alive(family))
    runs = [Path("outputs/t/v0001"), *(ended(typed("resume", "t")) for _ in range(2))]
    notes = [(run / "files/notes").read_text().split() for run in runs]
    assert notes == [["0"], ["0", "3"], ["0", "3", "6"]]
    assert [point["start"] for point in curve(runs[2])] == [0, 3, 6]
    best = Path(json.loads((runs[2] / "files/last.json").read_text())["best"])
    assert best.samefile(runs[2] / "files/best-0")
    assert [(run / "files").is_symlink() for run in runs] == [False] * 3
    assert [typed("verify", run).returncode for run in runs[1:]] == [0, 0]


@pytest.mark.parametrize("start", [[], ["--", sys.executable]], ids=["script", "command"])
def test_code_may_empty_its_folder_first(typed, write, start):
    source = """
        import os, shutil, sys
        shutil.rmtree(sys.argv[1])
        os.makedirs(sys.argv[1])
        open(sys.argv[1] + "/model", "a").write("x")
    """
    write({"fit.py": source})
    runs = [ended(typed(*start, "fit.py", "{files}")), ended(typed("resume", "fit"))]
    assert [(run / "files/model").read_text() for run in runs] == ["x", "x"]
    assert [typed("verify", run).returncode for run in runs] == [0, 0]


def test_links_in_the_files_lead_to_each_runs_own(typed, write):
    source = """
        import os
        files = os.environ["RUNNER_FILES"]
        if not os.path.exists(f"{files}/last"):
            os.symlink(f"{files}/model", f"{files}/last")
            os.symlink(os.path.relpath(__file__, files), f"{files}/code")
        open(f"{files}/last", "a").write("x")
    """
    write({"fit.py": source})
    runs = [ended(typed("fit.py")), ended(typed("resume", "fit"))]
    assert [(run / "files/last").read_text() for run in runs] == ["x", "xx"]
    assert all((run / "files/code").samefile("fit.py") for run in runs)


def test_a_run_whose_project_has_moved_resumes_there(typed, tmp_path, monkeypatch):
    (old := tmp_path / "old").mkdir()
    Path("trainer.py").rename(old / "trainer.py")
    monkeypatch.chdir(old)
    ended(typed("trainer.py:fit"))
    monkeypatch.chdir(old.rename(tmp_path / "new"))
    assert (ended(typed("resume", "trainer_fit")) / "files/notes").read_text().split() == ["0", "3"]


def test_a_refused_resume_loses_nothing(typed):
    run = ended(typed("app.py"))
    assert typed("resume", run, "nothing=1").returncode == 2
    assert Path(json.loads((run / "files/last.json").read_text())["best"]).exists()
    assert (ended(typed("resume", run)) / "files/notes").read_text().split() == ["0", "3"]


def test_one_run_can_be_resumed_twice_and_neither_sees_the_other(typed):
    first = ended(typed("script.py"))
    runs = [first, *(ended(typed("resume", first)) for _ in range(2))]
    notes = [(run / "files/notes").read_text().split() for run in runs]
    assert notes == [["0"], ["0", "3"], ["0", "3"]]


@pytest.mark.parametrize("start", [[], ["--", sys.executable]], ids=["script", "command"])
def test_resume_adds_words_which_a_further_resume_keeps_and_rerun_drops(typed, write, start):
    source = """
        import os, sys
        print("got", *(open(word).read() if "/" in word else word for word in sys.argv[1:]))
        open(os.environ["RUNNER_FILES"] + "/last", "a").write("x")
    """
    write({"fit.py": source})
    typed(*start, "fit.py", "a")
    assert "got a --resume x\n" in typed("resume", "fit", "--", "--resume", "{files}/last").stderr
    assert "got a --resume xx\n" in typed("resume", "fit").stderr
    assert "got a --from xxx\n" in typed("resume", "fit", "--", "--from", "{files}/last").stderr
    assert "got a\n" in typed("rerun", "fit/latest").stderr


def test_a_changed_setting_leaves_the_added_words_apart(typed, write):
    source = """
        import argparse, sys
        parser = argparse.ArgumentParser()
        for flag in ("--epochs", "--resume"):
            parser.add_argument(flag)
        parser.parse_args()
        print("got", *sys.argv[1:])
    """
    write({"fit.py": source})
    typed("fit.py")
    assert (
        "got --epochs 9 --resume last\n"
        in typed("resume", "fit", "epochs=9", "--", "--resume", "last").stderr
    )
    assert "got --epochs 9\n" in typed("rerun", "fit/latest").stderr


def test_an_app_takes_no_added_words(typed):
    done = typed("resume", ended(typed("app.py")), "--", "--resume")
    assert (done.returncode, "give app/v0001 key=value" in done.stderr) == (2, True)


def test_points_after_the_step_that_it_went_back_to_are_dropped(typed, write):
    source = """
        import sys
        from runner import log_metrics
        for step in [5, 6] if sys.argv[1:] else range(8):
            log_metrics({"loss": step + 10 * len(sys.argv)}, step=step)
        if not sys.argv[1:]:
            log_metrics({"late": 1}, step=7)
            sys.exit(1)
    """
    write({"fit.py": source})
    crashed = Path(typed("fit.py").stdout.strip())
    run = ended(typed("resume", "fit", "--", "again"))
    assert record_in(run)["metrics"] == {"loss": 26}
    assert [point["loss"] for point in curve(run)] == [10, 11, 12, 13, 14, 25, 26]
    assert len(curve(crashed)) == 9


def test_a_resumed_run_that_is_killed_passes_on_no_superseded_point(typed, cli, write):
    source = """
        import pathlib, time
        from runner import log_metrics
        for step in map(int, open("steps").read()):
            log_metrics({"loss": step}, step=step)
        if step == 2:
            pathlib.Path("hanging").touch()
            time.sleep(100)
    """
    write({"fit.py": source, "steps": "012345"})
    typed("fit.py")
    write({"steps": "2"})
    process = cli.start("resume", "fit")
    wait_until(Path("hanging").exists)
    process.kill()
    process.wait()
    write({"steps": "6"})
    assert [point["step"] for point in curve(ended(typed("resume", "fit")))] == [0, 1, 2, 6]


def test_hard_links_stay_links_and_what_was_left_alone_shares_its_bytes(typed, write):
    write({"fit.py": LINKS})
    runs = [ended(typed("fit.py")), *(ended(typed("resume", "fit")) for _ in range(2))]
    inodes = {(run / "files" / name).stat().st_ino for run in runs for name in ("best", "epoch-0")}
    assert len(inodes) == 1
    assert [(run / "files/log").read_text() for run in runs] == ["a", "ab", "abb"]
    assert typed("prune", "--yes").returncode == 0
    assert [run.exists() for run in runs] == [False, False, True]
    assert (typed("verify", runs[2]).returncode, (runs[2] / "files/best").read_text()) == (
        0,
        "first",
    )


def test_a_sweep_resumed_twice_runs_no_job_again_that_had_succeeded(typed, cli, write):
    fails = "{ test ! -e hang || sleep 100; false; }"
    write({"job.sh": f"echo $1 >> ran; test $1 = 2 || test -e go || {fails}"})
    typed("-m", "n=1,2", "--", "sh", "job.sh", "{n}")
    Path("hang").touch()
    process = cli.start("resume", "sweeps/v0001")
    wait_until(lambda: len(Path("ran").read_text().split()) == 3)
    process.terminate()
    process.communicate()
    Path("go").touch()
    assert typed("resume", "sweeps/v0002").returncode == 0
    assert Path("ran").read_text().split() == ["1", "2", "1", "1"]


def test_a_job_that_submitit_requeues_resumes_from_its_files(cli, tmp_path):
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=60"]
    process = cli.start("-m", "app.py", "+x=1", *launcher, env={**os.environ, "HANG_AT": "0"})
    wait_until((tmp_path / "hanging").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    (job,) = (each for each in family if "submitit.core._submit" in each.cmdline())
    for number in (signal.SIGTERM, signal.SIGUSR2):  # as Slurm pre-empts
        job.send_signal(number)
    stdout, stderr = process.communicate(timeout=100)
    assert process.returncode == 0, stderr
    run = Path(stdout.split()[0])
    assert (run / "files/notes").read_text().split() == ["0", "3"]
    assert record_in(run)["resumed_from"] == "app/v0001"
    assert record_in(run.with_name("v0001"))["status"] == "interrupted"
