"""Config files as people save them."""

from dataclasses import replace

import pytest
import yaml

from runner import Config, Task
from tests.support.watching import all_text, record_in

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
    assert "Key: '***'" in shown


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


@pytest.mark.parametrize(
    ("primary", "key"),
    [
        ("task: wds_resize\nimage: {size: 9}", "image.size=7"),
        ("task: cv_augment", "imagenet=torchvision"),
        ("task: femnist_reader", "rounds=2"),
        ("task: serving_check", "service=uci"),
        ("defaults: [{task: serving_bench}, _self_]", "threads=3"),
    ],
)
def test_a_primary_config_can_name_any_task(typed, write, primary, key):
    write({"conf/config.yaml": primary})
    own = typed("--config-path", "conf", key, "--cfg", "job")
    plain = typed(f"task={yaml.safe_load(own.stdout)['task']}", key, "--cfg", "job")
    assert yaml.safe_load(own.stdout) == yaml.safe_load(plain.stdout)


def test_a_config_name_can_be_the_path_of_a_file(typed, write, tmp_path):
    write({"far/away.yaml": "task: score\nx: 3"})
    run = typed("--config-name", tmp_path / "far/away.yaml").stdout
    assert record_in(run)["metrics"]["score"] == 10


def test_a_group_with_the_name_of_a_mapping_is_selected(typed, write):
    write({"conf/env/ci.yaml": "STAGE: test"})
    run = typed("--config-dir", "conf", "task=score", "env=ci", "env.MORE=1").stdout
    assert record_in(run)["settings"]["env"] == {"STAGE": "test", "MORE": "1"}


def test_a_preset_typed_for_a_rerun_replaces_the_whole_mapping(
    typed, write, add_to_path, tmp_path, monkeypatch
):
    class Fit(Config):
        optim: dict[str, float] = {}

    write({"fit_conf/optim/sgd.yaml": "{lr: 1, momentum: 2}", "fit_conf/optim/adam.yaml": "lr: 3"})
    write({"fit_conf/__init__.py": ""})
    add_to_path(tmp_path)
    task = Task("fit", lambda settings, run: settings.optim, Fit, presets=["fit_conf.optim"])
    monkeypatch.setattr("toy_tasks.Task", lambda name, *_, **__: replace(task, name=name))
    assert record_in(typed("task=score", "optim=sgd").stdout)["metrics"] == {"lr": 1, "momentum": 2}
    assert record_in(typed("rerun", "score/v0001", "optim=adam").stdout)["metrics"] == {"lr": 3}


def test_a_text_setting_is_masked_by_its_name(run_task):
    class Hub(Config):
        hf_token: str = ""
        api_key: str | None = None
        max_tokens: int = 5
        tokenizer: str = "wordpiece"

    def use(settings, run):
        run.log.debug("using %s", settings)

    record = run_task(Task("hub", use, Hub), {"hf_token": "hunter2one", "api_key": "hunter2two"})
    assert "hunter2" not in all_text(record.path)
    assert [record.settings[key] for key in Hub.model_fields] == ["***", "***", 5, "wordpiece"]
