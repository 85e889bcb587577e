from pathlib import Path

from tests.support.watching import record_in

# As Lightning does: rank 0 starts the others from its own command line, and never waits for them.
TRAINING = """
import os, subprocess, sys, time

if "LOCAL_RANK" not in os.environ:
    subprocess.Popen(["sleep", "600"])
    subprocess.Popen([sys.executable, *sys.argv], env={**os.environ, "LOCAL_RANK": "1"})
else:
    time.sleep(1)
    open(sys.argv[1] + "/predictions-1", "w").close()
"""


def test_a_rank_that_outlives_rank_0_finishes_its_work_and_other_orphans_are_killed(cli, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    run = cli("train.py", "{files}").stdout.strip()
    assert Path(run, "files/predictions-1").exists()
    assert record_in(run)["warnings"] == ["processes that outlived the code were killed: sleep 600"]
