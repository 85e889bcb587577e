import json
from importlib.metadata import version

import pytest
import yaml

from tests.support.watching import all_text, loud, record_in


def test_only_the_run_directory_goes_to_standard_output(cli, texts, tmp_path):
    done = cli("task=shout", "data.in=texts")
    assert (done.returncode, done.stdout) == (0, f"{tmp_path}/outputs/shout/v0001\n")
    assert "a task's own print" in done.stderr
    assert "3 computed" in done.stderr
    assert loud(tmp_path / "outputs/shout/latest") == ["ONE", "TWO", "TEN"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["task=shuot"], "did you mean shout?"),
        (["task=shout", "data.in=texts", "sufix=a"], "did you mean suffix?"),
        (["task=shout", "data.in=texts", "+sufix=a"], "did you mean suffix?"),
        (["task=shout"], "shout needs data.in"),
        (["task=shout", "data.in=nowhere"], "nowhere doesn't exist"),
        (["task=score", "x=wide"], "x can't be 'wide'"),
        (["task=score", "workers=0"], "workers can't be 0"),
        (["task=score", "x=1,2"], "add -m"),
        (["task=score", "x=[1"], "x=[1"),
        (["task=score", "device=gpu"], "use device=cpu"),
        (["task=score", "note=${oc.env:NO_SUCH_VARIABLE}"], "NO_SUCH_VARIABLE"),
        (["task=score", "outputs=texts/1.txt"], "choose another outputs="),
        (["task=score", "--fast"], "--fast"),
        (["task=score", "outputs="], "is a shell variable unset?"),
        (["x=1"], "name a task"),
        (["score"], "type task=score"),
    ],
)
def test_a_refusal_is_one_line_and_no_directory(cli, texts, tmp_path, arguments, words):
    done = cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "outputs").exists()


def test_a_failed_run_exits_1_and_is_still_printed(cli):
    done = cli("task=score", "fail_at=1")
    assert done.returncode == 1
    assert record_in(done.stdout)["error"] == "x is 1"
    assert "Traceback" not in done.stderr


def test_eight_commands_at_once_get_eight_versions(cli, tmp_path):
    started = [cli.start("task=score") for _ in range(8)]
    printed = sorted(process.communicate()[0].strip()[-5:] for process in started)
    assert printed == [f"v{number:04}" for number in range(1, 9)]
    assert (tmp_path / "outputs/score/latest").resolve().name == "v0008"


def test_the_outputs_root_comes_from_the_environment(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNNER_OUTPUTS", "else where")
    assert cli("task=score").stdout == f"{tmp_path}/else where/score/v0001\n"


def test_hydras_flags_and_config_folders_work(cli, tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/peak.yaml").write_text("# @package _global_\nx: 3\n")
    arguments = ["task=score", "--config-dir", "conf", "+experiment=peak"]
    assert yaml.safe_load(cli(*arguments, "--cfg", "job").stdout)["x"] == 3
    assert "task/score" in cli(*arguments, "--info", "defaults").stdout
    assert not (tmp_path / "outputs").exists()
    assert record_in(cli(*arguments).stdout)["metrics"]["score"] == 10


def test_the_stored_config_has_absolute_paths_and_unresolved_variables(cli, texts, monkeypatch):
    monkeypatch.setenv("SUFFIX", "-private")
    run = cli("task=shout", "data.in=texts", "suffix=${oc.env:SUFFIX}").stdout.strip()
    with open(f"{run}/config.yaml") as file:  # noqa: PTH123
        config = yaml.safe_load(file)
    assert (config["data"]["in"], config["suffix"]) == (str(texts), "${oc.env:SUFFIX}")
    assert loud(run)[0] == "ONE-private"


def test_credentials_reach_no_file_and_no_terminal(cli, tmp_path):
    arguments = [
        "task=score",
        "headers.X-Custom=Bearer hunter2one",
        "env.API_TOKEN=hunter2two",
        "note=https://me:hunter2three@host/a?X-Amz-Signature=hunter2four&part=1",
    ]
    done, shown = cli(*arguments, "fail_at=1"), cli(*arguments, "--cfg", "job")
    assert "https://***@host/a?X-Amz-Signature=***&part=1" in done.stderr
    assert "hunter2" not in done.stderr + shown.stdout + all_text(tmp_path / "outputs")


def test_control_characters_never_reach_the_terminal(cli):
    assert "\\x1b[2J [red]" in cli("task=score", "fail_at=1", "note=\x1b[2J [red]").stderr


def test_version_help_and_tasks(cli):
    assert cli("--version").stdout == f"runner {version('hydra-task-runner')}\n"
    assert "runner task=NAME" in cli("--help").stdout
    assert "Upper-case text files." in cli("tasks").stdout
    assert "Added to each file." in cli("task=shout", "--help").stdout
    described = json.loads(cli("tasks", "shout", "--json").stdout)
    assert (described["inputs"], described["devices"]) == (["data.in"], ["cpu"])
    assert described["keys"]["data.in"]["required"]
