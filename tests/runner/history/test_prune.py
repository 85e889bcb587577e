import json
import shutil
import subprocess

import pytest

from tests.runner.watching import record_in


def left(folder):
    return sorted(int(run.name[1:]) for run in folder.glob("v*"))


def rewrite(record, **fields):
    (record.path / "run.json").write_text(json.dumps(record_in(record.path) | fields))


@pytest.fixture
def scores(run_task):
    """Five runs: the first is old, the second and the last failed, and the fourth is `latest`."""
    records = [run_task("score", {"x": x, "fail_at": 2}) for x in (1, 2, 1, 1, 2)]
    rewrite(records[0], started="2020-01-01T00:00:00Z")
    return records


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ([], [4]),
        (["--keep", "3"], [3, 4, 5]),
        (["--status", "failed"], [1, 3, 4]),
        (["--older-than", "30d"], [2, 3, 4, 5]),
        (["score", "--status", "failed", "--keep", "1"], [1, 3, 4, 5]),
        (["--dry-run"], [1, 2, 3, 4, 5]),
    ],
)
def test_prune_deletes_what_is_selected_and_never_latest(cli, scores, selection, expected):
    assert cli("prune", "--yes", *selection).returncode == 0
    assert left(scores[0].path.parent) == expected


@pytest.mark.parametrize(("answer", "count"), [("", 5), ("n\n", 5), ("Y\n", 1)])
def test_prune_asks_first(cli, scores, answer, count):
    listed, asked = cli.start("prune", stdin=subprocess.PIPE).communicate(answer)
    assert ("score/v0001" in listed, "Delete 4 runs" in asked) == (True, True)
    assert len(left(scores[0].path.parent)) == count


def test_a_live_run_and_the_run_that_it_reads_are_spared(cli, scores, run_task):
    rewrite(run_task("shout", {"data.in": scores[2].path}), status="running")
    cli("prune", "--yes")
    assert (left(cli.cwd / "outputs/score"), left(cli.cwd / "outputs/shout")) == ([3, 4], [1])


def test_a_deleted_version_is_never_claimed_again(cli, scores, run_task):
    cli("prune", "--yes")
    assert run_task("score").path.name == "v0006"


def test_shared_bytes_are_not_counted_and_stay_whole_and_reusable(cli, run_task, texts):
    (texts / "1.txt").write_text("a" * 2_000_000)
    for suffix in "abb":
        run_task("shout", {"data.in": texts, "suffix": suffix})

    def used():
        return 1024 * int(subprocess.check_output(["du", "-sk", cli.cwd / "outputs"]).split()[0])

    before = used()
    promised = json.loads(cli("prune", "--yes", "--json").stdout)["bytes"]
    assert promised == pytest.approx(before - used(), rel=0.02)
    assert promised < 3_000_000
    assert cli("verify", "shout/v0003").returncode == 0
    assert run_task("shout", {"data.in": texts, "suffix": "b"}).units["reused"] == 3


def test_no_link_is_followed_out_of_the_outputs_folder(cli, scores, tmp_path):
    outside = shutil.copytree(scores[0].path.parent, tmp_path / "outside", symlinks=True)
    (tmp_path / "outputs/linked").symlink_to(outside)
    (tmp_path / "outputs/score/v0009").symlink_to(outside / "v0001")
    (scores[0].path / "link").symlink_to(outside)
    before = sorted(outside.rglob("*"))
    assert cli("prune", "--yes").returncode == 0
    assert (sorted(outside.rglob("*")), scores[0].path.exists()) == (before, False)
