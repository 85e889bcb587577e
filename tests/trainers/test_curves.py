"""A run's curves are those that the library itself, or TensorBoard's own reader, gives."""

import csv
import json
import subprocess

from tests.support.logs import curves_in
from tests.support.trainings import ENVIRONMENT, LIGHTNING, TIMM, TRANSFORMERS, Project, printed_in

TENSORBOARDS_READER = """
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

events = EventAccumulator(sys.argv[1], {"scalars": 0}).Reload()
tags = events.Tags()["scalars"]
print(json.dumps({tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in tags}))
"""


def curves_of(run):
    return {name: run.curve(name) for name in run.found}


def by_tensorboard(folder):
    (events,) = {file.parent for file in folder.rglob("*tfevents*")}
    command = [ENVIRONMENT / "bin/python", "-c", TENSORBOARDS_READER, events]
    read = json.loads(subprocess.check_output(command))
    return {tag: list(map(tuple, points)) for tag, points in read.items()}


def by_table(file, step):
    return curves_in(csv.DictReader(file.read_text().splitlines()), step)


def test_lightning_has_the_same_curves_with_each_logger_with_none_and_across_a_kill(tmp_path):
    project = Project(LIGHTNING, tmp_path / "project")
    project.type("runner src/train.py logger=tensorboard")
    project.type("runner src/train.py 'objective=min(val/loss)'")
    project.type("runner observe=false src/train.py logger=csv", killed_at=3)
    project.type("runner resume train ckpt_path=last")

    with_events, bare, _, resumed = runs = project.runs()
    expected = by_tensorboard(with_events.path / "files")
    assert curves_of(with_events) == expected
    assert curves_of(bare) == curves_of(resumed) == expected
    assert len(expected["val/loss"]) == 9
    assert bare.metrics["min(val/loss)"] == bare.metrics["result"] < bare.metrics["val/loss"]
    assert len({printed_in(run).weights for run in (with_events, bare, resumed)}) == 1
    assert [run.warnings for run in runs] == [[]] * 4


def test_two_ranks_of_lightning_give_the_curves_of_its_table_once(tmp_path):
    project = Project(LIGHTNING, tmp_path / "project")
    project.type("runner -- torchrun --nproc_per_node=2 src/train.py trainer=ddp logger=csv")

    (run,) = project.runs()
    assert curves_of(run) == by_table(run.path / "files/csv/version_0/metrics.csv", "step")


def test_the_trainers_history_is_found_once_with_tensorboard_and_across_a_kill(tmp_path):
    project = Project(TRANSFORMERS, tmp_path / "project")
    project.type(f"runner {TRANSFORMERS.words} --report_to tensorboard")
    project.type(f"runner {TRANSFORMERS.words}", killed_at=3)
    project.type("runner resume train")

    whole, killed, resumed = project.runs()
    for run in (whole, resumed):
        history = json.loads((run.path / "files/trainer_state.json").read_text())["log_history"]
        assert (curves_of(run), run.warnings) == (curves_in(history, "step"), [])
    tags = by_tensorboard(whole.path / "files")
    assert whole.curve("eval_loss") == resumed.curve("eval/loss") == tags["eval/loss"]
    assert killed.curve("eval_loss") == tags["eval/loss"][: len(killed.curve("eval_loss"))]
    assert next(iter(whole.metrics)) == "eval_loss"


def test_two_ranks_of_the_trainer_give_its_history_once(tmp_path):
    project = Project(TRANSFORMERS, tmp_path / "project")
    words = f"{TRANSFORMERS.words} --report_to tensorboard"
    project.type(f"runner -- torchrun --nproc_per_node=2 {words}")

    (run,) = project.runs()
    history = json.loads((run.path / "files/trainer_state.json").read_text())["log_history"]
    assert (curves_of(run), run.warnings) == (curves_in(history, "step"), [])
    assert run.curve("eval_loss") == by_tensorboard(run.path / "files")["eval/loss"]


def test_timms_summary_is_found_once_across_a_kill_and_with_two_ranks(tmp_path):
    project = Project(TIMM, tmp_path / "project")
    project.type(f"runner {TIMM.words}")
    project.type(f"runner {TIMM.words}", killed_at=3)
    project.type(f"runner resume train -- {TIMM.resume}")
    project.type(f"runner -- torchrun --nproc_per_node=2 {TIMM.words}")

    whole, _, resumed, ranks = project.runs()
    for run in (whole, ranks):
        assert curves_of(run) == by_table(run.path / "files/vit/summary.csv", "epoch")
        assert len(run.curve("eval_loss")) == 9
    assert curves_of(resumed) == curves_of(whole)


def test_timm_is_ranked_by_the_summary_that_it_writes_where_it_likes(tmp_path):
    project = Project(TIMM, tmp_path / "project")
    project.type("runner 'objective=min(eval_loss)' train.py --lr 0.05")

    (run,) = project.runs()
    expected = by_table(*project.folder.glob("output/train/*/summary.csv"), "epoch")
    assert curves_of(run) == expected
    assert run.metrics["min(eval_loss)"] == min(value for _, value in expected["eval_loss"])
    assert ("lr" in run.metrics, run.settings["lr"]) == (False, 0.05)
