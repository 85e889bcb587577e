"""An app behaves under runner as it does under `python`, which is the oracle here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.watching import all_text, record_in

SEEN = """
import json, os, sys
from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_original_cwd
from omegaconf import OmegaConf

def note(cfg, **more):
    hydra = HydraConfig.get()
    main = sys.modules["__main__"]
    seen = {
        "config": OmegaConf.to_container(cfg, resolve=True, enum_to_str=True),
        "cwd": os.getcwd(), "original": get_original_cwd(), "job": hydra.job.name,
        "overrides": list(hydra.overrides.task), "dirname": hydra.job.override_dirname,
        "choices": dict(hydra.runtime.choices), "path": sys.path[0], "argv": sys.argv[0],
        "file": main.__file__, **more,
    }
    text = json.dumps(seen, default=str).replace(hydra.runtime.output_dir, "OUTPUT")
    with open(os.path.join(get_original_cwd(), "seen.json"), "w") as file:
        file.write(text)
"""
GROUPS = {
    "conf/config.yaml": "defaults: [{model: small}, {optional local: mine}, _self_]\nlr: 0.1\nx: 1",
    "conf/other.yaml": "name: other",
    "conf/model/small.yaml": "width: 1\ndepth: 2",
    "conf/model/wide.yaml": "width: 9\ndepth: ${x}",
    "conf/extra/one.yaml": "on: true",
}
TEMPLATE = {
    "conf/config.yaml": """
        # @package _global_
        defaults: [_self_, {paths: default}, {hydra: default}, {experiment: null}]
        task_name: train
        tags: [dev]
        seed: null
        lr: 0.1
        """,
    "conf/paths/default.yaml": """
        output_dir: ${hydra:runtime.output_dir}
        work_dir: ${hydra:runtime.cwd}
        """,
    "conf/hydra/default.yaml": """
        run: {dir: "logs/${task_name}/${now:%H-%M-%S}"}
        job_logging: {handlers: {file: {filename: "${hydra.runtime.output_dir}/${task_name}.log"}}}
        """,
    "conf/experiment/big.yaml": "# @package _global_\ntags: [big]\ndevice: cuda",
    "conf/search/lr.yaml": """
        # @package _global_
        defaults: [{override /hydra/sweeper: optuna}, {override /hydra/sweeper/sampler: grid}]
        hydra:
          mode: MULTIRUN
          sweeper: {direction: maximize, n_jobs: 1, params: {lr: "choice(0.1, 0.3)"}}
        """,
}
STRUCTURED = """
import enum
from dataclasses import dataclass, field
from pathlib import Path
from hydra.core.config_store import ConfigStore
class Kind(enum.Enum):
    A = 1
    B = 2
@dataclass
class Optim:
    lr: float = 0.1
@dataclass
class Schema:
    optim: Optim = field(default_factory=Optim)
    kind: Kind = Kind.A
    place: Path = Path("a/b")
ConfigStore.instance().store("schema", Schema)
"""
USUAL = 'config_path="conf", config_name="config", version_base="1.3"'


def app(body="note(cfg)", top="", main=USUAL):
    return (
        f"import hydra, os, sys\nfrom seen import note\n{top}\n@hydra.main({main})\n"
        f"def main(cfg):\n    {body}\nif __name__ == '__main__':\n    main()\n"
    )


HABITS = {
    "groups": (app(), GROUPS, ["model=wide", "+extra=one", "+y=[1,{a:b}]", "++x=3", "~lr"]),
    "config name": (app(), GROUPS, ["--config-name", "other", "name=mine"]),
    "package": (
        app(main='config_path="pkg://settings", config_name="config", version_base=None'),
        {"settings/__init__.py": "", "settings/config.yaml": "a: 1"},
        ["a=2"],
    ),
    "no config": (app(main="version_base=None"), {}, ["+a.b=1", "+task=mine"]),
    "structured": (
        app(top=STRUCTURED, main='config_name="schema", version_base="1.3"'),
        {},
        ["optim.lr=1e-3", "kind=B"],
    ),
    "resolver with state": (
        app(
            top="import itertools\nfrom omegaconf import OmegaConf\n"
            "OmegaConf.register_new_resolver('next', itertools.count().__next__)"
        ),
        {"conf/config.yaml": "first: ${next:}\nsecond: ${next:}"},
        [],
    ),
    "instantiate": (
        app("note(cfg, made=hydra.utils.instantiate(cfg.net).width)"),
        {
            "conf/config.yaml": "net: {_target_: nets.Net, width: 2}",
            "nets.py": "class Net:\n    def __init__(self, width): self.width = width",
        },
        ["net.width=5"],
    ),
    "changes directory": (app(main=USUAL.replace("1.3", "1.1")), GROUPS, []),
    "template": (app(), TEMPLATE, ["experiment=big", "seed=3", "device=cpu:0", "tags=[a,b]"]),
    "spawns and forks": (
        app(
            "note(cfg, squares=[get_context(way).Pool(1).map(square, [3]) for way in WAYS])",
            top="from multiprocessing import get_context\nWAYS = ['spawn', 'fork']\n"
            "def square(n): return n * n",
        ),
        GROUPS,
        [],
    ),
    "adds to argv": (app(top="sys.argv.append('x=7')"), GROUPS, ["lr=2"]),
    "calls runner itself": (
        app("runner.run('score', {'outputs': 'inner'}); note(cfg)", top="import runner"),
        GROUPS,
        [],
    ),
    "its own runner.py": (
        app("note(cfg, mine=runner.MINE)", top="import runner"),
        {**GROUPS, "runner.py": "MINE = 1"},
        [],
    ),
    "its own key runner": (
        app(),
        {"conf/config.yaml": "runner: {seed: 1, epochs: 2}\njobs: all"},
        ["runner.seed=5", "runner.epochs=3", "jobs=few"],
    ),
}


@pytest.fixture
def project(write):
    def make(source=None, files=GROUPS):
        write({"train.py": source or app(), "seen.py": SEEN, **files})

    return make


def under_python(*arguments):
    command = [sys.executable, "train.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def seen():
    return json.loads(Path("seen.json").read_text())


@pytest.mark.parametrize("habit", HABITS)
def test_the_app_sees_what_it_sees_under_python(typed, project, habit):
    source, files, arguments = HABITS[habit]
    project(source, files)
    under_python(*arguments)
    expected = seen()
    Path("seen.json").unlink()
    done = typed("train.py", *arguments)
    assert (done.returncode, done.stdout) == (0, f"{Path.cwd()}/outputs/train/v0001\n"), done.stderr
    assert seen() == expected
    assert Path("outputs/train/v0001/files/.hydra/config.yaml").is_file()


@pytest.mark.parametrize("flags", [["--cfg", "job"], ["--help"]])
def test_hydras_views_are_the_apps_own(typed, project, flags):
    project()
    assert typed("train.py", "model=wide", *flags).stdout == under_python("model=wide", *flags)
    assert not Path("outputs").exists()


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
