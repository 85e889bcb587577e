import os
import signal
import subprocess
import sys

import psutil
import pytest

from runner import Record
from tests.support.watching import alive, loud, record_in, wait_until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_stopped_run_leaves_nothing_broken_and_resumes(cli, texts, faults, number, status):
    (faults / "10.txt").write_text("hang")
    run = cli.cwd / "outputs/shout/v0001"
    process = cli.start("task=shout", "data.in=texts", "workers=2")
    wait_until(lambda: (faults / "10.reached").exists() and len(loud(run)) == 2)
    workers = psutil.Process(process.pid).children(recursive=True)
    assert Record.load(run).status == "running"

    process.send_signal(number)
    assert process.wait(20) == status
    wait_until(lambda: not alive(workers), 5)
    assert Record.load(run).status == "interrupted"
    assert (loud(run), (run / "names.txt").exists()) == (["ONE", "TWO"], False)

    (faults / "10.txt").unlink()
    again = cli("task=shout", "data.in=texts", "workers=2").stdout.strip()
    assert record_in(again)["units"] == {"computed": 1, "reused": 2, "failed": 0}
    assert loud(again) == ["ONE", "TWO", "TEN"]
    assert not list((run.parent / ".scratch").iterdir())


def test_a_killed_run_takes_its_pipes_with_it(cli):
    process = cli.start("task=shout", "data.in=pipe:touch started; sleep 60")
    wait_until((cli.cwd / "started").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_until(lambda: not alive(children), 5)


def test_a_unit_is_run_again_when_its_worker_dies(run_task, texts, faults):
    (faults / "2.txt").write_text("die once")
    assert loud(run_task("shout", {"data.in": texts}).path) == ["ONE", "TWO", "TEN"]


@pytest.mark.parametrize(("fault", "words"), [("die", "died of SIGKILL"), ("raise", "bad luck")])
def test_a_bad_unit_fails_by_name_and_the_rest_finish(run_task, texts, faults, fault, words):
    (faults / "1.txt").write_text(fault)
    record = run_task("shout", {"data.in": texts})
    assert (record.status, loud(record.path)) == ("failed", ["TWO", "TEN"])
    assert f"{texts}/1.txt" in record.error
    assert words in record.error
    (faults / "1.txt").unlink()
    assert run_task("shout", {"data.in": texts}).units == {"computed": 1, "reused": 2, "failed": 0}


FILL_THEN_GROW = """
mount -t tmpfs -o size=1500k tmpfs disk
{runner} task=shout data.in=texts outputs=disk workers=1 2> first.txt; echo $? > status.txt
cp -r disk/shout/v0001 first
mount -o remount,size=20m disk
{runner} task=shout data.in=texts outputs=disk workers=1 && cp -r disk/shout/v0002 second
"""


def test_a_full_disk_is_a_clear_error_and_the_run_resumes(tmp_path, texts):
    private_mounts = ["unshare", "--map-root-user", "--mount"]
    if sys.platform != "linux" or subprocess.run([*private_mounts, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    for file in texts.iterdir():
        file.write_text("a" * 500_000)
    (tmp_path / "disk").mkdir()
    script = FILL_THEN_GROW.format(runner=f"'{sys.executable}' -m runner")
    subprocess.run([*private_mounts, "sh", "-c", script], cwd=tmp_path, check=True)

    assert (tmp_path / "status.txt").read_text() == f"1{os.linesep}"
    assert "the disk is full" in record_in(tmp_path / "first")["error"]
    assert "Traceback" not in (tmp_path / "first.txt").read_text()
    # The run may stop before the task has been handed the units that finished.
    assert loud(tmp_path / "first") in [["A" * 500_000] * count for count in range(3)]
    assert loud(tmp_path / "second") == ["A" * 500_000] * 3
    assert record_in(tmp_path / "second")["units"]["reused"] == 2
