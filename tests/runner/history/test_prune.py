import io
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from runner.history.prune import Selection, choose, delete
from runner.storage.directory import claim_version, prune_lock
from runner.storage.liveness import keep_alive
from runner.storage.record import now, write_record
from runner.storage.sweep import Sweep
from runner.storage.working_folder import remove_abandoned
from tests.support.records import write_pipeline, write_run
from tests.support.watching import wait_until


def left(folder):
    return sorted(int(run.name[1:]) for run in folder.glob("v*"))


@pytest.fixture
def scores(outputs):
    """Five runs: the first is old, the second and the last failed, and the fourth is `latest`."""
    write_run(outputs, "score/v0001")
    for number, status in enumerate(["failed", "succeeded", "succeeded", "failed"], 2):
        write_run(outputs, f"score/v000{number}", status=status, started=now())
    return outputs / "score"


@pytest.fixture
def alive():
    """Makes a run or a sweep live until the test ends."""
    with ExitStack() as stack:
        yield lambda stored: stack.enter_context(keep_alive(stored.path))


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ([], [4]),
        (["--keep", "3"], [3, 4, 5]),
        (["--status", "failed"], [1, 3, 4]),
        (["--older-than", "30d"], [2, 3, 4, 5]),
        (["score", "--status", "failed", "--keep", "1"], [1, 3, 4, 5]),
        (["score/v0003", "outputs/score/v0005", "score/latest"], [1, 2, 4]),
        (["--dry-run"], [1, 2, 3, 4, 5]),
    ],
)
def test_prune_deletes_what_is_selected_and_never_latest(command, scores, selection, expected):
    assert command("prune", "--yes", *selection)[0] == 0
    assert left(scores) == expected


def test_one_unknown_name_deletes_nothing(command, scores):
    assert command("prune", "--yes", "score/v0001", "score/v0009")[0] == 2
    assert len(left(scores)) == 5


def test_a_path_into_another_root_is_pruned_there(command, scores, tmp_path):
    other = shutil.copytree(scores, tmp_path / "other/score")
    assert command("prune", "--yes", other / "v0001", "score/v0001")[0] == 2
    command("prune", "--yes", other / "v0001")
    assert (left(other), len(left(scores))) == ([2, 3, 4, 5], 5)


@pytest.mark.parametrize(("answer", "count"), [("", 5), ("n\n", 5), ("Y\n", 1)])
def test_prune_asks_first(command, scores, monkeypatch, answer, count):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    _, listed, asked = command("prune")
    assert ("score/v0001" in listed, "Delete 4 runs" in asked) == (True, True)
    assert len(left(scores)) == count


def test_what_a_tagged_or_latest_run_came_from_is_spared(command, scores, outputs):
    write_run(outputs, "shards/v0001", reads=["score/v0001"])
    write_run(outputs, "shards/v0002", reads=["score/v0002"])
    write_run(outputs, "shards/v0003")
    write_run(outputs, "train/v0001", reads=["score/v0003"], status="interrupted")
    write_run(outputs, "train/v0002", resumed_from="train/v0001")
    write_run(outputs, "train/v0003", reads=["shards/v0001"])
    command("tag", "train/v0002", "prod")
    done = command("prune", "--yes", "--json")[1]
    # A run that was only resumed from goes, but what it read stays.
    assert sorted(done["runs"]) == ["score/v0002", "score/v0005", "shards/v0002", "train/v0001"]
    assert done["spared"]["score/v0001"] == "train/v0003 came from it"
    assert done["spared"]["score/v0003"] == "train/v0002 came from it"
    assert "stays: it is tagged prod" in command("prune", "--yes", "train/prod")[2]


def test_a_chain_of_baselines_keeps_only_the_last(command, outputs):
    for number in (1, 2, 3, 4):
        write_run(outputs, f"train/v000{number}", baseline=f"train/v000{number - 1}")
    command("prune", "--yes")
    assert left(outputs / "train") == [3, 4]


def test_a_step_goes_only_with_the_last_pipeline_that_has_it(command, scores, outputs):
    write_pipeline(outputs, "flow/v0001", {"a": ["score/v0001"], "b": ["score/v0002", "a"]})
    write_pipeline(outputs, "flow/v0002", {"a": ["score/v0001"], "b": [None, "a"]}, status="failed")
    write_pipeline(outputs, "flow/v0003", {"a": ["score/v0003"]})
    command("prune", "--yes", "score")
    assert left(scores) == [1, 2, 3, 4]
    command("prune", "--yes", "score", "flow/v0001")
    assert left(scores) == [1, 3, 4]


def test_what_a_live_run_or_sweep_reads_is_spared(command, scores, outputs, alive):
    alive(write_run(outputs, "shout/v0001", reads=["score/v0003"], status="running"))
    unset = {"command": [], "keys": [], "repeat": 1, "objective": None, "declared_metrics": {}}
    for reads in ("score/v0002", "score/v0001"):  # the first of these sweeps was killed
        path = claim_version(outputs / "sweeps")
        sweep = Sweep(path=path, task="t", status="running", started=now(), reads=[reads], **unset)
        write_record(sweep, path / "sweep.json")
    alive(sweep)
    command("prune", "--yes")
    assert (left(scores), left(outputs / "shout")) == ([1, 3, 4], [1])


def test_a_run_that_starts_after_the_choice_keeps_its_input(scores, outputs, alive):
    agreed, _ = choose(outputs, Selection())
    with ThreadPoolExecutor() as pool, prune_lock(outputs, shared=True):
        pool.submit(delete, outputs, agreed)
        inode = f":{(outputs / '.lock').stat().st_ino} "
        locks = Path("/proc/locks")
        wait_until(lambda: any("->" in x and inode in x for x in locks.read_text().splitlines()))
        alive(write_run(outputs, "shout/v0001", reads=["score/v0001"], status="running"))
    assert left(scores) == [1, 4]


def test_two_prunes_at_once_both_finish(cli, outputs):
    for number in range(1, 151):
        path = write_run(outputs, f"t/v{number:04}").path
        for name in range(10):
            (path / str(name)).touch()
    prunes = [cli.start("prune", "--yes") for _ in range(3)]
    errors = "".join(prune.communicate()[1] for prune in prunes)
    assert ([prune.returncode for prune in prunes], "warning" in errors) == ([0, 0, 0], False)
    assert sorted(path.name for path in (outputs / "t").iterdir()) == [".v0150.retired", "v0150"]


def test_the_next_prune_clears_up_after_one_that_was_killed(command, scores):
    half = (scores / "v0001").rename(scores / ".v0001.deleting")
    (scratch := scores / ".scratch/v0001").mkdir(parents=True)
    command("prune", "--dry-run")
    assert half.exists()
    assert "nothing to prune" in command("prune", "--keep", "9")[2]
    assert (half.exists(), scratch.exists()) == (False, False)


def test_a_deleted_version_is_never_claimed_again(command, scores):
    command("prune", "--yes")
    assert claim_version(scores).name == "v0006"


@pytest.mark.slow
def test_shared_bytes_are_not_counted_and_stay_whole_and_reusable(
    command, run_task, texts, outputs
):
    (texts / "1.txt").write_text("a" * 2_000_000)
    for suffix in "abb":
        run_task("shout", {"data.in": texts, "suffix": suffix})

    def used():
        return 1024 * int(subprocess.check_output(["du", "-sk", outputs]).split()[0])

    before = used()
    promised = command("prune", "--yes", "--json")[1]["bytes"]
    assert promised == pytest.approx(before - used(), rel=0.02)
    assert promised < 3_000_000
    assert command("verify", "shout/v0003")[0] == 0
    assert run_task("shout", {"data.in": texts, "suffix": "b"}).units["reused"] == 3


def test_no_link_is_followed_out_of_the_outputs_folder(command, scores, tmp_path):
    outside = shutil.copytree(scores, tmp_path / "outside/score", symlinks=True)
    (tmp_path / "outputs/linked").symlink_to(outside)
    (scores / "v0009").symlink_to(outside / "v0001")
    (scores / "v0001/link").symlink_to(outside)
    before = sorted(outside.rglob("*"))
    assert command("prune", "--yes", "outputs/linked/v0001")[0] == 2
    assert command("prune", "--yes")[0] == 0
    assert (sorted(outside.rglob("*")), (scores / "v0001").exists()) == (before, False)


def test_of_old_working_folders_only_runners_own_are_removed(outputs):
    for name in ("0123456789abcdef", "0123456789abcdef_best", "fedcba9876543210.pt"):
        (folder := outputs / ".work" / name).mkdir(parents=True)
        os.utime(folder, (1e9, 1e9))
    remove_abandoned(outputs)
    assert sorted(each.name[16:] for each in (outputs / ".work").iterdir()) == [".pt", "_best"]
