"""`require`, `baseline` and seeds, through real runs and sweeps."""

import csv
from pathlib import Path

import pytest

from tests.support.watching import record_in

pytestmark = pytest.mark.slow

FIT = """
    import json, os, sys

    width, seed = map(int, sys.argv[1:])
    with open(os.environ["RUNNER_METRICS"], "a") as file:
        for step in (1, 2):
            print(json.dumps({"step": step, "accuracy": step * (10 * width + seed)}), file=file)
"""
COMMAND = ["--", "python", "-S", "fit.py", "{width}", "{seed}"]


def test_a_run_is_gated_against_a_tagged_baseline(command, outputs):
    command("task=score", "x=3")
    command("tag", "score/v0001", "prod")
    gate = ["task=score", "require=[score>=baseline-10%,cost<9]", "baseline=score/prod"]
    assert command(*gate, "x=2")[0] == 0
    status, run, errors = command(*gate, "x=1")
    assert (status, "the value is 6.0 and the bound is 9" in errors) == (1, True)
    record = command("show", run.strip(), "--json")[1]
    assert record["requirements"] == [
        {"text": "score>=baseline-10%", "value": 6, "bound": 9, "met": False},
        {"text": "cost<9", "value": 1, "bound": 9, "met": True},
    ]
    assert (record["status"], list(record["outputs"])) == ("failed", ["curve"])
    assert record["inputs"]["baseline"]["runs"][0]["run"] == "score/v0001"
    assert (outputs / "score/latest").readlink().name == "v0002"

    command("tag", "score/v0002", "prod")
    assert record_in(command("rerun", "score/v0003")[1])["requirements"][0]["bound"] == 9


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["require=score=>1"], "can't read the condition"),
        (["require=scor>1"], "did you mean score?"),
        (["require=score>baseline"], "add baseline="),
        (["require=score>baseline", "baseline=score/prod"], "there is no run"),
    ],
)
def test_a_gate_that_cannot_be_checked_is_refused_before_the_work(
    command, outputs, arguments, words
):
    status, _, errors = command("task=score", *arguments)
    assert (status, words in errors, outputs.exists()) == (2, True, False)


def test_a_missed_requirement_leaves_its_units_to_be_reused(command, texts):
    shout = ["task=shout", f"data.in={texts}", "workers=1"]
    assert command(*shout, "require=characters>100")[0] == 1
    assert record_in(command(*shout)[1])["units"]["reused"] == 3


@pytest.mark.parametrize(("bound", "status", "best"), [(2.5, 0, 1), (0, 1, None)])
def test_a_sweep_picks_the_best_point_within_the_bound(command, bound, status, best):
    assert command("-m", "task=score", "x=1,2,3", f"require=cost<{bound}")[0] == status
    assert command("show", "sweeps/latest", "--json")[1]["verdict"]["best"] == best
    shown = command("show", "sweeps/latest")[1]
    assert f"x 3 10 3 v0003 (misses cost<{bound})" in " ".join(shown.split())
    assert ("unconfirmed" in shown) == (best is not None)


def test_seeds_of_a_command_are_repeats_and_its_curves_are_overlaid(command, write):
    write({"fit.py": FIT})
    status, out, _ = command("-m", "width=1,2", "seed=0,1,5", "objective=max:accuracy", *COMMAND)
    sweep = Path(out.splitlines()[-1])
    with (sweep / "summary.csv").open() as file:
        assert [row[:5] for row in csv.reader(file)] == [
            ["width", "accuracy", "accuracy_low", "accuracy_high", "best"],
            ["1", "22", "20", "30", "false"],
            ["2", "42", "40", "50", "true"],
        ]
    page = (sweep / "report.html").read_text()
    assert (status, "Best: width=2, with accuracy 42.<" in page) == (0, True)
    curves = page.partition("<h2>accuracy by step")[2]
    assert (curves.count('class="line"'), curves.count("<li ")) == (6, 2)


def test_a_pipeline_is_gated_on_a_step_and_keeps_it_from_prune(command, write, outputs):
    write({"flow.yaml": "steps:\n  fit:\n    task: score\n    x: 3\n"})
    assert command("flow.yaml")[0] == 0
    command("tag", "flow/latest", "prod")
    gate = ["require=fit.score>=baseline", "baseline=flow/prod"]
    assert command("flow.yaml", "fit.x=2", *gate)[0] == 1
    assert "score/v0001 stays" in command("prune", "score", "--yes")[2]
    assert command("verify", "flow/prod", "--json")[1]["ok"]
    assert "score=9" in command("show", "flow/v0002")[1]
