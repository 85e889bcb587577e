import sys
from importlib import metadata

import pytest

from runner.libraries.installed import installed_versions, versions_of_modules
from runner.libraries.reach import reach_of

HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"
LOOSE = {
    "import maths": "maths.py",
    "def f():\n    from maths import K": "maths.py",
    "import middle": "maths.py",
    "import statistics as shadowed, maths": "maths.py",
    "try:\n    import optional\nexcept ImportError: pass": "optional.py",
    "from lib.deep import tools": "lib/deep/tools.py",
    "import pkg.a": "pkg/b.py",
    "from pkg import *": "pkg/b.py",
    "import importlib; importlib.import_module('maths')": "maths.py",
    "import importlib; importlib.import_module(f'pkg.{name}')": "pkg/b.py",
    "import importlib; importlib.import_module(name)": "pkg/inner/c.py",
    "hydra.utils.instantiate(config)": "maths.py",
    "hydra.utils.get_method(name)": "maths.py",
    "open('table.csv')": "table.csv",
    "open('table.csv', 'r+')": "table.csv",
    "open('a')": "a",
    "open('table.csv', 'w'); read_csv('table.csv')": "table.csv",
    "np.save('out.npy', load('table.csv'))": "table.csv",
    HERE + "HERE / 'assets' / name": "assets/mean.npy",
    HERE + "HERE / f'{name}.csv'": "table.csv",
    HERE + "HERE.glob('*.csv')": "new.csv",
    "Path(__file__).with_suffix('.json')": "score.json",
    HERE + "run(['python', HERE / 'maths.py'])": "maths.py",
}
PACKAGED = {
    "from . import a": "pkg/b.py",
    "from .inner.c import K": "pkg/inner/c.py",
    "from .inner import c": "pkg/inner/words.txt",
    "": "pkg/data/any.bin",
    "pass": "pkg/__init__.py",
    "from importlib import resources": "pkg/inner/words.txt",
    "run(['python', '-m', 'pkg.inner.c'])": "pkg/inner/c.py",
    "import_module(f'{__package__}.{name}')": "pkg/b.py",
    "import_module('.b', __package__)": "pkg/b.py",
}


@pytest.fixture(autouse=True)
def project(save):
    names = "maths.py table.csv score.json assets/mean.npy lib/deep/tools.py notes.md plots.py"
    names += " pkg/__init__.py pkg/b.py pkg/inner/__init__.py pkg/inner/c.py pkg/inner/words.txt"
    save(dict.fromkeys(names.split(), "") | {"middle.py": "import maths, middle"})
    save({"pkg/a.py": "from . import b"})


def code_fingerprint(module, **options):
    return reach_of(module, **options).fingerprint


def changes(save, module, files, **options):
    before = code_fingerprint(module, **options)
    save(files)
    return code_fingerprint(module, **options) != before


@pytest.mark.parametrize(("source", "file"), LOOSE.items())
def test_a_script_counts_what_it_can_use(save, source, file):
    save({"score.py": source})
    assert not changes(save, "score", {"notes.md": "edited"})
    assert changes(save, "score", {file: "K = 2"})


@pytest.mark.parametrize(("source", "file"), PACKAGED.items())
def test_a_module_of_a_package_counts_what_it_can_use(save, source, file):
    save({"pkg/task.py": source})
    assert not changes(save, "pkg.task", {"plots.py": "K = 2"})
    assert changes(save, "pkg.task", {file: "K = 2"})


@pytest.mark.parametrize(
    "file",
    ["pkg/inner/c.py", "pkg/inner/words.txt", "pkg/.task.py.swp", "pkg/task.py~", "pkg/other.py"],
)
def test_what_a_module_cannot_use_does_not_count(save, file):
    save({"pkg/task.py": "from . import a"})
    assert not changes(save, "pkg.task", {file: "K = 2"})


@pytest.mark.parametrize(
    "source",
    [
        "open('table.csv', 'a')",
        "open('table.csv', mode='wb')",
        "Path('table.csv').open('w')",
        "Path('table.csv').write_text(text)",
        "(HERE / 'table.csv').write_text(text)",
        "frame.to_csv(HERE / 'table.csv')",
        "open(os.path.join('assets', 'log'), 'a')",
        "torch.save(model, 'table.csv')",
        "logging.basicConfig(filename='table.csv')",
    ],
)
def test_a_file_that_the_code_only_writes_does_not_count(save, source):
    save({"score.py": HERE + source})
    assert not changes(save, "score", {"table.csv": "a line", "assets/log": "a line"})


@pytest.mark.parametrize(
    "source",
    [
        "open('configs/k.yaml')",
        "Path(__file__).parents[3] / 'configs' / 'k.yaml'",
        "CONFIGS = Path(__file__).parents[3] / 'configs'; CONFIGS / name, {'logs': 1}",
        "Path(__file__).parents[3] / f'configs/{name}.yaml'",
    ],
)
def test_a_file_at_the_root_of_a_src_layout_counts(save, add_to_path, tmp_path, source):
    save({"pyproject.toml": "", "src/app/__init__.py": "", "src/app/data/load.py": source})
    add_to_path(tmp_path / "project/src")
    save({"configs/k.yaml": "1"})
    assert not changes(save, "app.data.load", {"notes.md": "edited", "logs/a.log": "a line"})
    assert changes(save, "app.data.load", {"configs/k.yaml": "2"})


def test_a_resource_of_another_project_package_counts(save):
    save({"score.py": "import pkg.b", "pkg/b.py": "import importlib.resources"})
    assert changes(save, "score", {"pkg/inner/words.txt": "edited"})


def test_a_file_beside_the_target_of_a_linked_module_counts(save, tmp_path):
    save({"lib/deep/real.py": "Path(__file__).resolve().parent / 'k.txt'", "lib/deep/k.txt": "1"})
    (tmp_path / "project/linked.py").symlink_to("lib/deep/real.py")
    assert changes(save, "linked", {"lib/deep/k.txt": "2"})


def test_runs_and_datasets_beside_a_script_do_not_count(save, monkeypatch):
    monkeypatch.setattr("runner.libraries.data_files.MAX_DATA_FILES", 2)
    save({"score.py": HERE + "HERE / 'outputs', HERE / 'images'"})
    added = ["outputs/score/v0001/run.json", "images/1.jpg", "images/2.jpg", "images/3.jpg"]
    assert not changes(save, "score", dict.fromkeys(added, ""))


def test_nothing_is_imported_and_a_broken_module_is_no_obstacle(save):
    save({"score.py": "import pkg.a, broken", "broken.py": "def (", "pkg/__init__.py": "1 / 0"})
    assert set(reach_of("score").modules) == {"score", "broken", "pkg", "pkg.a", "pkg.b"}
    assert "pkg" not in sys.modules


def test_a_project_that_is_moved_keeps_its_fingerprint(save, tmp_path, monkeypatch):
    save({"score.py": "import pkg.a; open('table.csv')"})
    before = code_fingerprint("score")
    monkeypatch.syspath_prepend((tmp_path / "project").rename(tmp_path / "moved"))
    assert code_fingerprint("score") == before


def library(name, version, *requires, folder=None):
    file = f"{folder or name}/__init__.py"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    info = {"METADATA": "\n".join(fields), "RECORD": f"{file},,", "WHEEL": "Wheel-Version: 1.0"}
    return {file: "", **{f"{name}-1.dist-info/{part}": text for part, text in info.items()}}


def test_a_library_counts_with_what_it_needs_and_no_other_does(save):
    needs = ["Base_Lib>=1", "fast; extra == 'speed'", "checker; extra == 'tests'", "absent"]
    save(library("vision", 1, *needs, folder="cv") | library("protos", 2, folder="corp/protos"))
    save(library("cloud", 1, folder="corp/cloud"))
    for name in ("base_lib", "fast", "checker", "colours"):
        save(library(name, 3))
    save({"score.py": "import cv.filters\nfrom corp import protos"})
    reach = reach_of("score", declared=["colours"])
    ours = {"python", "hydra-task-runner"}
    versions = {name: version for name, version in reach.libraries.items() if name not in ours}
    assert versions == {"vision": "1", "protos": "2", "base-lib": "3", "fast": "3"}
    save({"score.py": "__import__(name)"})
    either = {"colours", "pytest"}
    assert either & {*reach_of("score", declared=["colours"]).libraries} == {"colours"}
    assert either < {*reach_of("score").libraries}


def test_a_library_installed_from_a_folder_counts_by_its_files(save):
    origin = {"team-1.dist-info/direct_url.json": '{"url": "file:///team", "dir_info": {}}'}
    save({"score.py": "import team", **library("team", 1), **origin})
    assert changes(save, "score", {"team-1.dist-info/RECORD": "team/__init__.py,sha256=new,9"})


def test_data_in_a_sister_package_counts_if_the_code_names_it(save):
    save({"pkg/app/__init__.py": HERE})
    assert not changes(save, "pkg.app", {"pkg/inner/words.txt": "one"})
    save({"pkg/app/__init__.py": "import importlib.resources as r; r.files('pkg') / 'inner'"})
    assert changes(save, "pkg.app", {"pkg/inner/words.txt": "two"})


@pytest.mark.parametrize("task", ["wds_resize", "cv_augment"])
def test_an_image_task_reaches_its_codecs_but_neither_rich_nor_the_serving_tasks(task):
    reach = reach_of(f"runner_tasks.{task}.task")
    assert {"library pillow", "library numpy", "module runner_tasks.imaging.decode"} < {
        *reach.parts
    }
    assert [part for part in reach.parts if "serving" in part or "rich" in part] == []


def test_libraries_are_found_by_their_modules_and_listed():
    expected = {name: metadata.version(name) for name in ("pillow", "pyyaml", "typing-extensions")}
    assert versions_of_modules(["PIL", "yaml", "typing_extensions", "json", "maths"]) == expected
    assert installed_versions(sys.path).items() > expected.items()
