"""A unit can be started twice in a run, when its worker or node is given up for lost."""

import pickle
from dataclasses import replace

import pytest

from runner.storage.directory import scratch_of
from runner.storage.journal import commit, folder_of
from runner.units.keys import UnitKeys
from runner.units.work import Unit, run_unit


@pytest.fixture
def call(tmp_path):
    from toy_tasks.units import square

    run = tmp_path / "t/v0001"
    for folder in (run / ".units", tmp_path / "t/.index", scratch_of(run)):
        folder.mkdir(parents=True)
    return UnitKeys(square, {}, "cpu", run, observe=False).call


def test_a_finished_unit_is_not_computed_again(call):
    first = run_unit(call, Unit("key", pickle.dumps(3)))
    assert first.value["root"] == 3
    assert (
        run_unit(replace(call, arguments={"would": "raise"}), Unit("key", pickle.dumps(3))) == first
    )


def test_a_late_attempt_leaves_the_first_one_s_files_in_place(call):
    first = run_unit(call, Unit("key", pickle.dumps(3)))
    (draft := scratch_of(call.run) / "late").mkdir()
    (draft / "square.txt").write_text("late")
    assert commit(call.run, "key", draft, first) == first
    assert (folder_of(call.run, "key") / "square.txt").read_text() == "9"


def test_files_without_a_journal_entry_are_replaced(call):
    (folder := folder_of(call.run, "key")).mkdir()
    (folder / "stale.txt").touch()
    run_unit(call, Unit("key", pickle.dumps(3)))
    assert [file.name for file in folder.iterdir()] == ["square.txt"]
