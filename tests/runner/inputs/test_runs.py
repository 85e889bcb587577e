"""An earlier run as an input."""

import json
import shutil
from pathlib import Path

import pytest

from runner import Refused
from tests.runner.watching import loud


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
