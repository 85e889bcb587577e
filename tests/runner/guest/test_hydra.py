"""An app behaves under runner as it does under `python`, which is the oracle here."""

import subprocess
from pathlib import Path

import pytest

from tests.support.apps import GROUPS, SEEN, STRUCTURED, TEMPLATE, USUAL, app, seen
from tests.support.watching import record_in

HABITS = {
    "groups": (app(), GROUPS, ["model=wide", "+extra=one", "+y=[1,{a:b}]", "++x=3", "~lr"]),
    "config name": (app(), GROUPS, ["--config-name", "other", "name=mine"]),
    "package": (
        app(),
        {
            "conf/config.yaml": "defaults: [more]\nhydra: {searchpath: ['pkg://settings']}",
            "settings/__init__.py": "",
            "settings/more.yaml": "a: 1",
        },
        ["a=2"],
    ),
    "no config": (app(main="version_base=None"), {}, ["+a.b=1", "+task=mine"]),
    "structured": (
        app(top=STRUCTURED, main='config_name="schema", version_base="1.2"'),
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
    "changes directory": (app(main=USUAL.replace("1.2", "1.1")), GROUPS, []),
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


def under(python, *arguments):
    command = [python, "train.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("habit", HABITS)
def test_the_app_sees_what_it_sees_under_python(typed, write, with_hydra, habit):
    source, files, arguments = HABITS[habit]
    write({"train.py": source, "seen.py": SEEN, **files})
    under(with_hydra, *arguments)
    expected = seen()
    Path("seen.json").unlink()
    done = typed("train.py", *arguments)
    assert (done.returncode, done.stdout) == (0, f"{Path.cwd()}/outputs/train/v0001\n"), done.stderr
    assert seen() == expected
    assert Path("outputs/train/v0001/files/.hydra/config.yaml").is_file()


@pytest.mark.parametrize("flags", [["--cfg", "job"], ["--help"]])
def test_hydras_views_are_the_apps_own(typed, write, with_hydra, flags):
    write({"train.py": app(), "seen.py": SEEN, **GROUPS})
    assert typed("train.py", "model=wide", *flags).stdout == under(with_hydra, "model=wide", *flags)
    assert not Path("outputs").exists()


def test_an_app_is_swept_and_rerun_with_its_own_hydra(typed, write, with_hydra):
    write({"train.py": app("return cfg.model.width * cfg.lr"), "seen.py": SEEN, **GROUPS})
    *runs, _ = typed("-m", "train.py", "model=glob(*)", "lr=2").stdout.split()
    runs.append(typed("rerun", runs[1], "lr=3").stdout)
    assert [record_in(run)["metrics"]["result"] for run in runs] == [2, 18, 27]
    hydra = subprocess.check_output([with_hydra, "-c", "import hydra; print(hydra.__version__)"])
    assert record_in(runs[0])["versions"]["hydra-core"] == hydra.decode().strip()
    assert "did you mean lr?" in typed("train.py", "lrr=1").stderr


def test_an_app_that_a_command_starts_is_the_runs(typed, write, with_hydra):
    body = "open(f'{HydraConfig.get().runtime.output_dir}/model', 'w').close(); return cfg.lr"
    source = app(body, top="from hydra.core.hydra_config import HydraConfig")
    write({"train.py": source, "test.py": source, "seen.py": SEEN, **GROUPS})
    write({"all.sh": f"{with_hydra} train.py lr=0.2 model=wide\n{with_hydra} test.py lr=0.2"})
    run = Path(typed("--", "sh", "all.sh").stdout.strip())
    record, models = record_in(run), sorted(run.glob("files/**/model"))
    assert models == [run / "files/model", run / "files/test-2/model"]
    names = ("lr", "model", "model.width", "test.model")
    assert [record["settings"][name] for name in names] == [0.2, "wide", 9, "small"]
    assert (record["metrics"], "lr" in record["changed"]) == ({"result": 0.2}, True)
    assert [each.name for each in Path("outputs").glob("[!.]*")] == ["all"]


def test_a_script_that_calls_an_app_of_another_module_takes_overrides(typed, write, with_hydra):
    source = app("return cfg.lr * cfg.x").replace('"conf"', '"../conf"')
    write({"train.py": "from fit.app import main; main()", "fit/app.py": source, **GROUPS})
    write({"seen.py": SEEN, "conf/__init__.py": ""})
    runs = [typed("train.py", "lr=2"), typed("rerun", "train/latest", "lr=3", "x=5")]
    assert [record_in(run.stdout)["metrics"] for run in runs] == [{"result": 2}, {"result": 15}]


def test_two_calls_of_one_app_in_a_command_get_a_warning(typed, write):
    write({"app.py": app("return cfg.x"), "conf/config.yaml": "x: 1", "seen.py": "note = print"})
    done = typed("--", "sh", "-c", "python app.py x=2; python app.py x=3")
    assert "several processes returned result" in done.stderr
