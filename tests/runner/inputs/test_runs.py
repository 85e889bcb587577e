"""An earlier run as an input."""

import json
import shutil
from pathlib import Path

import pytest

from runner import Input, Refused
from tests.support.watching import loud

pytestmark = pytest.mark.slow


@pytest.fixture
def earlier(run_task, texts):
    return run_task("shout", {"data.in": texts}).path


@pytest.mark.parametrize("change", ["is missing", "has changed"])
def test_a_run_that_is_no_longer_whole_is_refused(run_task, earlier, change):
    (earlier / "loud/001.txt").unlink()
    if change == "has changed":
        (earlier / "loud/001.txt").write_text("other")
    with pytest.raises(Refused, match=rf"001.txt {change}"):
        run_task("shout", {"data.in": earlier / "loud"})
    assert run_task("shout", {"data.in": earlier, "allow_partial": True}).status == "succeeded"


def test_the_folder_of_all_a_tasks_runs_is_refused(run_task, earlier):
    with pytest.raises(Refused, match="shout/latest"):
        run_task("shout", {"data.in": earlier.parent})


def test_each_job_of_a_sweep_reads_the_same_latest(cli, earlier):
    done = cli("-m", "task=shout", "data.in=outputs/shout/latest/loud", "suffix=a,b")
    assert [loud(run)[0] for run in done.stdout.split()[:2]] == ["ONEa", "ONEb"]


def test_latest_is_the_newest_run_after_a_copy_that_followed_links(cli, earlier, tmp_path):
    shutil.copytree(tmp_path / "outputs", tmp_path / "copy")
    newest = cli("task=shout", "data.in=texts", "suffix=!", "outputs=copy").stdout.strip()
    shown = json.loads(cli("show", "shout/latest", "--outputs", "copy", "--json").stdout)
    assert Path(shown["path"]) == Path(newest)
    assert loud(cli("task=shout", "data.in=copy/shout/latest/loud").stdout.strip())[0] == "ONE!"


def edit_record(run, **fields):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | fields))


def test_curves_a_diff_and_partial_outputs_are_not_among_a_runs_files(earlier):
    outputs = [file.name for file in Input(earlier).files()]
    (earlier / "partial").mkdir()
    for name in ("metrics.jsonl", "code.diff", "partial/model.npz"):
        (earlier / name).touch()
    assert len(Input(earlier).files()) == len(outputs) + 3  # a task may have outputs so named
    code = {"commit": None, "branch": None, "dirty": True, "diff": "code.diff", "checksum": None}
    edit_record(earlier, curves="metrics.jsonl", partial="partial", code=code)
    assert [file.name for file in Input(earlier).files()] == outputs


def test_a_pipelines_steps_are_read_in_their_own_runs(run_task, earlier):
    flow = run_task("score").path
    (flow / "steps").mkdir()
    (flow / "steps/first").symlink_to("../../../shout/v0001")
    step = {"run": "shout/v0001", "status": "succeeded", "reused": False, "needs": [], "seconds": 1}
    edit_record(flow, steps={"first": step})
    whole = Input(flow)
    assert {file.name: file.path for file in whole.files()}["steps/first/names.txt"] == (
        earlier / "names.txt"
    )
    assert ([run.name for run in whole.runs], whole.damage) == (["score/v0001", "shout/v0001"], [])
    (earlier / "names.txt").unlink()
    assert Input(flow).damage == [f"{earlier}/names.txt is missing"]
    shutil.rmtree(earlier)
    assert Input(flow).damage == [f"the run of the step {flow}/steps/first is missing"]
