"""What earlier releases stored must open, whole. `stored/format-N` is never edited."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import runner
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


# The project's app logs lr / (epoch + 1) for four epochs, and returns 1 - lr.
PROJECT_RUNS = {
    "train/v0006": {"accuracy": 0.6, "loss": 0.1},
    "train/v0005": {"accuracy": 0.8, "loss": 0.05},
    "count/v0002": {"bytes": 1},
    "train/v0004": {"accuracy": 0.875, "loss": 0.03125},
    "flow/v0001": {"fit.accuracy": 0.875, "fit.loss": 0.03125, "count.bytes": 1},
    "train/v0003": {"accuracy": 0.5, "loss": 0.125},
    "train/v0002": {"loss": 0.25},
    "count/v0001": {"bytes": 1},
    "train/v0001": {"accuracy": 0.75, "loss": 0.0625},
}


@pytest.fixture
def project(tmp_path):
    stored = Path(__file__).with_name("stored") / "format-1-project"
    return shutil.copytree(stored, tmp_path, symlinks=True, dirs_exist_ok=True) / "outputs"


def test_a_projects_runs_are_found_with_their_curves_tag_and_ids(project, tmp_path):
    runs = runner.runs(outputs=project)
    assert [(run.name, run.metrics) for run in runs] == list(PROJECT_RUNS.items())
    assert [run.name for run in runner.runs(where="tag==prod", outputs=project)] == ["train/v0001"]
    by_name = {run.name: run for run in runs}
    assert by_name["train/v0003"].curve("loss") == [(n, 0.5 / (n + 1)) for n in range(4)]
    assert by_name["flow/v0001"].curve("fit.loss") == [(n, 0.125 / (n + 1)) for n in range(4)]
    copy = shutil.copytree(project / "train/v0001", tmp_path / "elsewhere/train/v0042")
    assert Record.load(copy).id == by_name["train/v0001"].id
    assert len({run.id for run in runs}) == len(runs)


def test_a_projects_runs_are_shown_verified_and_reported(cli, project):
    for name in ("train/prod", "train/v0003", "count/v0001", "flow/latest"):
        assert [cli(verb, name).returncode for verb in ("show", "verify", "report")] == [0, 0, 0]
    assert "Best: lr=0.2" in cli("show", "sweeps/latest").stdout


def test_a_projects_runs_are_run_again_and_resumed(cli, project):
    resumed = Record.load(cli("resume", "train/v0002").stdout.strip())
    assert resumed.curve("loss") == [(n, 0.5 / (n + 1)) for n in range(4)]
    assert Record.load(cli("rerun", "train/prod").stdout.strip()).metrics["accuracy"] == 0.75
    flow = Record.load(cli("rerun", "flow/v0001").stdout.strip())
    assert flow.metrics == PROJECT_RUNS["flow/v0001"]


def test_prune_spares_what_a_projects_tag_and_pipeline_need(cli, project):
    chosen = json.loads(cli("prune", "--dry-run", "--json").stdout)["runs"]
    assert chosen == ["train/v0005", "train/v0003", "train/v0002", "count/v0001"]


def test_the_first_format_of_a_remote_is_listed_and_pulled(cli, tmp_path):
    remote = Path(__file__).with_name("stored") / "remote-1"
    listed = json.loads(cli("ls", "train", "--sort=loss", "--json", "--remote", remote).stdout)
    assert [run["metrics"]["loss"] for run in listed] == [0.125, 0.25, 0.5]
    cli("name=train", "--", "true")
    assert cli("pull", remote).returncode == 0
    prod = Record.load(tmp_path / "outputs/train/prod")
    assert (prod.name, prod.note) == ("train/v0004", "the best so far")
    assert (prod.path / "files/last").read_text() == "0.125\n"
    assert (tmp_path / "outputs/flow/latest/steps/fit").resolve() == prod.path
    assert cli("verify", "flow/latest").returncode == 0
    sweep = json.loads(cli("show", "sweeps/latest", "--json").stdout)
    assert [job["run"] for job in sweep["jobs"]] == ["train/v0002", "train/v0003"]
