"""A gate passes only on what a run ended with, and a sweep says what its verdict rests on."""

import json
import math
import os
import signal
import subprocess
from pathlib import Path

import pytest

from runner import Config, Task, log_metrics
from tests.support.watching import record_in, wait_until


def logging(*lines, returned=None):
    def log(settings, run):
        for line in lines:
            if isinstance(line, dict):
                log_metrics(line)
            else:
                with Path(os.environ["RUNNER_METRICS"]).open("a") as file:
                    file.write(line)
        return returned

    return Task("t", log, Config)


@pytest.mark.parametrize(
    ("last", "returned"),
    [
        *((f'{{"v": {{"acc": {text}}}}}\n', None) for text in ("-nan", "inf", "null", ".5", "")),
        ("{'v.acc': 0.1}\n", None),
        ('{"v.acc": 0.', None),
        ({"v": None}, None),
        ({"v.acc": "0.1"}, None),
        ({}, {"v": {"acc": "0.1"}}),
        ({}, {"v": [0.1, 0.2]}),
    ],
)
def test_a_last_value_that_cannot_be_read_never_gives_way(run_task, last, returned):
    task = logging({"v.acc": 0.99, "n": 1, "phase": "train"}, last, returned=returned)
    record = run_task(task, {"require": "v.acc>0.9"})
    assert (record.status, record.metrics) == ("failed", {"n": 1})
    assert "phase" not in " ".join(record.warnings)


@pytest.mark.parametrize(
    ("settings", "returned", "status"),
    [
        ({}, {"f1": 1}, "succeeded"),
        ({"objective": "max:acc"}, None, "succeeded"),
        ({}, None, "failed"),
        ({"objective": "min:norm"}, {"f1": 1}, "failed"),
        ({"require": "norm>0"}, {"f1": 1}, "failed"),
    ],
)
def test_a_side_metric_that_is_not_finite_is_a_warning(run_task, settings, returned, status):
    record = run_task(logging({"acc": 1, "norm": math.inf}, returned=returned), settings)
    assert (record.status, "norm" in record.metrics) == (status, False)
    assert "the metric norm is" in (record.error or record.warnings[0])


def test_an_interrupted_sweep_says_how_many_points_ended(cli, tmp_path):
    process = cli.start("-m", "task=score", "x=1,2,4,5", "seed=0,1", "hang_at=4")
    wait_until((tmp_path / "outputs/score/v0005/hanging").exists)
    process.send_signal(signal.SIGTERM)
    assert "Best of the 2 of 4 points that ended: x=2" in process.communicate()[1]


def test_a_sweep_without_its_objective_fails(typed):
    done = typed("-m", "x=1,2", "objective=max:acc", "--", "true", "{x}")
    assert (done.returncode, 'no point measured acc. Return {"acc"' in done.stderr) == (1, True)


def test_a_metric_with_a_settings_name_is_told_apart(typed):
    log = "echo '{\"lr\": 0}' > $RUNNER_METRICS # {lr}"
    sweep = typed("-m", "lr=0.1,0.01", "--", "sh", "-c", log).stdout.split()[-1]
    assert Path(sweep, "summary.csv").read_text().startswith("settings.lr,lr,")
    assert "write settings.lr" in typed("ls", "--where", "lr>0.05").stderr
    done = typed("ls", "--where", "settings.lr>0.05", "--json")
    assert (len(json.loads(done.stdout)), done.stderr) == (1, "")


@pytest.mark.parametrize(
    ("script", "status", "rest"),
    [
        ("echo a b | {{ {sweep}; cat; }}", 0, "a b\n"),
        ("echo a b > in; {{ {sweep} ; cat; }} < in", 0, "a b\n"),
        ("{{ until [ -e started ]; do sleep 0.1; done; echo a b; }} | {sweep}", 1, ""),
    ],
)
def test_every_job_gets_the_input_or_the_sweep_fails(typed, script, status, rest):
    sweep = "runner -m x=1,2 -- sh -c 'touch started; cat > got{x}' > /dev/null"
    done = subprocess.run(script.format(sweep=sweep), shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, rest), done.stderr
    assert [Path(f"got{x}").read_text() for x in (1, 2)] == ["a b\n", "" if status else "a b\n"]


def test_a_pipeline_exits_as_its_signal_says(cli, write, tmp_path):
    write({"flow.yaml": "steps: {a: {command: \"sh -c 'touch on; sleep 60'\"}}"})
    process = cli.start("flow.yaml")
    wait_until((tmp_path / "on").exists)
    process.terminate()
    assert process.wait() == 143
    assert record_in(tmp_path / "outputs/flow/v0001")["error"] == "stopped by SIGTERM"


def test_closed_streams_stop_nothing(typed):
    script = "runner -- echo a >&- <&- && runner ls >&- && runner -- echo b 2>&-"
    done = subprocess.run(script, shell=True, capture_output=True, text=True)
    assert (done.returncode, record_in(done.stdout)["status"]) == (0, "succeeded"), done.stderr


@pytest.mark.parametrize(
    ("odd", "requirement", "status"),
    [
        (math.inf, "max(x)<10", "failed"),
        (math.nan, "max(x)<10", "failed"),
        (math.nan, "min(x)>=0", "failed"),
        (-math.inf, "max(x)<10", "succeeded"),
        (math.nan, "min(x)<2", "succeeded"),
    ],
)
def test_a_bound_on_every_point_is_missed_by_one_that_blew_up(run_task, odd, requirement, status):
    record = run_task(logging({"x": 1}, {"x": odd}, {"x": 1}), {"require": requirement})
    assert (record.status, record.requirements[0]["met"]) == (status, status == "succeeded")


def test_a_gate_that_only_the_resumed_run_measured_says_so(typed, write):
    write({"t.sh": """echo "{\\"$NAME\\": 1}" >> "$RUNNER_METRICS" """})
    typed("--", "env", "NAME=acc", "sh", "t.sh")
    write({"t.sh": """echo '{"loss": 1}' >> "$RUNNER_METRICS" """})
    done = typed("resume", *Path("outputs").glob("*/v0001"), "require=[acc>0,loss>0]")
    assert ["required acc is" in done.stderr, "required loss" in done.stderr] == [True, False]


def test_a_condition_that_a_pipeline_would_ignore_is_named(typed, write):
    steps = "steps: {s: {command: 'true'}}\n"
    write({"a.yaml": steps + "require: {s.acc: '>=0.9'}", "b.yaml": steps + "requires: s.acc>=1"})
    assert "require can't be a mapping" in typed("a.yaml").stderr
    assert "nothing uses the key requires" in typed("b.yaml").stderr


def test_a_sweep_ends_in_an_ascii_locale_and_in_each_rank_with_a_warning(cli):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    rank = {"RANK": "0", "WORLD_SIZE": "2"}
    done = cli("-m", "task=score", "x=1,2", env=os.environ | locale | rank)
    assert (done.returncode, "each rank makes a sweep" in done.stderr) == (0, True)
    done = cli("-m", "task=score", "x=1,2", "join=0", env=os.environ | rank)
    assert (done.returncode, "each rank makes a sweep" in done.stderr) == (0, False)
