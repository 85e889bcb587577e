"""Logs of the trainings in tests/trainers, without the paths that were in them."""

import csv
import json
from pathlib import Path

import pytest

from tests.support.logs import FollowedRun, curves_in

REAL = Path(__file__).with_name("real")


@pytest.fixture
def found_in(tmp_path):
    def found(library, *patterns):
        run = FollowedRun(tmp_path / "outputs", f"train/v{len([*tmp_path.glob('*/train/v*')]):04}")
        for file in (file for each in patterns for file in sorted((REAL / library).glob(each))):
            run.write(file.relative_to(REAL / library), file.read_bytes())
            run.poll()
        curves = run.finish()
        assert run.warnings == []
        return curves

    return found


def rows_of(*files):
    return [row for file in files for row in csv.DictReader(file.read_text().splitlines())]


def test_lightnings_events_and_its_tables_across_a_resume_are_the_same_curves(found_in):
    expected = curves_in(rows_of(*sorted(REAL.glob("lightning/*/metrics.csv"))), "step")
    assert len(expected["val/loss"]) == 9
    for patterns in (["events*"], ["*/*.csv"], ["events*", "*/*.csv"]):
        assert found_in("lightning", *patterns) == expected


def test_the_trainers_three_logs_are_its_history_once(found_in):
    history = json.loads((REAL / "transformers/trainer_state.json").read_text())["log_history"]
    expected = curves_in(history, "step")
    assert found_in("transformers", "trainer*", "events*", "all*") == expected
    assert found_in("transformers", "events*")["eval/loss"] == expected["eval_loss"]
    assert found_in("transformers", "all*")["train_loss"] == [(9, history[-1]["train_loss"])]


def test_timms_summary(found_in):
    assert found_in("timm", "*") == curves_in(rows_of(REAL / "timm/summary.csv"), "epoch")
