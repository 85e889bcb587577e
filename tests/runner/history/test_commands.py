import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.records import code, write_pipeline, write_run
from tests.support.watching import loud, record_in


def test_ls_lists_newest_first_with_changed_settings_and_headlines(command, run_task, texts):
    run_task("score", {"x": 3})
    run_task("shout", {"data.in": texts})
    run_task("score", {"fail_at": 1})
    rows = [line.split() for line in command("ls")[1].splitlines()[1:]]
    assert [row[0] for row in rows] == ["score/v0002", "shout/v0001", "score/v0001"]
    assert (rows[0][1], rows[2][-3:]) == ("failed", ["score=10", "cost=3", "x=3"])
    assert [run["task"] for run in command("ls", "shout", "--json")[1]] == ["shout"]
    assert "did you mean score?" in command("ls", "scor")[2]


@pytest.mark.parametrize(
    "damage", ["", "[]", '{"format": 1}', '{"format": 9}', "[" * 9999], ids=len
)
def test_a_damaged_record_is_reported_and_hides_no_other(command, outputs, damage):
    (write_run(outputs, "score/v0001").path / "run.json").write_text(damage)
    write_run(outputs, "score/v0002")
    status, runs, errors = command("ls", "--json")
    assert (status, len(runs), "v0001/run.json" in errors) == (0, 1, True)


@pytest.mark.parametrize("time", ["2026-01-01T00:00:00", "0001-01-01T00:00:00+05:00"])
@pytest.mark.parametrize("options", [[], ["--sort", "started"]])
def test_a_time_that_cannot_be_placed_is_damage(command, outputs, time, options):
    file = write_run(outputs, "score/v0001").path / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"started": time}))
    write_run(outputs, "score/v0002")
    status, runs, errors = command("ls", *options, "--json")
    assert (status, len(runs), "v0001/run.json is damaged" in errors) == (0, 1, True)


def test_history_needs_neither_the_plugin_nor_the_original_place(cli, run_task, texts, monkeypatch):
    first = run_task("shout", {"data.in": texts})
    run_task("shout", {"data.in": first.path, "suffix": "!"})
    shutil.move(cli.cwd / "outputs", cli.cwd / "moved")
    again = cli("rerun", "moved/shout/v0002").stdout.strip()
    assert (again, record_in(again)["units"]["reused"]) == (f"{cli.cwd}/moved/shout/v0003", 4)

    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("RUNNER_OUTPUTS", "moved")
    assert "from shout/v0001" in cli("show", "shout/latest").stdout
    assert cli("verify", "shout/v0002").returncode == 0
    assert "from the run shout/v0001" in Path(cli("report", "shout/v0002").stdout[:-1]).read_text()


def test_compare_shows_only_what_differs(command, run_task, texts):
    run_task("shout", {"data.in": texts})
    (texts / "new.txt").write_text("four")
    run_task("shout", {"data.in": texts, "suffix": "!"})
    _, compared, _ = command("compare", "shout/v0001", "shout/latest", "--json")
    assert compared["settings"] == {"suffix": ["", "!"]}
    assert (list(compared["inputs"]), compared["metrics"]) == (["data.in"], {"characters": [9, 13]})


def test_compare_says_when_the_code_differs(command, outputs):
    for number, each in enumerate([code("a"), code("a"), code("a", "edit"), code("b"), None], 1):
        write_run(outputs, f"t/v000{number}", code=each)
    compared = [command("compare", "t/v0001", f"t/v000{n}", "--json")[1] for n in (2, 3, 4, 5)]
    assert [[*each["code"]] for each in compared] == [[], ["changes"], ["commit"], ["commit"]]
    assert "code" not in command("compare", "t/v0001", "t/v0002")[1]
    assert command("compare", "t/v0001", "t/v0004")[1].split()[-2:] == ["a" * 9, "b" * 9]


def test_show_gives_how_a_run_was_made_and_its_requirements(command, outputs):
    missed = {"text": "loss<baseline", "value": 0.5, "bound": 0.25, "met": False}
    facts = {"resumed_from": "t/v0007", "gpus": ["2", "3"], "partial": "partial"}
    write_run(outputs, "t/v0008", code=code("a", "edit"), requirements=[missed], **facts)
    shown = " ".join(command("show", "t/v0008")[1].split())
    assert "on main, with uncommitted changes in code.diff resumed from t/v0007" in shown
    assert "GPUs 2, 3 partial unfinished outputs are in partial" in shown
    assert "loss<baseline not met the value is 0.5 and the bound is 0.25" in shown


def test_show_draws_a_pipeline(command, outputs):
    steps = {"prep": ["p/v0001"], "train": ["t/v0003", "prep"], "score": [None, "train"]}
    write_pipeline(outputs, "flow/v0001", steps, metrics={"train.loss": 0.5})
    lines = command("show", "flow/v0001")[1].partition("Steps\n")[2].splitlines()[:3]
    assert [" ".join(line.split()) for line in lines] == [
        "● prep succeeded reused p/v0001",
        "● train succeeded 2.5 s t/v0003 loss=0.5",
        "● score skipped",
    ]


def test_verify_checks_the_steps_of_a_pipeline(command, run_task, outputs):
    first, second = run_task("score"), run_task("score")
    steps = {"a": [first.name], "b": [second.name, "a"], "c": [None, "b"]}
    (write_pipeline(outputs, "flow/v0001", steps).path / "steps/a").unlink()
    (first.path / "curve.jsonl").unlink()
    shutil.rmtree(second.path)
    assert command("verify", "flow/v0001", "--json")[1]["problems"] == [
        "steps/a doesn't lead to score/v0001",
        "step a (score/v0001): curve.jsonl is missing",
        "step b: the run score/v0002 is gone",
    ]


def test_rerun_keeps_the_stored_settings_from_any_folder(command, run_task, texts, monkeypatch):
    run = run_task("shout", {"data.in": texts, "suffix": "!", "unused": 4}).path
    monkeypatch.chdir(texts)
    again = command("rerun", run, "unused=0")[1].strip()
    assert (loud(again)[0], record_in(again)["changed"]) == ("ONE!", ["data.in", "suffix"])


def test_rerun_reads_the_run_that_was_the_latest_then(command, run_task, texts, tmp_path):
    run_task("shout", {"data.in": texts})
    run_task("shout", {"data.in": tmp_path / "outputs/shout/latest/loud", "suffix": "!"})
    again = command("rerun", "shout/v0002")[1].strip()
    assert loud(again)[0] == "ONE!"


def test_rerun_asks_for_a_masked_value_again(command, run_task):
    run_task("score", {"headers": {"Key": "hunter2"}, "env": {"A": "b"}})
    status, _, errors = command("rerun", "score/latest")
    assert (status, "give headers.Key=... again" in errors) == (2, True)
    again = command("rerun", "score/latest", "headers.Key=hunter3", "env.C=d")[1]
    assert record_in(again)["settings"]["env"] == {"A": "b", "C": "d"}


def test_verify_finds_each_kind_of_damage(command, run_task, texts):
    run = run_task("shout", {"data.in": texts}).path
    assert command("verify", run)[0] == 0
    shutil.copy2(changed := run / "loud/000.txt", times := run / "times")
    changed.chmod(0o644)
    changed.write_text("EVE")
    shutil.copystat(times, changed)
    (run / "loud/001.txt").rename(run / "loud/extra.txt")
    status, report, _ = command("verify", run, "--json")
    expected = {"loud/000.txt has changed", "loud/001.txt is missing", "loud/extra.txt was added"}
    assert (status, set(report["problems"])) == (1, expected)


def test_verify_is_not_fooled_by_a_lost_manifest(command, run_task):
    (run_task("score").path / "manifest.json").unlink()
    assert command("verify", "score/latest")[0] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("runner ver", ["verify"]),
        ("runner task=sho", ["shout"]),
        ("runner task=shout suf", ["suffix="]),
        ("runner task=shout device=", ["auto", "cpu", "gpu"]),
        ("runner show sco", ["score/latest", "score/prod", "score/v0001"]),
        ("runner train.py baseline=score/p", ["score/prod"]),
        ("runner tag score/v0001 p", ["prod"]),
        ("runner prune --ke", ["--keep"]),
    ],
)
def test_bash_completes_commands_tasks_keys_and_runs(command, outputs, tmp_path, line, expected):
    (write_run(outputs, "score/v0001").path.parent / "latest").symlink_to("v0001")
    command("tag", "score/latest", "prod")
    script = (
        'eval "$("$0" completion bash)"; COMP_LINE=$1 COMP_POINT=${#1} _runner "$0"; '
        'echo "${COMPREPLY[@]}"'
    )
    arguments = ["bash", "-c", script, Path(sys.executable).with_name("runner"), line]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == expected
