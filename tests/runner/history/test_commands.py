import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from runner.cli import main
from tests.runner.watching import loud, record_in


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a command in this process: its status, its output (parsed with --json) and errors."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        out, errors = capfd.readouterr()
        return status, json.loads(out) if "--json" in arguments and out else out, errors

    return call


def test_ls_lists_newest_first_with_changed_settings_and_headlines(command, run_task, texts):
    run_task("score", {"x": 3})
    run_task("shout", {"data.in": texts})
    run_task("score", {"fail_at": 1})
    rows = [line.split() for line in command("ls")[1].splitlines()[1:]]
    assert [row[0] for row in rows] == ["score/v0002", "shout/v0001", "score/v0001"]
    assert (rows[0][1], rows[2][-3:]) == ("failed", ["score=10", "cost=3", "x=3"])
    assert [run["task"] for run in command("ls", "shout", "--json")[1]] == ["shout"]
    assert "did you mean score?" in command("ls", "scor")[2]


@pytest.mark.parametrize("damage", ["", "[]", '{"format": 1}', '{"format": 9}', "[" * 100_000])
def test_a_damaged_record_is_reported_and_hides_no_other(command, run_task, damage):
    (run_task("score").path / "run.json").write_text(damage)
    run_task("score")
    status, runs, errors = command("ls", "--json")
    assert (status, len(runs), "v0001/run.json" in errors) == (0, 1, True)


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


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("runner ver", ["verify"]),
        ("runner task=sho", ["shout"]),
        ("runner task=shout suf", ["suffix="]),
        ("runner task=shout device=", ["auto", "cpu", "gpu"]),
        ("runner show sco", ["score/latest", "score/v0001"]),
        ("runner prune --ke", ["--keep"]),
    ],
)
def test_bash_completes_commands_tasks_keys_and_runs(run_task, tmp_path, line, expected):
    run_task("score")
    script = (
        'eval "$("$0" completion bash)"; COMP_LINE=$1 COMP_POINT=${#1} _runner "$0"; '
        'echo "${COMPREPLY[@]}"'
    )
    arguments = ["bash", "-c", script, Path(sys.executable).with_name("runner"), line]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == expected
