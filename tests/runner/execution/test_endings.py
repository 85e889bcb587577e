"""What a run keeps and records, however its task ends, and whatever names the task uses."""

import os
import signal
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from runner import Config, Input, Output, Task, log_metrics
from runner.cli import main
from tests.support.watching import record_in


def returning(value):
    return Task("t", lambda settings, run: value, Config)


@pytest.mark.parametrize(
    ("returned", "metrics"),
    [(0.5, {"result": 0.5}), ({"loss": np.array(2.0)}, {"loss": 2}), ({"a": {"b": 1}}, {"a.b": 1})],
)
def test_one_number_is_a_metric(run_task, returned, metrics):
    record = run_task(returning(returned))
    assert (record.status, record.metrics) == ("succeeded", metrics)


@pytest.mark.parametrize("bad", ["nan", "inf", "-inf"])
def test_a_metric_that_is_not_finite_fails_the_run_by_name(run_task, bad):
    record = run_task(returning({"loss": float(bad), "epochs": 3}))
    assert (record.status, record.metrics) == ("failed", {"epochs": 3})
    assert record.error.startswith(f"the metric loss is {bad}")


def test_the_mean_of_a_masked_array_without_values_is_not_zero(run_task):
    losses = np.ma.masked_invalid([np.nan, 3])
    record = run_task(returning({"none": losses[:1].mean(), "one": losses[1:]}))
    assert (record.error.partition(";")[0], record.metrics) == (
        "the metric none is nan",
        {"one": 3},
    )


@pytest.mark.parametrize("ending", [lambda: 1 / 0, lambda: os.kill(os.getpid(), signal.SIGTERM)])
def test_a_checkpoint_survives_apart_from_whole_outputs(run_task, tmp_path, ending):
    def train(settings, run):
        (run.output("model") / "epoch-1").write_text("weights")
        ending()

    task = Task("t", train, Config, outputs={"model": Output("model/")})
    try:
        run_task(task)
    except KeyboardInterrupt as stop:
        assert stop.signal_number == signal.SIGTERM
    run = tmp_path / "outputs/t/v0001"
    assert ((run / "partial/model/epoch-1").read_text(), (run / "model").exists()) == (
        "weights",
        False,
    )
    assert (record_in(run)["partial"], record_in(run)["outputs"]) == ("partial", {})


@pytest.mark.parametrize(("divisor", "folder"), [(1, "model"), (0, "partial/model")])
def test_links_among_the_outputs_still_lead_to_their_targets(run_task, tmp_path, divisor, folder):
    (tmp_path / "data").mkdir()

    def train(settings, run):
        (step := (model := run.output("model")) / "step").mkdir()
        for number in "012345":
            (step / number).write_text(number)
            (model / f"relative{number}").symlink_to(f"step/{number}")
            (model / f"absolute{number}").symlink_to(step / number)
        (model / "best").symlink_to(step)
        (model / "data").symlink_to(os.path.relpath(tmp_path / "data", model))
        (model / "broken").symlink_to("nothing")
        return 1 / divisor

    record = run_task(Task("t", train, Config, outputs={"model": Output("model/")}))
    model = record.path / folder
    for start in ("step/", "relative", "absolute", "best/"):
        assert [(model / f"{start}{number}").read_text() for number in "012345"] == [*"012345"]
    assert (model / "data").resolve() == tmp_path / "data"
    assert (record.status == "succeeded", main(["verify", str(record.path)])) == (divisor, 0)


def test_outputs_that_cannot_be_published_are_kept(run_task, monkeypatch):
    def train(settings, run):
        run.output("model").write_text("weights")
        monkeypatch.setattr(
            "runner.execution.outputs.seal", mock.Mock(side_effect=OSError(5, "EIO"))
        )

    record = run_task(Task("t", train, Config, outputs={"model": Output("model")}))
    assert (record.status, record.partial) == ("failed", "partial")
    assert (record.path / "partial/model").read_text() == "weights"


@pytest.mark.slow
def test_a_killed_runs_checkpoint_is_kept_when_its_scratch_space_is_cleared(tmp_path):
    train = """if True:
        import os, runner
        def train(settings, run):
            (run.output("model") / "epoch-1").write_text("weights")
            os.kill(os.getpid(), 9)
        outputs = {"model": runner.Output("model/")}
        runner.run(runner.Task("t", train, runner.Config, outputs=outputs))
        """
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", train], cwd=tmp_path).returncode == -9
    assert (tmp_path / "outputs/t/v0001/partial/model/epoch-1").read_text() == "weights"
    assert not (tmp_path / "outputs/t/.scratch/v0001").exists()
    assert Input(tmp_path / "outputs/t/v0001").files() == ()


def test_a_program_that_starts_after_the_reader_has_left_is_not_killed_for_it():
    code = """if True:
        import os, stat, subprocess, time
        from runner.processes import outliving_readers
        with outliving_readers():
            while stat.S_ISFIFO(os.fstat(2).st_mode):
                time.sleep(0.01)
            subprocess.run(["sh", "-c", "echo a >&2"], check=True)
        """
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as process:
        process.stderr.close()
        assert process.wait(30) == 0


class Older(Config):
    jobs: str = "all"
    name: str = "mine"
    require: int = 0


def test_a_plugin_keeps_the_names_that_it_already_uses(run_task):
    def write(settings, run):
        for name in ("files", "curves"):
            run.output(name).write_text(f"{settings.jobs} {settings.name}")
        (run.files / "free").touch()
        log_metrics({"loss": 1})

    outputs = {"files": Output("files"), "curves": Output("metrics.jsonl")}
    task = Task("older", write, Older, outputs=outputs)
    record = run_task(task, {"jobs": "few", "require": 3, "runner.require": "loss<2"})
    assert [(record.path / name).read_text() for name in ("files", "metrics.jsonl")] == [
        "few mine"
    ] * 2
    assert (record.name, record.status, record.metrics) == ("older/v0001", "succeeded", {"loss": 1})
    assert (record.curves, record.requirements[0]["met"]) == ("runner.metrics.jsonl", True)
    assert ((record.path / "runner.files/free").exists(), main(["verify", str(record.path)])) == (
        True,
        0,
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["task=shout", "data.in=texts"],
        ["-m", "task=score", "x=1,2"],
        ["-m", "task=shout", "data.in=texts", "suffix=a,b", "hydra/launcher=joblib"],
        ["--", "seq", "99999"],
    ],
)
def test_a_run_finishes_when_nobody_reads_what_it_prints(cli, texts, tmp_path, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = cli.start(*arguments, stdout=writer, stderr=subprocess.STDOUT)
    os.close(writer)
    assert process.wait() == 0
    records = tmp_path.glob("outputs/*/v*/run.json")
    assert {record_in(file.parent)["status"] for file in records} == {"succeeded"}
