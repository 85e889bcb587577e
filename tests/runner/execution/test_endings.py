"""What a run keeps and records, however its task ends, and whatever names the task uses."""

import os
import signal
import subprocess

import numpy as np
import pytest

from runner import Config, Output, Task, log_metrics
from runner.cli import main
from tests.runner.watching import record_in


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
    [["task=shout", "data.in=texts"], ["-m", "task=score", "x=1,2"], ["--", "seq", "99999"]],
)
def test_a_run_finishes_when_nobody_reads_what_it_prints(cli, texts, tmp_path, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = cli.start(*arguments, stdout=writer, stderr=subprocess.STDOUT)
    os.close(writer)
    assert process.wait() == 0
    records = tmp_path.glob("outputs/*/v*/run.json")
    assert {record_in(file.parent)["status"] for file in records} == {"succeeded"}
