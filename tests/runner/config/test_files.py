"""Config files as people save them."""

import pytest

from tests.runner.watching import record_in

PRESET = "# @package _global_\nx: 3\n"


@pytest.fixture
def with_preset(cli, tmp_path):
    def start(content, *arguments):
        (folder := tmp_path / "conf/experiment").mkdir(parents=True)
        (folder / "mine.yaml").write_bytes(content)
        return cli("--config-dir", "conf", "task=score", "+experiment=mine", *arguments)

    return start


@pytest.mark.parametrize(
    "content", [PRESET.replace("\n", "\r\n").encode("utf-8-sig"), f"# Mine\n\n{PRESET}".encode()]
)
def test_a_mark_or_a_comment_before_the_header_changes_nothing(with_preset, content):
    assert record_in(with_preset(content).stdout)["metrics"]["score"] == 10


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"x: 3", "with `# @package _global_`"),
        (f"{PRESET}note: café".encode("latin-1"), "mine.yaml is not UTF-8"),
        (f"{PRESET}note: 2024_01".encode(), "put it in quotes"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(with_preset, content, words):
    done = with_preset(content)
    assert (done.returncode, words in done.stderr) == (2, True)


def test_a_secret_in_a_preset_is_masked_in_hydras_view(with_preset):
    shown = with_preset(f"{PRESET}headers: {{Key: hunter22}}".encode(), "--cfg", "job").stdout
    assert "Key: ***" in shown


def test_a_primary_config_that_names_its_task_gets_the_defaults(cli, tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("task: score\nx: 3\n")
    monkeypatch.setenv("RUNNER_OUTPUTS", "elsewhere")
    run = cli("--config-path", ".", "y=2").stdout
    assert run.strip() == str(tmp_path / "elsewhere/score/v0001")
    assert (record_in(run)["metrics"]["score"], record_in(run)["settings"]["seed"]) == (12, 0)


def test_a_preset_typed_in_a_rerun_replaces_the_stored_one(cli, shared):
    photo = next((shared / "data/photos").iterdir())
    cli("task=cv_augment", f"data.in={photo}", "imagenet=torchvision")
    again = cli("rerun", "cv_augment/latest", "imagenet=caffe").stdout
    fresh = cli("task=cv_augment", f"data.in={photo}", "imagenet=caffe").stdout
    assert record_in(again)["settings"] == record_in(fresh)["settings"]
