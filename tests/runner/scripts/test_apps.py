"""Hydra apps: their keys, refusals, endings, sweeps and reruns."""

import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.apps import GROUPS, SEEN, STRUCTURED, TEMPLATE, app, seen
from tests.support.watching import all_text, record_in


@pytest.fixture
def project(write):
    def make(source=None, files=GROUPS):
        write({"train.py": source or app(), "seen.py": SEEN, **files})

    return make


def test_the_primary_config_may_lie_in_a_package(typed, project):
    main = 'config_path="pkg://settings", config_name="config", version_base=None'
    project(app(main=main), {"settings/__init__.py": "", "settings/config.yaml": "a: 1\nb: 1"})
    assert (typed("train.py", "a=2").returncode, seen()["config"]) == (0, {"a": 2, "b": 1})


def test_an_app_can_call_runner_itself(typed, project):
    project(app("runner.run('score', {'outputs': 'inner'}); note(cfg)", top="import runner"))
    assert typed("train.py", "lr=2").returncode == 0
    assert (seen()["job"], seen()["overrides"]) == ("train", ["lr=2"])


def test_a_bare_key_is_the_apps_if_it_has_one(typed, project):
    project(files=TEMPLATE)
    done = typed("task=train.py", "seed=3", "runner.seed=4", "workers=1", "runner.name=mine")
    record = record_in(done.stdout)
    assert (seen()["config"]["seed"], seen()["overrides"]) == (3, ["seed=3"])
    assert [record["settings"][key] for key in ("seed", "runner.seed", "workers")] == [3, 4, 1]
    assert done.stdout.endswith("/outputs/mine/v0001\n")


@pytest.mark.parametrize(
    ("source", "arguments", "words"),
    [
        (app(), ["lrr=1"], "did you mean lr?"),
        (app(), ["modle=wide"], "did you mean model?"),
        (app(), ["model=wid"], "did you mean wide?"),
        (app(), ["lr=1,2"], "add -m"),
        (app(), ["runner.name=score"], "a plugin's task"),
        (
            app(top=STRUCTURED, main='config_name="schema", version_base=None'),
            ["optim.lr=a"],
            "'a'",
        ),
        (app(top="import nupmy"), [], "No module named 'nupmy' (/"),
        (app(top="def"), [], "train.py, line 3: invalid syntax"),
        (app().replace("    main()", "    pass"), [], "before its main function"),
    ],
)
def test_what_cannot_start_is_one_line_and_no_directory(typed, project, source, arguments, words):
    project(source)
    done = typed("train.py", *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert words in done.stderr
    assert not any(Path(name).exists() for name in ("outputs", "seen.json", "ran"))


def test_a_missing_file_names_the_nearest(typed, project):
    project()
    assert "did you mean train.py?" in typed("trian.py").stderr


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("print('last words'); sys.exit(3)", 1, "exited with 3\nIts last lines:\n  last words"),
        ("raise ValueError('no good')", 1, "ValueError: no good"),
        ("return float('nan')", 1, "the metric result is nan"),
        ("sys.exit(0)", 0, ""),
    ],
)
def test_how_the_app_ends_is_how_the_run_ends(typed, project, body, status, words):
    project(app(body))
    done = typed("train.py")
    assert (done.returncode, words in (record_in(done.stdout)["error"] or "")) == (status, True)


def test_it_reads_standard_input_and_is_imported_once(cli, project, tmp_path):
    project(app("return len(sys.stdin.read())", top="print('importing')"))
    process = cli.start("train.py", stdin=subprocess.PIPE)
    stdout, stderr = process.communicate("four")
    assert record_in(stdout)["metrics"] == {"result": 4}
    assert stderr.count("importing") == 1
    assert "importing" in Path(stdout.strip(), "run.log").read_text()


def test_the_variables_work_when_read_at_import(typed, project):
    top = "FILES, CURVES = os.environ['RUNNER_FILES'], os.environ['RUNNER_METRICS']"
    project(app("open(f'{FILES}/a', 'w').close(); open(CURVES, 'a').write('{\"n\": 1}')", top))
    run = Path(typed("train.py").stdout.strip())
    assert ((run / "files/a").exists(), record_in(run)["metrics"]) == (True, {"n": 1})


def test_credentials_reach_no_file(typed, project, tmp_path):
    logs = "import logging; logging.info(cfg); print(cfg.api_key)"
    project(
        app(logs), {"conf/config.yaml": "api_key: null\nwandb: {token: hunter2two}\nmax_tokens: 5"}
    )
    done = typed("train.py", "api_key=hunter2one")
    assert "hunter2" not in done.stderr + all_text(tmp_path / "outputs")
    assert record_in(done.stdout)["settings"]["max_tokens"] == 5
    assert "give api_key=... again" in typed("rerun", "train/latest").stderr


def test_a_sweep_checks_with_one_import_and_ranks_the_result(typed, project):
    project(app("return cfg.model.width * cfg.lr + HydraConfig.get().job.num", TOP))
    done = typed("-m", "train.py", "model=glob(*)", "lr=2", "objective=max:result")
    *runs, _ = done.stdout.splitlines()
    assert [record_in(run)["metrics"]["result"] for run in runs] == [2, 19]
    assert (done.stderr.count("importing"), "Best: model=wide" in done.stderr) == (3, True)


TOP = "from hydra.core.hydra_config import HydraConfig\nprint('importing')"


def test_sweep_settings_in_the_apps_config_are_followed(typed, project):
    project(app("return cfg.lr * 10"), TEMPLATE)
    *runs, sweep = typed("train.py", "+search=lr").stdout.splitlines()
    found = yaml.safe_load(Path(sweep, "optimization_results.yaml").read_text())
    assert (len(runs), found["best_params"], found["best_value"]) == (2, {"lr": 0.3}, 3)


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers_run_apps(cli, project, launcher):
    project(app("return cfg.lr"))
    done = cli("-m", "train.py", "lr=1,2", f"hydra/launcher={launcher}")
    assert [record_in(run)["metrics"]["result"] for run in done.stdout.split()[:-1]] == [1, 2]


def test_a_rerun_has_the_stored_values_though_the_files_have_changed(typed, project, write):
    project()
    typed("train.py", "x=5")
    write({"conf/config.yaml": GROUPS["conf/config.yaml"].replace("0.1", "0.7")})
    assert typed("rerun", "train/v0001", "model=wide").returncode == 0
    assert seen()["config"] == {"model": {"width": 9, "depth": 5}, "lr": 0.1, "x": 5}


def test_a_path_in_a_run_is_pinned_checked_and_lineage(typed, project, write):
    project(app("note(cfg); open(os.environ['RUNNER_FILES'] + '/model', 'w').close()"))
    typed("train.py")
    write({"conf/config.yaml": "start: outputs/train/latest/files/model"})
    record = record_in(typed("train.py").stdout)
    assert seen()["config"]["start"] == "outputs/train/v0001/files/model"
    assert record["inputs"]["start"]["runs"][0]["run"] == "train/v0001"
    assert "doesn't exist" in typed("train.py", "start=outputs/train/latest/files/no").stderr
