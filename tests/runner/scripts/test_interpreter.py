"""Which interpreter runs the code, and what the record says of it."""

import json
import platform
import sys
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import runner
from runner.scripts.interpreter import find_interpreter
from tests.support.watching import all_text, computed, record_in

PREFIX = """
    import os, sys
    def note():
        open(os.environ["RUNNER_FILES"] + "/prefix", "w").write(sys.prefix)
    if __name__ == "__main__":
        note()
"""
COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture(autouse=True)
def project(write, tmp_path, monkeypatch):
    write({"train.py": PREFIX})
    for name in ("one", "two"):
        venv.create(tmp_path / name, symlinks=True)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "RUNNER_PYTHON"):
        monkeypatch.delenv(name, raising=False)


def used(run):
    return Path(Path(str(run).strip(), "files/prefix").read_text()).name


def install(environment, name, version, origin=None):
    (site,) = Path(environment).glob("lib/python*/site-packages")
    (folder := site / f"{name}-{version}.dist-info").mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (folder / "RECORD").write_text(f"{name}.py,,\n")
    (site / f"{name}.py").touch()
    if origin:
        (folder / "direct_url.json").write_text(json.dumps(origin))


def test_the_key_goes_before_the_variable_and_that_before_runners_own(typed, monkeypatch):
    assert used(typed("train.py").stdout) == Path(sys.prefix).name
    monkeypatch.setenv("RUNNER_PYTHON", "two")
    assert used(typed("train.py").stdout) == "two"
    assert used(typed("python=one/bin/python", "train.py").stdout) == "one"
    assert used(typed("rerun", "train/latest").stdout) == "one"
    assert used(typed("train.py:note", "python=one").stdout) == "one"
    assert used(typed("rerun", "train_note/latest").stdout) == "one"
    assert used(typed("rerun", "train_note/latest", "python=two").stdout) == "two"
    assert used(runner.run("train.py:note", {"python": Path("one")}).path) == "one"


def test_a_function_that_only_the_named_interpreter_can_import(typed, write):
    install("one", "only_here", "1.0")
    install("two", "only_here", "2.0")
    write({"f.py": "import only_here\ndef f(): pass"})
    *runs, _ = typed("-m", "f.py:f", "python=one,two").stdout.split()
    runs.append(typed("resume", runs[0]).stdout)
    assert [record_in(run)["versions"]["only-here"] for run in runs] == ["1.0", "2.0", "1.0"]


def test_a_parameter_named_python_is_the_functions(typed, write):
    write({"f.py": "import sys\ndef f(python='a'): print('got', python, sys.prefix)"})
    assert f"got one {sys.prefix}\n" in typed("f.py:f", "python=one").stderr
    assert f"got 3 {Path.cwd()}/two\n" in typed("f.py:f", "python=3", "runner.python=two").stderr


@pytest.mark.parametrize("target", ["train.py", "train.py:note"])
@pytest.mark.parametrize(
    ("python", "message"),
    [
        ("nowhere", "python=nowhere doesn't exist"),
        ("one/lib", "python=one/lib is no Python, and has no bin/python"),
        ("sh", "python=sh is no Python"),
        ("./old", "python=./old is Python 3.7, which is too old; use 3.8 or later"),
        ("./broken", "python=./broken is no Python"),
    ],
)
def test_a_wrong_interpreter_is_exit_2_and_says_which(typed, write, target, python, message):
    old = "import sys; sys.version_info = (3, 7, 0); exec(sys.argv[-1])"
    write({"old": f"#!{sys.executable}\n{old}", "broken": "#!/no/such/python\n"})
    for name in ("old", "broken"):
        Path(name).chmod(0o755)
    done = typed(f"python={python}", target)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert (message in done.stderr, Path("outputs").exists()) == (True, False), done.stderr


def test_a_wrong_variable_is_named_and_the_key_still_works(typed, monkeypatch):
    monkeypatch.setenv("RUNNER_PYTHON", "nowhere")
    assert "RUNNER_PYTHON=nowhere doesn't exist" in typed("train.py").stderr
    assert used(typed("train.py:note", "python=one").stdout) == "one"


@pytest.mark.parametrize("mark", ["uv-receipt.toml", "pipx_metadata.json"])
def test_installed_as_a_tool_it_takes_the_python_on_path(monkeypatch, tmp_path, mark):
    (tmp_path / "two" / mark).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "two"))
    monkeypatch.setenv("PATH", str(tmp_path / "one/bin"))
    assert find_interpreter(None).program == f"{tmp_path}/one/bin/python"
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(runner.Refused, match="PATH has no python"):
        find_interpreter(None)


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_another_active_environment_gets_a_warning_that_names_the_key(typed, monkeypatch, variable):
    monkeypatch.setenv(variable, active := f"{Path.cwd()}/one")
    assert (
        f"{active} is active, but {sys.executable} runs the code; add python={active}"
        in typed("train.py").stderr
    )
    assert "is active" not in typed("python=two", "train.py").stderr
    monkeypatch.setenv(variable, sys.prefix)
    assert "is active" not in typed("train.py").stderr


def test_a_pipeline_passes_it_on_and_a_step_may_have_its_own(typed, write):
    steps = "a: {task: train.py}, b: {task: 'train.py:note', python: ../two}, c: {task: score}"
    write({"sub/flow.yaml": f"steps: {{{steps}}}", "sub/train.py": PREFIX})
    done = typed("sub/flow.yaml", "python=one")
    assert computed(done) == ["a", "b", "c"]
    assert [used(f"{done.stdout.strip()}/steps/{name}") for name in "ab"] == ["one", "two"]
    done = typed("sub/flow.yaml", "python=two")
    assert ("a" in computed(done), used(f"{done.stdout.strip()}/steps/a")) == (True, "two")
    assert "b" not in computed(done)


def test_a_sweeper_that_only_the_app_has_names_the_command_that_installs_it(typed, write):
    plugin = "hydra_plugins.hydra_ax_sweeper.ax_sweeper.AxSweeper"
    source = "import hydra\n@hydra.main('.', 'config', None)\ndef main(cfg): pass\nmain()"
    write({"app.py": source, "config.yaml": f"x: 1\nhydra: {{sweeper: {{_target_: {plugin}}}}}"})
    done = typed("-m", "app.py", "x=1,2")
    assert (done.returncode, "-m pip install hydra-ax-sweeper" in done.stderr) == (2, True)


def test_the_environment_is_listed_as_pip_takes_it(typed, tmp_path):
    git = {"vcs_info": {"vcs": "git", "commit_id": COMMIT}}
    install("one", "Plain_Name", "2.1.0+cu118")
    install("one", "~orch", "1.0")  # as an uninstall that failed leaves it
    install("one", "forked", "1", {"url": "https://me:hunter2one@example.org/f.git", **git})
    install("one", "inner", "1", {"url": "ssh://git@example.org/i", "subdirectory": "py", **git})
    install("one", "signed", "1", {"url": "https://example.org/s.whl?token=hunter2two"})
    install("one", "built", "3", {"url": "file:///gone/work", "dir_info": {}})
    install("one", "mine", "1", {"url": tmp_path.as_uri(), "dir_info": {"editable": True}})
    run = Path(typed("python=one", "train.py").stdout.strip())
    lines = (run / "environment.txt").read_text().splitlines()
    assert lines == [
        f"# Python {platform.python_version()}",
        "built==3",
        f"forked @ git+https://example.org/f.git@{COMMIT}",
        f"inner @ git+ssh://git@example.org/i@{COMMIT}#subdirectory=py",
        f"-e {tmp_path.as_uri()}",
        "plain-name==2.1.0+cu118",
        "signed @ https://example.org/s.whl",
        "toy-tasks==1.0",
    ]
    assert all(Requirement(line) for line in lines if line[0].isalpha())
    assert "hunter2" not in all_text(run)


def test_a_command_without_python_records_none(typed):
    record = record_in(typed("--", "true").stdout)
    assert ("python" in record["versions"], record.get("environment")) == (False, None)


def test_compare_names_the_libraries_that_differ(typed, write):
    for name, versions in {"used": "12", "beneath": "34", "same": "55"}.items():
        for environment, version in zip(("one", "two"), versions, strict=True):
            install(environment, name, version)
    install("one", "optional", "6")
    install("one", "idle", "7")
    write({"train.py": "import used, same\ntry: import optional\nexcept ImportError: pass"})
    runs = [typed(f"python={each}", "train.py").stdout.strip() for each in ("one", "two")]
    expected = {"beneath": ["3", "4"], "optional": ["6", None], "used": ["1", "2"]}
    assert json.loads(typed("compare", *runs, "--json").stdout)["libraries"] == expected
    assert "used (version) 1 2" in " ".join(typed("compare", *runs).stdout.split())
