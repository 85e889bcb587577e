import csv
import json
import os
import signal
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.watching import alive, all_text, record_in, wait_until

JOBLIB = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]


def results(done):
    """The runs, `sweep.json` and the rows of `summary.csv` of a command."""
    *runs, sweep = map(Path, done.stdout.splitlines())
    with (sweep / "summary.csv").open(newline="") as table:
        return runs, json.loads((sweep / "sweep.json").read_text()), list(csv.DictReader(table))


def test_a_sweep_names_its_best_point(cli, tmp_path):
    done = cli("task=score", "x=2,3,5", "-m", "y=0,1")
    runs, sweep, rows = results(done)
    assert (done.returncode, len(set(runs)), sweep["keys"]) == (0, 6, ["x", "y"])
    assert [float(row["score"]) for row in rows] == [9, 10, 10, 11, 6, 7]
    assert [(row["x"], row["y"]) for row in rows if row["best"] == "true"] == [("3", "1")]
    assert "*  3  1  11" in done.stderr
    assert record_in(runs[0])["sweep"] == "sweeps/v0001"
    files = sorted(file.name for file in (tmp_path / "outputs/sweeps/latest").iterdir())
    assert files == [".trace.jsonl", "code", "report.html", "summary.csv", "sweep.json"]


def test_objective_picks_another_metric(cli):
    assert "Best: x=2," in cli("-m", "task=score", "x=2,3", "objective=cost").stderr


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("workers=1,0", "workers=0: workers can't be 0"),
        ("objective=scor", "did you mean score?"),
        ("repeat=1,2", "one value"),
        ("x=range(99999999)", "10,000 jobs"),
        ("x=interval(0,1)", "optuna"),
    ],
)
def test_every_job_is_checked_before_the_first_starts(cli, tmp_path, argument, words):
    done = cli("-m", "task=score", argument)
    assert (done.returncode, words in done.stderr) == (2, True)
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize("launcher", [[], JOBLIB])
def test_failed_jobs_hide_neither_each_other_nor_the_rest(cli, launcher):
    done = cli("-m", "task=score", "x=1,2", "y=0,1", "fail_at=1", *launcher)
    runs, sweep, rows = results(done)
    assert (done.returncode, sweep["status"], len(set(runs))) == (1, "failed", 4)
    assert [row["runs_failed"] for row in rows] == ["1", "1", "0", "0"]
    assert done.stderr.count("failed: x=1") == 2
    assert ("side by side" in done.stderr) == bool(launcher)


def test_repeats_are_interleaved_and_noise_names_no_winner(cli):
    done = cli("-m", "task=score", "x=2,3", "repeat=3", "noise=[0,0,2,0.5,0.25,1]")
    runs, sweep, rows = results(done)
    assert [record_in(run)["settings"]["x"] for run in runs] == [2, 3, 2, 3, 2, 3]
    assert [rows[0][f"score{part}"] for part in ("", "_low", "_high")] == ["9.25", "9.0", "11.0"]
    assert (sweep["verdict"]["best"], sweep["verdict"]["tied"]) == (None, [0, 1])


@pytest.mark.parametrize(
    ("swept", "computed"), [("unused=1,2", [3, 0]), ("workers=1,2", [3, 3]), ("repeat=2", [3, 3])]
)
def test_only_a_timed_sweep_reuses_nothing(cli, texts, swept, computed):
    runs, _, _ = results(cli("-m", "task=shout", "data.in=texts", swept))
    assert [record_in(run)["units"]["computed"] for run in runs] == computed


@pytest.mark.parametrize(
    ("number", "launcher"), [(signal.SIGINT, []), (signal.SIGTERM, []), (signal.SIGINT, JOBLIB)]
)
def test_an_interrupted_sweep_still_gets_its_summary(cli, tmp_path, number, launcher):
    arguments = ["-m", "task=score", "x=1,2", "hang_at=2", *launcher]
    process = cli.start(*arguments, start_new_session=True)
    runs = tmp_path / "outputs/score"
    wait_until(lambda: list(runs.glob("*/hanging")) and (runs / "latest").exists())
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, number)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number
    sweep = json.loads((tmp_path / "outputs/sweeps/v0001/sweep.json").read_text())
    statuses = [sweep["status"], *(job["status"] for job in sweep["jobs"])]
    assert statuses == ["interrupted", "succeeded", "interrupted"]
    wait_until(lambda: not alive(children), 10)


def test_a_killed_sweep_still_shows_what_it_did(cli, tmp_path):
    process = cli.start("-m", "task=score", "x=1,2", "hang_at=2", "headers.Key=hunter2")
    wait_until((tmp_path / "outputs/score/v0002/hanging").exists)
    process.kill()
    process.wait()
    shown = json.loads(cli("show", "sweeps/v0001", "--json").stdout)
    assert (shown["status"], shown["points"][0]["metrics"]["score"]["median"]) == ("interrupted", 6)
    assert "hunter2" not in all_text(tmp_path / "outputs")


def test_swept_credentials_are_masked_and_stay_apart(cli, tmp_path):
    done = cli("-m", "task=score", "headers.Key=hunter2a,hunter2b")
    assert [row["headers.Key"] for row in results(done)[2]] == ["***", "***"]
    assert "hunter2" not in done.stderr + all_text(tmp_path / "outputs")


def test_no_cell_becomes_a_formula(cli):
    rows = results(cli("-m", "task=score", "note==1+1,@a,-b,plain", "x=choice(-1)"))[2]
    assert [row["note"] for row in rows] == ["'=1+1", "'@a", "'-b", "plain"]
    assert rows[0]["x"] == "-1"


def test_optuna_climbs_the_objective_and_survives_a_failure(cli, tmp_path):
    optuna = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1"]
    done = cli("-m", "task=score", "x=choice(1,3,4,9)", "fail_at=9", *optuna)
    found = yaml.safe_load(
        (tmp_path / "outputs/sweeps/v0001/optimization_results.yaml").read_text()
    )
    assert (found["best_params"], found["best_value"]) == ({"x": 3}, 10)
    assert (done.returncode, "Best: x=3," in done.stderr) == (1, True)


def test_optuna_takes_intervals_and_a_typed_direction(cli, tmp_path):
    optuna = [
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=4",
        "hydra.sweeper.direction=minimize",
    ]
    done = cli("-m", "task=score", "x=interval(3.5,9)", *optuna)
    _, _, rows = results(done)
    best = max(float(row["x"]) for row in rows)
    found = yaml.safe_load(
        (tmp_path / "outputs/sweeps/v0001/optimization_results.yaml").read_text()
    )
    assert (done.returncode, len(rows), found["best_params"]["x"]) == (0, 4, best)
    assert [float(row["x"]) for row in rows if row["best"] == "true"] == [best]


def test_a_sweep_preset_needs_no_flag_and_its_values_can_be_overridden(cli, tmp_path):
    (tmp_path / "conf/sweep").mkdir(parents=True)
    (tmp_path / "conf/sweep/mine.yaml").write_text(
        "# @package _global_\ndefaults: [{override /task: score}]\n"
        "hydra: {sweeper: {params: {x: '1,2', y: '0,1,2'}}}"
    )
    rows = results(cli("--config-dir", "conf", "sweep=mine", "y=5,6"))[2]
    assert [row["x"] + row["y"] for row in rows] == ["15", "16", "25", "26"]


def test_joblibs_jobs_end_with_a_killed_sweep(cli, tmp_path):
    process = cli.start("-m", "task=score", "hang_at=1", "y=1,2,3", *JOBLIB)
    wait_until(lambda: len(list(tmp_path.glob("outputs/score/v*/hanging"))) == 2)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_until(lambda: not alive(family), 30)
    runs = tmp_path.glob("outputs/score/v*")
    assert [record_in(run)["status"] for run in runs] == ["interrupted"] * 2


def test_hydras_own_values_resolve_in_each_job(typed, tmp_path):
    done = typed("-m", "task=score", "x=1,2", "y=${hydra:job.num}", "note=${hydra:runtime.cwd}")
    runs, _, rows = results(done)
    assert [float(row["score"]) for row in rows] == [6, 10]
    assert str(tmp_path) in (runs[0] / "curve.jsonl").read_text()


def test_hydras_own_values_are_stored_as_they_were(typed, tmp_path, monkeypatch):
    typed("-m", "task=score", "x=1,2", "y=${hydra:job.num}", "note=${hydra:runtime.cwd}/${x}")
    monkeypatch.chdir("outputs")
    run = Path(typed("rerun", "score/v0002", "x=3", "--outputs", ".").stdout.strip())
    assert record_in(run)["metrics"]["score"] == 11
    assert f'"{tmp_path}/3"' in (run / "curve.jsonl").read_text()


def test_hydras_output_folder_is_refused_where_it_would_be_none(typed):
    done = typed("task=score", "note=${hydra:runtime.output_dir}/x")
    assert (done.returncode, "write to run.files" in done.stderr) == (2, True)


def test_checking_lists_each_distinct_input_once(typed, texts, monkeypatch):
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path=".": listed.append(str(path)) or scandir(path))
    # The first 300 points are sound, and the next ends the sweep before any job.
    done = typed("-m", "task=shout", "data.in=texts", "workers=1,0", "unused=range(300)")
    assert (done.returncode, listed.count(str(texts))) == (2, 1)


def test_latest_means_one_run_for_the_whole_sweep_wherever_it_is_written(typed, texts, write):
    typed("task=shout", "data.in=texts")
    write({"conf/again/a.yaml": "# @package _global_\ndata: {in: outputs/shout/latest/loud}"})
    runs, _, _ = results(typed("-m", "-cd", "conf", "task=shout", "+again=a", "suffix=a,b"))
    read = [record_in(run)["inputs"]["data.in"]["runs"][0]["run"] for run in runs]
    assert read == ["shout/v0001"] * 2
