import json

import pytest

from runner import Metric, Refused, runs
from runner.storage.ranking import objective_of
from runner.storage.sweep import Sweep
from tests.support.records import write_pipeline, write_run

PEAKS = """
import sys
from runner import log_metrics

for step, accuracy in enumerate({"early": [0.1, 0.9, 0.2], "late": [0.1, 0.5, 0.6]}[sys.argv[2]]):
    log_metrics({"accuracy": accuracy}, step)
"""


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ("max(top1)", ("max(top1)", "higher", "top1")),
        ("min(val/loss:0)", ("min(val/loss:0)", "lower", "val/loss:0")),
        ("min:max(mAP(B))", ("max(mAP(B))", "lower", "mAP(B)")),
        ("max:top1", ("top1", "higher", "top1")),
    ],
)
def test_an_objective_says_which_way_is_better(asked, meant):
    objective = objective_of(asked, {})
    assert (objective.metric, objective.better, objective.curve) == meant


def test_the_curve_of_a_plugin_must_be_declared():
    assert objective_of("max(top1)", {"top1": Metric("")}).curve == "top1"
    with pytest.raises(Refused, match="no metric"):
        objective_of("max(top5)", {"top1": Metric("")})


def test_runs_sort_by_their_best_value_whether_or_not_their_records_state_it(tmp_path):
    logged = [{"acc": 0.7}, {"acc": float("nan")}, {"acc": 0.1}]
    write_run(tmp_path, "t/v0001", logged=logged, metrics={"acc": 0.1})
    write_run(tmp_path, "t/v0002", metrics={"acc": 0.2}, extremes={"acc": (0.15, 0.9)})
    write_run(tmp_path, "t/v0003", metrics={"acc": 0.5}, extremes={})
    write_run(tmp_path, "t/v0004", logged=[{"acc": 0.8}, {"acc": 0}], ended=None, status="running")
    flow = write_pipeline(tmp_path, "flow/v0001", {"fit": ["t/v0001"]})

    def order(sort):
        return [int(run.name[-1]) for run in runs("t", sort=sort, outputs=tmp_path)]

    assert (order("-max(acc)"), order("min(acc)")) == ([2, 4, 1, 3], [4, 1, 2, 3])
    assert flow.metric("max(fit.acc)") == 0.7


def test_a_sweep_and_a_gate_judge_the_best_epoch(typed, write, tmp_path):
    write({"fit.py": PEAKS})
    keys = "objective=max(accuracy)", "require=max(accuracy)>0.55"
    assert typed("-m", *keys, "fit.py", "--peak", "late,early").returncode == 0

    verdict = Sweep.load(tmp_path / "outputs/sweeps/v0001").verdict
    assert "peak=early, with max(accuracy) 0.9" in verdict.text
    listed = json.loads(typed("ls", "fit", "--sort=-max(accuracy)", "--json").stdout)
    assert [run["metrics"]["accuracy"] for run in listed] == [0.2, 0.6]
    gate = typed(
        "require=max(accuracy)>=baseline", "baseline=fit/v0002", "fit.py", "--peak", "late"
    )
    assert "the value is 0.6 and the bound is 0.9" in gate.stderr
