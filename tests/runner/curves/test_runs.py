"""Scripts that never heard of runner, from the command line to the page."""

import json
import subprocess
import sys

from runner import Record
from runner.storage.sweep import Sweep
from tests.support.watching import wait_until

TIMM_LIKE = """
import argparse, os

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
lr = parser.parse_args().lr
with open("summary.csv", "a") as table:
    if not table.tell():
        print("epoch,eval_top1,eval_loss,lr", file=table)
    for epoch, top1 in enumerate([10, 90, 20] if lr == 0.1 else [10, 50, 60]):
        print(epoch, top1, "nan" if epoch else 1, lr / 2**epoch, sep=",", file=table)
        print(f"\\repoch {epoch} of 3: train loss {lr * epoch}")
"""
BOARD = """
import os, sys, time
from tensorboardX import SummaryWriter

with SummaryWriter(os.environ["RUNNER_FILES"], flush_secs=0.1) as writer:
    for step in range(3):
        writer.add_scalar("train/loss", 1 / 2**step, step)
        writer.add_scalar("val/acc", step / 4, step)
    while not os.path.exists("go"):
        time.sleep(0.05)
"""


def test_a_sweep_is_ranked_by_a_table_that_its_jobs_append_to_in_turn(typed, write, tmp_path):
    write({"train.py": TIMM_LIKE})
    keys = "objective=max(eval_top1)", "scrape=epoch {step} of 3: train loss {loss}", "note=first"
    assert typed("-m", *keys, "train.py", "--lr", "0.1,0.5").returncode == 0

    assert (
        "lr=0.1, with max(eval_top1) 90"
        in Sweep.load(tmp_path / "outputs/sweeps/v0001").verdict.text
    )
    run = Record.load(tmp_path / "outputs/train/v0002")
    assert run.metrics == {"max(eval_top1)": 60, "eval_top1": 60, "loss": 1}
    assert run.curve("lr") == [(0, 0.5), (1, 0.25), (2, 0.125)]
    assert run.warnings == ["the metric eval_loss is left out, since it ended as nan"]
    listed = json.loads(typed("ls", "train", "--where", "lr==0.5", "--json").stdout)
    assert [(each["id"], each["note"]) for each in listed] == [(run.id, "first")]
    assert typed("verify", "train/latest").returncode == 0
    assert "name a value in braces" in typed("scrape=loss", "train.py").stderr


def test_a_live_run_has_its_points_and_its_usage_without_the_observer(cli, typed, write, tmp_path):
    write({"board.py": BOARD})
    process, path = cli.start("observe=false", "board.py"), tmp_path / "outputs/board/v0001"

    def is_seen():
        usage = path / ".usage.jsonl"
        has_usage = usage.exists() and usage.read_text().count("\n") > 1
        return has_usage and len(Record.load(path).curve("val/acc")) == 3

    wait_until(is_seen, 100)
    assert "val/acc=0.5 train/loss=0.25" in typed("ls").stdout
    (tmp_path / "go").touch()
    assert process.wait(60) == 0

    run = Record.load(path)
    assert run.curve("train/loss") == [(0, 1), (1, 0.5), (2, 0.25)]
    assert run.metrics == {"val/acc": 0.5, "train/loss": 0.25}
    typed("note", "board/latest", "<b>wider</b>")
    typed("report", "board/latest", "-o", "page.html")
    page = (tmp_path / "page.html").read_text()
    places = [page.index(f'"group">{heading}<') for heading in ("val", "train", "Usage")]
    assert places == sorted(places)
    assert "&lt;b&gt;wider" in page


def test_a_run_in_which_nothing_is_found_loads_no_reader(write, tmp_path):
    write(
        {"quiet.py": "import os; open(os.environ['RUNNER_FILES'] + '/train.log', 'w').write('x')"}
    )
    program = "import runner.cli, sys; runner.cli.main(['quiet.py']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    loaded = [name for name in printed.split() if name.startswith("runner.curves.")]
    assert loaded == ["runner.curves.discovery"]


def test_a_point_whose_found_objective_diverged_loses(typed, write, tmp_path):
    write({"t.sh": 'printf "epoch,loss\\\\n0,9\\\\n1,$1\\\\n" > "$RUNNER_FILES/metrics.csv"'})
    done = typed("-m", "x=2,1,nan", "objective=min:loss", "--", "sh", "t.sh", "{x}")
    verdict = Sweep.load(tmp_path / "outputs/sweeps/v0001").verdict
    assert (done.returncode, verdict.best) == (0, 1)
    assert "Ruled out by loss<inf: 1 of 3" in verdict.text
