"""Changes that a step could miss, since only its process or its shell would meet them."""

import json
import os
import py_compile
import venv
from pathlib import Path

from tests.support.watching import computed, record_in


def test_a_command_counts_its_imports_however_they_are_written(typed, write, tmp_path):
    commands = {
        "star": "python star.py",
        "relative": "python -m src.train",
        "by_name": "python -m tools.by_name",
        "linked": "python linked.py",
        "folder": f"sh -c 'cat {tmp_path}/data/* | wc'",
    }
    edited = ["helper.py", "src/near.py", "models/a.py", "real/beside.py", "data/k"]
    write(
        {
            "flow.yaml": json.dumps({"steps": {n: {"command": c} for n, c in commands.items()}}),
            "star.py": "from helper import *",
            "src/train.py": "from . import near",
            "tools/by_name.py": "import importlib; importlib.import_module(f'models.{chr(97)}')",
            "real/script.py": "import beside",
            **dict.fromkeys(edited, ""),
        }
    )
    Path("linked.py").symlink_to("real/script.py")
    assert computed(typed("flow.yaml")) == list(commands)
    for step, file in zip(commands, edited, strict=True):
        write({file: "# edited"})
        assert computed(typed("flow.yaml")) == [step]


def test_a_function_that_imports_by_name_counts_only_what_it_imported(typed, write):
    write(
        {
            "flow.yaml": "steps: {a: {task: 'fit.py:main', name: chosen}}",
            "fit.py": "def main(name): __import__(name)",
            "chosen.py": "",
            "plots.py": "",
        }
    )
    typed("flow.yaml")
    for file, expected in [("plots.py", []), ("chosen.py", ["a"])]:
        write({file: "# edited"})
        assert computed(typed("flow.yaml")) == expected


def test_a_function_counts_what_only_its_units_import(typed, write, add_to_path, tmp_path):
    def library(version):
        info = {"METADATA": f"Name: lib\nVersion: {version}", "RECORD": "lib.py,,"}
        write({f"site-packages/lib-1.dist-info/{name}": text for name, text in info.items()})
        write({"site-packages/lib.py": f"K = {version}"})

    fit = """
        import runner
        def unit(name, folder):
            import lib, pickle
            return lib.K + pickle.loads(f"c{name}\\nK\\n.".encode())
        def main(run: runner.Run):
            return sum(done.value for done in run.map(unit, ["model"]))
        """
    write({"flow.yaml": "steps: {a: {task: 'fit.py:main'}}", "fit.py": fit})
    add_to_path(tmp_path / "site-packages")
    for version, k in [(1, 100), (22, 100), (22, 2000)]:
        library(version)
        write({"model.py": f"K = {k}"})
        assert record_in(typed("flow.yaml").stdout)["metrics"] == {"a.result": version + k}


def test_a_command_counts_the_libraries_and_editable_packages_of_its_own_environment(
    typed, write, tmp_path
):
    venv.create("env", symlinks=True)
    site = next(Path("env/lib").glob("*/site-packages"))
    steps = {"module": "env/bin/python -m app.cli", "entry_point": "env/bin/fit"}
    write(
        {
            "flow.yaml": json.dumps({"steps": {n: {"command": c} for n, c in steps.items()}}),
            "env/bin/fit": f"#!{tmp_path}/env/bin/python\nimport app.cli",
            f"{site}/app.pth": f"{tmp_path}/src",
            f"{site}/torch.py": "",
            f"{site}/torch-1.dist-info/RECORD": "torch.py,,",
            f"{site}/torch-1.dist-info/METADATA": "Name: torch\nVersion: 1",
            "src/app/__init__.py": "",
            "src/app/cli.py": "from . import model",
            "src/app/model.py": "import torch",
        }
    )
    Path("env/bin/fit").chmod(0o755)
    assert [computed(typed("flow.yaml")) for _ in range(2)] == [list(steps), []]
    for file, text in {
        "src/app/model.py": "import torch  # edited",
        f"{site}/torch-1.dist-info/METADATA": "Name: torch\nVersion: 2",
    }.items():
        write({file: text})
        assert computed(typed("flow.yaml")) == list(steps)


def test_a_command_does_not_run_bytecode_of_an_earlier_edit(typed, write):
    fit = "import k, os; print('{\"k\": %d}' % k.K, file=open(os.environ['RUNNER_METRICS'], 'a'))"
    write({"flow.yaml": "steps: {a: {command: python fit.py}}", "fit.py": fit})
    for k in (1, 2):
        write({"k.py": f"K = {k}"})
        os.utime("k.py", (1, 1))
        assert record_in(typed("flow.yaml").stdout)["metrics"] == {"a.k": k}
        py_compile.compile("k.py")


def test_a_pipe_and_the_runs_of_a_task_are_not_taken_for_nothing(typed, write):
    write(
        {
            "flow.yaml": """
                steps:
                  piped: {task: "f.py:piped", source: "pipe:echo 1"}
                  listed: {command: ls outputs/true}
                """,
            "f.py": "import runner\ndef piped(source: runner.Input): pass",
        }
    )
    typed("--", "true")
    assert [computed(typed("flow.yaml")) for _ in range(2)] == [["piped", "listed"], ["piped"]]
    typed("--", "true")
    assert computed(typed("flow.yaml")) == ["piped", "listed"]


def test_a_plugins_step_loads_its_code_when_its_turn_comes(cli, write, add_to_path, tmp_path):
    write(
        {
            "code/p-1.dist-info/METADATA": "Name: p\nVersion: 1",
            "code/p-1.dist-info/entry_points.txt": "[runner]\np = plug",
            "code/plug.py": """
                from runner import Config, Task, hookimpl
                @hookimpl
                def runner_tasks(): return [Task("t", "work:main", Config)]
                """,
            "code/work.py": "def main(settings, run): return 1",
            "edit.sh": "sed -i s/1/22/ code/work.py",
            "flow.yaml": "steps: {edit: {command: sh edit.sh}, t: {task: t, deps: '${step:edit}'}}",
        }
    )
    add_to_path(tmp_path / "code")
    assert [record_in(cli("flow.yaml").stdout)["metrics"]["t.result"] for _ in range(2)] == [22, 22]
