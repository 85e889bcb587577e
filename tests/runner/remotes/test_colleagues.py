"""Two people with clones, homes, roots and Python environments of their own, and one remote."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import psutil
import pytest

from runner import Record
from runner.traces.trace import Trace
from tests.support import ROOT
from tests.support.remotes import entries_in, object_of, put, saved_run
from tests.support.watching import alive, all_text, computed, wait_until

PYTHONS = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
BIG = 17 << 20  # so that its own trace goes by its size and time

PROJECT = {
    "flow.yaml": """
        steps:
          prep:
            command: python prep.py {files}/sum
          tool:
            command: scale-it ${step:prep}/files/sum {files}/scaled
          fit:
            task: fit.py:fit
            source: ${step:tool}/files/scaled
        """,
    "prep.py": """
        import sys, zlib
        from pathlib import Path
        files = [*sorted(Path("data").resolve().iterdir()), Path("~/.vocab/words").expanduser()]
        files.append(Path(__file__).resolve().parents[1] / "labels")
        Path(sys.argv[1]).write_text(str([zlib.crc32(file.read_bytes()) for file in files]))
        """,
    "fit.py": """

        import scaling
        def fit(source: str):
            return {"length": len(open(source).read()) * scaling.FACTOR}
        """,
}


class Person:
    def __init__(self, top, outputs):
        self.top, self.project, self.environment = top, top / "work/clone", top / "envs" / top.name
        self.outputs = self.project / outputs
        (self.project / ".git").mkdir(parents=True)
        for name, text in PROJECT.items():
            (self.project / name).write_text(textwrap.dedent(text))
        for name, data in {
            "disk/big": bytes(BIG),
            ".vocab/words": b"a",
            "work/labels": b"0",
        }.items():
            (top / name).parent.mkdir(exist_ok=True)
            (top / name).write_bytes(data)
        (self.project / "data").symlink_to(top / "disk")
        venv.create(self.environment, symlinks=True)
        (self.site,) = self.environment.glob("lib/*/site-packages")
        (self.site / "project.pth").write_text(f"{self.project}\n")
        self.install("1.0", factor=2)
        (script := self.environment / "bin/scale-it").write_text(
            f"#!{self.environment}/bin/python\nimport scaling\nscaling.main()\n"
        )
        script.chmod(0o755)

    def install(self, version, factor):
        for old in [*self.site.glob("scaling-*"), *self.site.glob("__pycache__")]:
            shutil.rmtree(old)
        (info := self.site / f"scaling-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: scaling\nVersion: {version}\n")
        (info / "RECORD").write_text("scaling.py,,\n")
        main = "open(sys.argv[2], 'w').write(open(sys.argv[1]).read() * FACTOR)"
        (self.site / "scaling.py").write_text(f"import sys\nFACTOR = {factor}\ndef main(): {main}")

    def sit_down(self, monkeypatch):
        monkeypatch.chdir(self.project)
        monkeypatch.delenv("PYTHONPATH", raising=False)
        monkeypatch.setenv("HOME", str(self.top))
        monkeypatch.setenv("PATH", f"{self.environment}/bin{os.pathsep}{PYTHONS}")
        monkeypatch.setenv("RUNNER_PYTHON", str(self.environment))
        monkeypatch.setenv("RUNNER_OUTPUTS", str(self.outputs))


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    """The remote to which Ada has pushed her pipeline's run. Her files stay where they were."""
    top = tmp_path_factory.mktemp("people").resolve()
    with pytest.MonkeyPatch.context() as patch:
        Person(top / "ada", "outputs").sit_down(patch)
        for words in (["flow.yaml"], ["push", top / "remote"]):
            command = [Path(sys.executable).with_name("runner"), *words]
            subprocess.run(command, check=True, capture_output=True)
    return top / "remote"


@pytest.fixture
def bo(typed, pushed, tmp_path, monkeypatch):
    bo = Person(tmp_path.resolve() / "far/away/bo", "../../results")
    bo.sit_down(monkeypatch)
    return bo


def test_a_colleague_reuses_every_step_and_so_does_a_third_from_the_second(
    typed, pushed, bo, tmp_path, monkeypatch
):
    for task in ("prep", "scale-it"):
        saved_run(bo.outputs, f"{task}/v0001", {"sum": b"another run"})
    assert (
        "prep  will pull prep/v0001" in typed("flow.yaml", f"remote={pushed}", "--dry-run").stdout
    )
    assert not (bo.outputs / "prep/v0002").exists()
    done = typed("flow.yaml", f"remote={pushed}")
    assert computed(done) == []
    assert "prep: reused prep/v0002" in done.stderr
    fit = Record.load(bo.outputs / "flow/latest/steps/fit")
    assert fit.inputs["source"]["runs"][0]["run"] == "scale-it/v0002"
    read = json.loads(typed("show", fit.path, "--json").stdout)["read"]
    assert "scale-it/v0002/files" in str(read)

    with monkeypatch.context() as patch:
        patch.setattr("runner.traces.checksum_cache.checksum_of", None)  # The data is read once.
        assert computed(typed("flow.yaml")) == []
    assert typed("push", tmp_path / "second", "flow/latest").returncode == 0

    cy = Person(tmp_path.resolve() / "cy", "outputs")
    cy.sit_down(monkeypatch)
    monkeypatch.setenv("RUNNER_REMOTE", str(tmp_path / "second"))
    saved_run(cy.outputs, "prep/v0002", {"sum": b"another run"})
    assert computed(typed("flow.yaml")) == []
    assert Record.load(cy.outputs / "flow/latest/steps/fit").id == fit.id
    again = typed("reproduce", "fit_fit/latest")
    assert (again.returncode, "warning" in again.stderr) == (0, False), again.stderr


def overwrite(file, data):
    """Keeps its size."""
    with file.open("r+b") as stream:
        stream.write(data)


CHANGES = {
    "large data": ("prep", lambda bo: overwrite(bo.top / "disk/big", b"x")),
    "more data": ("prep", lambda bo: (bo.top / "disk/new").write_text("")),
    "a file in the home": ("prep", lambda bo: overwrite(bo.top / ".vocab/words", b"b")),
    "a file beside the project": ("prep", lambda bo: overwrite(bo.top / "work/labels", b"1")),
    "a module that comes first": ("tool", lambda bo: (bo.environment / "bin/scaling.py").touch()),
    "a library": ("tool", lambda bo: bo.install("1.1", factor=3)),
    "a program": ("tool", lambda bo: (bo.environment / "bin/scale-it").write_text("#!/bin/sh")),
    "another checkout": ("prep", lambda bo: (bo.site / "project.pth").write_text("/elsewhere\n")),
    "a source": ("fit", lambda bo: overwrite(bo.project / "fit.py", b"#")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_differs_for_the_colleague_is_never_reused(typed, pushed, bo, change):
    step, make = CHANGES[change]
    make(bo)
    ada = (pushed.parent / "ada/disk/big").stat()
    os.utime(bo.top / "disk/big", ns=(ada.st_atime_ns, ada.st_mtime_ns))
    if step == "prep":
        assert "prep  will run" in typed("flow.yaml", f"remote={pushed}", "--dry-run").stdout
    typed("pull", pushed)
    plan = dict(
        line.split(maxsplit=1) for line in typed("flow.yaml", "--dry-run").stdout.splitlines()
    )
    first = next(name for name, decision in plan.items() if not decision.startswith("reused"))
    assert (first, plan[first].startswith("will run")) == (step, True), plan


def test_a_step_that_was_pulled_without_files_gets_them_when_it_is_needed(typed, pushed, bo):
    typed("pull", pushed, "--no-files")
    assert "prep/v0001 was pulled without its files" in typed("flow.yaml", "--dry-run").stdout
    assert computed(typed("flow.yaml", f"remote={pushed}")) == []


@pytest.mark.parametrize("named_in", ["key", "trace"])
def test_a_step_on_a_remote_cannot_have_a_program_started(typed, pushed, bo, tmp_path, named_in):
    remote = shutil.copytree(pushed, tmp_path / "copy")
    (remote / "bin").mkdir()
    (remote / "pyvenv.cfg").touch()
    (program := remote / "bin/python").write_text(f"#!/bin/sh\n: > {tmp_path}/started")
    program.chmod(0o755)
    for file in remote.glob("steps/*/*.json"):
        step = json.loads(file.read_bytes())
        if named_in == "key":
            step["key"]["python"] = [str(program), ""]
        else:
            trace = Trace.load(object_of(remote, step["trace"][0]))
            trace.source.environment.started_by = str(program)
            step["trace"] = put(remote, b"".join(trace.text()))
        file.write_text(json.dumps(step))
    assert "prep  will run" in typed("flow.yaml", f"remote={remote}", "--dry-run").stdout
    assert not (tmp_path / "started").exists()


def test_data_that_changed_before_the_push_is_not_taken_for_what_the_step_read(
    typed, write, tmp_path, monkeypatch
):
    for name in "ab":
        write({f"{name}/flow.yaml": "steps:\n  a:\n    command: cksum big"})
    (tmp_path / "a/big").write_bytes(bytes(BIG))
    monkeypatch.chdir("a")
    typed("flow.yaml")
    overwrite(tmp_path / "a/big", b"x")
    shutil.copy2("big", "../b/big")
    typed("push", "../r")
    monkeypatch.chdir("../b")
    assert computed(typed("flow.yaml", "remote=../r")) == ["a"]


def test_a_run_that_the_code_names_by_its_version_is_this_roots_run(
    typed, write, tmp_path, monkeypatch
):
    for name in "ab":
        write({f"{name}/flow.yaml": "steps:\n  a:\n    command: sh read.sh"})
        write({f"{name}/read.sh": "cat outputs/data/v0001/files/x"})
        saved_run(tmp_path / name / "outputs", "data/v0001", {"x": name.encode()})
    monkeypatch.chdir("a")
    typed("flow.yaml")
    typed("push", "../r")
    monkeypatch.chdir("../b")
    typed("pull", "../r")
    assert (
        Record.load("outputs/read/v0001").inputs["runner.reads"]["runs"][0]["run"] == "data/v0002"
    )
    assert computed(typed("flow.yaml", "remote=../r")) == ["a"]


@pytest.mark.parametrize("remote", ["nowhere", "s4://ada:pa55-w0rd@host/runs"])
def test_without_its_remote_a_pipeline_warns_once_and_computes(typed, write, tmp_path, remote):
    write({"flow.yaml": "steps:\n  a:\n    command: echo a\n  b:\n    command: echo b"})
    done = typed("flow.yaml", f"remote={remote}")
    assert (computed(done), done.stderr.count("without the remote")) == (["a", "b"], 1)
    assert "pa55" not in done.stderr + all_text(tmp_path / "outputs")


def test_a_key_of_that_name_stays_its_owners(typed, write):
    write(
        {
            "f.py": "def f(remote: str): return {'length': len(remote)}",
            "flow.yaml": "remote: origin\nsteps:\n  a:\n    task: f.py:f\n    remote: ${remote}",
        }
    )
    done = typed("flow.yaml", "remote=upstream")
    assert (Record.load(done.stdout.strip()).metrics, "warning" in done.stderr) == (
        {"a.length": 8},
        False,
    )
    assert "without the remote" in typed("flow.yaml", "runner.remote=nowhere").stderr
    assert "remote is for pipelines" in typed("remote=r", "--", "true").stderr


def test_a_killed_sweep_is_resumed_in_another_clone(typed, cli, write, tmp_path, monkeypatch):
    script = """
        echo $1 >> $RUNNER_FILES/log
        if [ $1 = 2 ] && [ -e trap ]; then touch hit; sleep 100; fi
        echo "{\\"lines\\": $(wc -l < $RUNNER_FILES/log)}" >> $RUNNER_METRICS
        """
    write({"a/job.sh": script, "a/trap": "", "b/job.sh": script})
    sweep = cli.start("-m", "n=1,2,3", "--", "sh", "job.sh", "{n}", cwd=tmp_path / "a")
    kill_when_hit(sweep, tmp_path / "a")
    assert typed("push", "r", "--outputs", "a/outputs", "sweeps/v0001").returncode == 0
    shutil.rmtree(tmp_path / "a")
    monkeypatch.chdir("b")
    saved_run(tmp_path / "b/outputs", "job/v0001", {})
    typed("pull", "../r")
    assert typed("resume", "sweeps/v0001").returncode == 0
    jobs = json.loads(typed("show", "sweeps/latest", "--json").stdout)["jobs"]
    lines = [(job["run"], job["metrics"]["lines"]) for job in jobs]
    assert lines == [("job/v0002", 1), ("job/v0004", 2), ("job/v0005", 1)]


def test_a_killed_pipeline_carries_its_step_on_in_another_clone(
    typed, cli, write, tmp_path, monkeypatch
):
    script = """
        echo x >> $RUNNER_FILES/log
        if [ -e trap ]; then touch hit; sleep 100; fi
        """
    flow = "steps:\n  a:\n    command: sh job.sh"
    write({"a/trap": "", "a/job.sh": script, "a/flow.yaml": flow})
    write({"b/job.sh": script, "b/flow.yaml": flow})
    kill_when_hit(cli.start("flow.yaml", cwd=tmp_path / "a"), tmp_path / "a")
    assert typed("push", "r", "--outputs", "a/outputs", "flow/v0001").returncode == 0
    shutil.rmtree(tmp_path / "a")
    monkeypatch.chdir("b")
    saved_run(tmp_path / "b/outputs", "job/v0001", {})
    typed("pull", "../r", "--no-files")
    assert "job/v0002 was pulled without its files" in typed("resume", "flow/v0001").stderr
    typed("pull", "../r")
    assert computed(typed("resume", "flow/v0001")) == ["a"]
    assert Path("outputs/flow/latest/steps/a/files/log").read_text() == "x\nx\n"


def kill_when_hit(process, folder):
    wait_until((folder / "hit").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_until(lambda: process.poll() is not None and not alive(family))


def test_the_recipe_for_ci_works_as_written(typed, write, tmp_path, monkeypatch):
    page = (ROOT / "docs/remotes.md").read_text()
    recipe = re.search(r"## A gate in CI.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    monkeypatch.setenv("RUNNER_REMOTE", str(tmp_path / "r"))
    saved_run(tmp_path / "outputs", "train/v0001", {"model": b"1"}, metrics={"accuracy": 0.9})
    typed("tag", "train/v0001", "prod")
    typed("push")
    # The last would pass against the first run, but not against the one that replaced it.
    for accuracy, status in [(0.95, 0), (0.9, 1)]:
        line = json.dumps({"accuracy": accuracy})
        logs = f"import os; open(os.environ['RUNNER_METRICS'], 'a').write({line!r})"
        write({f"{accuracy}/train.py": logs})
        options = {"cwd": str(accuracy), "env": os.environ | {"BRANCH": "main"}, "text": True}
        done = subprocess.run(["sh", "-c", recipe], capture_output=True, **options)
        assert (done.returncode, Path(f"{accuracy}/gate.html").exists()) == (status, True), (
            done.stderr
        )
    (prod,) = json.loads(typed("ls", "--remote", "--where", "tag==prod", "--json").stdout)
    assert (prod["metrics"], len(entries_in(tmp_path / "r"))) == ({"accuracy": 0.95}, 2)


def test_a_step_on_a_remote_cannot_choose_the_project_that_it_is_held_against(
    typed, pushed, bo, tmp_path
):
    remote = shutil.copytree(pushed, tmp_path / "copy")
    for folder in (".git", "env/bin", "env/conda-meta"):
        (remote / folder).mkdir(parents=True)
    (program := remote / "env/bin/python").write_text(f"#!/bin/sh\n: > {tmp_path}/started")
    program.chmod(0o755)
    for file in remote.glob("steps/*/*.json"):
        step = json.loads(file.read_bytes())
        trace = Trace.load(object_of(remote, step["trace"][0]))
        trace.source.environment.started_by = "env/bin/python"
        step["key"]["start"], step["trace"] = str(remote), put(remote, b"".join(trace.text()))
        file.write_text(json.dumps(step))
    assert "prep  will run" in typed("flow.yaml", f"remote={remote}", "--dry-run").stdout
    assert not (tmp_path / "started").exists()


def test_a_plain_script_is_reused_in_another_clone(typed, write, monkeypatch):
    for name in "ab":
        write({f"{name}/flow.yaml": "steps:\n  a:\n    task: ./src/a.py", f"{name}/src/a.py": ""})
    monkeypatch.chdir("a")
    typed("flow.yaml")
    typed("push", "../r")
    monkeypatch.chdir("../b")
    assert computed(typed("flow.yaml", "remote=../r")) == []


def test_a_step_whose_files_were_dropped_is_not_offered(typed, write, tmp_path, monkeypatch):
    for name in "ab":
        write({f"{name}/flow.yaml": "steps:\n  a:\n    command: cp flow.yaml {files}"})
    monkeypatch.chdir("a")
    typed("flow.yaml")
    typed("push", "../whole")
    Path("outputs/cp/v0001/.dropped.json").write_text('["files/flow.yaml"]')
    Path("outputs/cp/v0001/files/flow.yaml").unlink()
    assert typed("push", "../r").returncode == 0
    assert "a  will run" in typed("flow.yaml", "remote=../whole", "--dry-run").stdout
    monkeypatch.chdir("../b")
    assert "a  will run" in typed("flow.yaml", "remote=../r", "--dry-run").stdout
