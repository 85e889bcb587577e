"""What the code can import where runner isn't installed."""

import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.watching import record_in

SURROUNDINGS = """
    import importlib.util, sys
    libraries = [name for name in ("hydra", "pydantic", "psutil") if importlib.util.find_spec(name)]
    def show():
        print("seen", sys.executable, sys.path, libraries, getattr(sys, "customised", 0))
    if __name__ == "__main__":
        show()
"""
STAND_IN = """
    import pickle, sys, types
    import runner
    from runner import Failed, log_metrics

    def main():
        log_metrics({"loss": 2, "val": {"acc": 0.5}}, step=0)
        # To pickle what names no module, as a ufunc does, Python asks every module for it.
        sys.modules["late"] = late = types.ModuleType("late")
        late.thing = object()
        assert pickle.whichmodule(late.thing, "thing") == "late"
        raise Failed("too slow")

    if __name__ == "__main__":
        print("usage", *sys.argv[1:]) if "--help" in sys.argv else main()
"""


def line_seen(text):
    return next(line for line in text.splitlines() if line.startswith("seen"))


@pytest.mark.parametrize("place", ["site-packages", "PYTHONPATH"])
def test_the_path_and_the_sitecustomize_are_as_under_python(typed, write, bare, monkeypatch, place):
    (site,) = Path("env").glob("lib/python*/site-packages")
    folder = site if place == "site-packages" else Path("mine").absolute()
    monkeypatch.setenv("PYTHONPATH", "" if folder == site else str(folder))
    customise = "import sys; sys.customised = getattr(sys, 'customised', 0) + 1"
    write({"look.py": SURROUNDINGS, f"{folder}/sitecustomize.py": customise})
    expected = line_seen(subprocess.check_output([bare, "look.py"], text=True))
    assert expected.endswith("[] 1")
    for words in (["look.py"], ["look.py:show"], ["--", "sh", "-c", f"{bare} look.py"]):
        assert line_seen(typed(*words).stderr) == expected


@pytest.mark.parametrize("target", ["train.py", "train.py:main"])
def test_log_metrics_and_the_errors_need_no_runner(typed, write, bare, target):
    write({"train.py": STAND_IN})
    record = record_in(typed(target).stdout)
    assert (record["status"], "too slow" in record["error"]) == ("failed", True), record["error"]
    assert record["metrics"] == {"loss": 2, "val.acc": 0.5}


def test_help_needs_no_runner_either(typed, write, bare):
    write({"train.py": STAND_IN})
    done = typed("train.py", "--help", "fit")
    assert (done.returncode, done.stdout) == (0, "usage --help fit\n"), done.stderr
    assert not Path("outputs").exists()


@pytest.mark.parametrize("file", ["runner.py", "runner/__init__.py"])
def test_a_projects_own_runner_stays_its_own(typed, write, python, file):
    source = "import runner\ndef f(): print('got', runner.MINE)\nif __name__ == '__main__': f()"
    write({"train.py": source, file: "MINE = 7"})
    for target in ("train.py", "train.py:f"):
        done = typed(target)
        assert (done.returncode, "got 7" in done.stderr) == (0, True), done.stderr


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from runner import Input\ndef f(data: Input): pass", "Input"),
        ("def f(run: 'Run'): pass", "Run"),
        ("import runner\ndef f(run: 'runner.Run'): pass", "Run"),
        ("import runner\ndef f(data: 'runner.Input' = 'a'): pass", "Input"),
    ],
)
def test_what_needs_runner_is_refused_with_the_command_that_installs_it(
    typed, write, bare, source, name
):
    write({"f.py": source})
    done = typed("f.py:f")
    fix = f"runner.{name} needs runner beside your code: {bare} -m pip install '{ROOT}'"
    assert (done.returncode, done.stderr) == (2, f"error: {fix}\n")
    assert not Path("outputs").exists()


def test_a_missing_library_names_the_interpreter_and_the_key(typed, write, bare):
    write({"app.py": "import hydra\n@hydra.main()\ndef main(cfg): pass\nmain()"})
    done = typed("app.py")
    assert (done.returncode, "No module named 'hydra'" in done.stderr) == (2, True)
    assert f"{bare} ran it, and python= names another" in done.stderr
