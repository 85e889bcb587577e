"""What earlier releases stored must open, whole. `stored/format-N` is never edited."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from runner import Record
from runner_tasks.femnist_reader import Femnist

RUNS = ["femnist_reader/v0001", "femnist_reader/v0002", "wds_resize/v0001"]


@pytest.fixture
def outputs(tmp_path):
    return shutil.copytree(Path(__file__).with_name("stored") / "format-1", tmp_path / "outputs")


def test_its_runs_are_listed_verified_and_reported(cli, outputs):
    listed = json.loads(cli("ls", "--json").stdout)
    assert sorted(Record.load(run["path"]).name for run in listed) == RUNS
    assert {run["status"] for run in listed} == {"succeeded"}
    assert [cli("verify", run).returncode for run in RUNS] == [0, 0, 0]
    page = Path(cli("report", "wds_resize/latest").stdout.strip()).read_text()
    assert ("data:image/jpeg" in page, "empty file" in page) == (True, True)


def test_its_sweep_opens(cli, outputs):
    sweep = json.loads(cli("show", "sweeps/v0001", "--json").stdout)
    assert [point["values"] for point in sweep["points"]] == [{"rounds": 1}, {"rounds": 2}]
    assert [job["run"] for job in sweep["jobs"]] == RUNS[:2]
    assert "train_samples" in Path(cli("report", "sweeps/v0001").stdout.strip()).read_text()


def test_its_converted_femnist_reads_as_the_json_did(outputs):
    # Sample n of the source had the label n, and every pixel at n / 255.
    samples = list(Femnist(outputs / "femnist_reader/v0001").train(0, 1, 1, False)())
    assert [label for _, label in samples] == [0, 1, 2]
    assert [set((pixels * 255).round()) for pixels, _ in samples] == [{0}, {1}, {2}]


def test_its_shards_are_an_input_and_its_config_runs_again(cli, outputs):
    again = Record.load(
        cli("rerun", "wds_resize/v0001", f"data.in={outputs}/wds_resize/v0001").stdout.strip()
    )
    assert (again.settings["image.size"], again.inputs["data.in"]["runs"][0]["run"]) == (
        16,
        RUNS[2],
    )
    with tarfile.open(again.path / "shards/00000.tar") as shard:
        assert sorted(shard.getnames()) == ["red.jpg", "red.json"]
