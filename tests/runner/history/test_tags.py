import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from runner.history.tags import set_tag
from runner.storage.store import pin
from tests.support.records import write_run


@pytest.fixture
def runs(outputs):
    return [write_run(outputs, f"train/v000{number}").path for number in (1, 2, 3)]


def test_a_tag_is_a_link_that_moves_and_can_be_removed(command, outputs, runs):
    assert command("tag", "train/v0001", "prod")[0] == 0
    assert (outputs / "train/prod").readlink() == Path("v0001")
    moved = command("tag", "train/v0002", "prod", "--json")[1]
    assert moved == {"tag": "train/prod", "run": "train/v0002", "before": "train/v0001"}
    command("tag", "train/prod", "v1.2")
    assert [run["tags"] for run in command("ls", "--json")[1]] == [[], ["prod", "v1.2"], []]
    assert "prod,v1.2" in command("ls")[1].splitlines()[2]
    assert "prod, v1.2" in command("show", "train/v0002")[1]

    assert "is on train/v0002" in command("tag", "train/v0001", "prod", "--remove")[2]
    assert command("tag", "--remove", "train/prod")[0] == 0
    assert command("tag", "train/v0002", "v1.2", "--remove")[0] == 0
    assert sorted(outputs.glob("train/*")) == runs


@pytest.mark.parametrize(
    "name",
    [
        *("latest", "Latest", "v0009", "v2", "V0001", "v0007.x"),
        *("../x", "a/b", "..", ".a", "", "a\n"),
    ],
)
def test_a_name_that_could_mean_something_else_is_refused(command, outputs, runs, name):
    assert command("tag", "train/v0001", name)[0] == 2
    assert sorted(outputs.glob("train/*")) == runs


def test_a_tag_replaces_and_removes_nothing_but_a_tag(command, outputs, runs):
    (outputs / "train/notes").write_text("mine")
    (outputs / "train/lost").symlink_to("/nowhere")
    for name in ("notes", "lost"):
        assert "is no tag" in command("tag", "train/v0001", name)[2]
        assert command("tag", "train/v0001", name, "--remove")[0] == 2
    assert command("tag", "train/v0001", "--remove")[0] == 2
    assert len(list(outputs.glob("train/*"))) == 5


def test_a_moving_tag_is_never_missing(outputs, runs):
    set_tag(runs[0], "prod")
    with ThreadPoolExecutor() as pool:
        moving = pool.submit(lambda: [set_tag(runs[n % 2], "prod") for n in range(200)])
        seen = set()
        while not moving.done():
            seen.add((outputs / "train/prod").readlink().name)
    assert (seen <= {"v0001", "v0002"}, len(moving.result())) == (True, 200)


def test_a_path_is_pinned_through_tags_and_latest_but_no_other_link(outputs, runs, tmp_path):
    set_tag(runs[0], "prod")
    (tmp_path / "short").symlink_to(outputs)
    (tmp_path / "v0001").mkdir()
    (tmp_path / "data").symlink_to("v0001")
    assert (
        pin(f"{tmp_path}/short/train/prod/files/*.npz")
        == f"{tmp_path}/short/train/v0001/files/*.npz"
    )
    assert pin(f"{outputs}/train/latest/") == f"{outputs}/train/v0003/"
    for text in (f"{tmp_path}/data/a", "https://host//latest", "a\0b/latest", "x" * 5000, ""):
        assert pin(text) == text


def test_a_run_that_reads_a_tag_records_its_version(command, run_task, texts, outputs):
    run_task("shout", {"data.in": texts})
    command("tag", "shout/v0001", "clean")
    reader = run_task("shout", {"data.in": outputs / "shout/clean/loud"})
    assert reader.inputs["data.in"]["spec"] == [f"{outputs}/shout/v0001/loud"]


def test_tags_and_where_work_on_what_an_earlier_release_stored(command, outputs):
    shutil.copytree(Path(__file__).parents[2] / "stored/format-1", outputs)
    command("tag", "femnist_reader/v0001", "first")
    (found,) = command("ls", "--where", "settings.rounds==1", "--json")[1]
    assert (found["tags"], command("verify", "femnist_reader/first")[0]) == (["first"], 0)
